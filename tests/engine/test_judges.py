"""Which changed files judge which gate."""

import json
from types import SimpleNamespace

import pytest

from sordino.engine.gates.rechecks.additions import only_adds_tests
from sordino.engine.gates.rechecks.judging_files import GateCommand, find_judging_files

SCRIPTS = {"test": "jest -c ci/jest.json", "pretest": "sh ci/prepare.sh", "lint": "eslint .", "start": "node app.js"}
BASE = {
    "package.json": json.dumps({"scripts": SCRIPTS}),
    "web/package.json": json.dumps({"scripts": {"test": "node run.js"}}),
    "Makefile": "all: app\n\tcc app.c\n\nrun:\n\tpython app.py\n\ncheck: all\n\t-$(PYTHON) tools/check.py app.py\n",
    "tox.ini": "[testenv]\ncommands =\n    python tools/check.py\n    pytest\n",
    "ci/all": '#!/bin/bash\n# It\'s a comment\ncd "$ROOT"\nout="$(./ci/inner.sh)"\n',
    "ci/link.sh": "inner.sh",
    "ci/loop.sh": "sh ci/loop.sh\n",
    "ci/lint.sh": "ruff check .\n",
    "ci/steps.sh": 'step() { echo "$1"; shift; "$@"; }\nstep checks sh ci/inner.sh\n',
    "ci/run.py": 'import subprocess\nsubprocess.run(["sh", "ci/inner.sh", "app.py"])\n',
    "sub/Makefile": "CHECK = a.sh\ninclude more.mk\n.PHONY: all\nall:\n\tcd api && true\n\tcd web && sh $(CHECK)\n",
    "ci/long.sh": "a" * 900_000 + "\nsh ci/inner.sh\n",
    "sub/more.mk": "test:\n\tsh b.sh\n",
}


def judges(command, path, new=False, content=b"", old=b"", has_tests=True, **more):
    files = [{"path": path, "old": None if new else {"data": old}, "new": {"data": content}}]
    base = SimpleNamespace(text=BASE.get, has_tests=lambda: has_tests)
    return find_judging_files(
        GateCommand(command, **more), files, base, lambda side: side["data"] if side else b""
    ).files == [path]


@pytest.mark.parametrize(
    ("command", "path"),
    [
        *(("pytest", path) for path in ("tests/data/x.json", "a/test_a.py", "a/b/conftest.py", "pyproject.toml")),
        ("uv run --frozen pytest -c ci/settings.ini", "ci/settings.ini"),
        ("CI=true timeout 5m .venv/bin/python -W error -m pytest", "TESTS/A.py"),
        ("python -m tools.check", "tools/check.py"),
        ("python -W error tools/check.py", "tools/check.py"),
        ("bash -euo pipefail ci/lint.sh", "ci/lint.sh"),
        *(("node -r ./ci/hook.js ci/run.js", path) for path in ("ci/hook.js", "ci/run.js")),
        ("go test ./...", "pkg/a_test.go"),
        ("cargo test --offline", ".cargo/config.toml"),
        ("mvn -q test", "core/src/test/java/A.java"),
        ("./gradlew check", "gradlew"),
        ("dotnet test", "Pay/LedgerTests.cs"),
        ("ctest", "lib/CMakeLists.txt"),
        *(("npm test", path) for path in ("package.json", "ci/jest.json", "ci/prepare.sh", "src/a.spec.ts", ".npmrc")),
        ("cd web && npm run test", "web/run.js"),
        *(("make check", path) for path in ("Makefile", "tools/check.py")),
        ("tox -q", "tools/check.py"),
        *((command, "ci/inner.sh") for command in ("ci/all", "sh ci/link.sh", "bash -ec 'sh ci/inner.sh'")),
        ("sh ci/loop.sh", "ci/loop.sh"),
        ("ruff check .", "ruff.toml"),
        ("npm run lint", ".eslintignore"),
        ("pytest 'unclosed", "tests/a.py"),
        ("a-tool-of-our-own", "tests/a.py"),
        ("(cd api && sh a.sh) && (cd web && sh a.sh)", "web/a.sh"),
        ("pushd api; popd; pushd web; sh a.sh", "web/a.sh"),
        *((command, "web/run.js") for command in ("npm --prefix web test", "yarn --cwd=web test")),
        ("make -C sub", "sub/web/a.sh"),
        ("make -C sub test", "sub/b.sh"),
        ("for each in cases/*.sh; do sh $each || exit 1; done", "cases/one.sh"),
        *((command, "ci/inner.sh") for command in ("sh ci/steps.sh", "python ci/run.py", "sh < ci/inner.sh")),
        *(("pytest", path) for path in ("testing/helpers.py", "fixtures/sum.txt")),
        ("pytest -q cases/calc.py::test_add", "cases/calc.py"),
        ("sh ci/long.sh", "ci/inner.sh"),
        ("cargo test --locked", "Cargo.lock"),
    ],
)
def test_it_judges(command, path):
    assert judges(command, path)


@pytest.mark.parametrize(
    ("command", "path"),
    [
        *(("pytest", path) for path in ("src/a.py", "README.md", "latest.py", "package.json", ".gitignore")),
        ("python -m pytest", "pluggy/hooks.py"),
        ("mvn test", "src/main/java/Latest.java"),
        *(
            (command, "tests/test_a.py")
            for command in ("ruff check .", "npm run lint", "sh ci/lint.sh", "go vet ./...")
        ),
        ("grep -q test_new tests/test_a.py && test -f conftest.py", "tests/test_a.py"),
        ("python tools/check.py app.py", "app.py"),
        ("python -m py_compile app.py", "app.py"),
        ("sh -n deploy.sh", "deploy.sh"),
        ("npm test", "app.js"),
        ("make check", "app.py"),
        ("python ci/run.py", "app.py"),
        ("for each in *.sh; do shellcheck $each; done", "deploy.sh"),
        ("pytest --doctest-modules app.py", "app.py"),
    ],
)
def test_it_is_only_what_is_judged(command, path):
    assert not judges(command, path)


def test_a_new_file_judges_only_if_it_can_change_how_the_other_tests_run():
    assert not judges("go test ./...", "a_test.go", new=True, content=b"func TestA(t *testing.T) {}")
    assert judges("go test ./...", "a_test.go", new=True, content=b"func TestMain(m *testing.M) {}")
    assert judges("pytest", "test_a.py", new=True, content=b"import calc\ncalc.add = max\n")
    assert not judges("pytest", "test_a.py", new=True, content=b"import calc\nbox.size = calc.add(1, 2)\n")
    for path in ("argparse.py", "pluggy/__init__.py", "x.dist-info/entry_points.txt", "sitecustomize.py"):
        assert judges("python -m pytest", path, new=True), path
    assert not judges("python -m pytest", "rates.py", new=True)


def test_a_tasks_own_check_may_run_a_program_that_the_task_writes_or_owns_by_name():
    assert judges("python hello.py", "hello.py", new=True)
    assert not judges("python hello.py", "hello.py", new=True, owned=[])
    assert judges("python hello.py", "hello.py", owned=["**"])
    assert not judges("python hello.py", "hello.py", owned=["hello.py"])


def test_a_tasks_own_check_may_examine_a_programs_output_or_name_a_target_that_the_task_adds():
    assert not judges("python cli.py --version | grep 1.0", "cli.py", owned=[])
    assert judges("python check.py | grep OK", "check.py", owned=[])
    assert not judges("make docs", "Makefile", owned=[])
    assert not judges("npm run docs", "package.json", owned=[])
    assert judges("make docs && make check", "Makefile", owned=[])
    assert judges("make docs", "Makefile")


OLD = b"from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"
OLD += b"class TestMore:\n    def test_a(self): pass\n"
MORE = OLD.replace(b"import add", b"import add, mul") + b"    def test_b(self): pass\ndef test_mul(): pass\n"
FIXTURE = b"import pytest\n@pytest.fixture\ndef two():\n    return 2\n"


def test_a_tasks_own_check_may_name_a_test_or_use_a_fixture_that_the_task_adds():
    assert not judges("pytest test_a.py::test_mul", "test_a.py", old=OLD, content=MORE, owned=[])
    assert judges("pytest test_a.py", "test_a.py", old=OLD, content=MORE)
    assert not judges("pytest", "conftest.py", new=True, content=FIXTURE, owned=[])
    assert not judges("pytest", "conftest.py", new=True, content=FIXTURE, has_tests=False)
    assert judges("pytest", "conftest.py", new=True, content=FIXTURE)


@pytest.mark.parametrize(
    "new",
    [
        OLD.replace(b"== 3", b"== 4"),
        OLD.replace(b"def test_add", b"@skip\ndef test_add"),
        OLD.replace(b"from calc", b"from stub"),
        OLD.replace(b"class TestMore", b"@skip\nclass TestMore"),
        *(OLD + more for more in (b"def test_add(): pass", b"pytestmark = skip", b"from stub import add", b"(")),
        OLD + b"    def setup_method(self): skip()",
        OLD + b"@fixture(autouse=True)\ndef other(): skip()",
        b"",
    ],
)
def test_it_does_more_than_add_tests(new):
    assert not only_adds_tests("test_a.py", OLD, new)


def test_a_new_file_that_is_no_test_may_stand_in_for_the_code_or_switch_tests_off():
    assert judges("pytest", "tests/calc.py", new=True, content=b"def add(a, b): return a + b")
    assert judges("pytest", "tests/unit/__init__.py", new=True, content=b"skip()")
    assert not judges("pytest", "tests/unit/__init__.py", new=True)
    assert judges("pytest", "tests/test_a.py", new=True, content=b'mock.patch("calc.add", max).start()')
    assert judges("make check", "check/notes.txt", new=True)
    assert not judges("make -C sub all", "sub/all", new=True)


def test_a_file_that_holds_tests_judges_whatever_its_name_and_a_version_number_judges_nothing():
    assert judges("pytest", "qa/cases.py", old=OLD)
    old = b'{"version": "1.0.0", "scripts": {"test": "jest"}}'
    assert not judges("npm test", "package.json", old=old, content=old.replace(b"1.0.0", b"1.1.0-rc.1"))
    assert judges("npm test", "package.json", old=old, content=old.replace(b"1.0.0", b"2").replace(b"jest", b"true"))
