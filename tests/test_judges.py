"""Which changed files judge which gate."""

import json

import pytest

from sordino.gates.judges import Check, find_judges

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
}


def judges(command, path, new=False, content=b"", **more):
    side = {"mode": "100644", "id": "0" * 40}
    files = [{"path": path, "old": None if new else side, "new": side}]
    return find_judges(Check(command, **more), files, BASE.get, lambda _: content).files == [path]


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
