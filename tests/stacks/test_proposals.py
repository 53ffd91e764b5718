"""What `init` reads from a repository's files. No tool is run here."""

import json
import os
import pty
import sqlite3
import subprocess
from contextlib import closing

import pytest

from harness import BIN, task
from sordino.config.project import read_config
from sordino.engine.project.propose.codeowners import policy_text, read_ownership
from sordino.engine.project.propose.config_text import config_text
from sordino.engine.project.propose.folder import Repository
from sordino.engine.project.propose.hooks import hooks_note
from sordino.engine.project.propose.proposal import propose
from sordino.engine.project.propose.stack import stacks
from sordino.repo.checkout import Checkout
from sordino_verify.globs import matches
from sordino_verify.policy.decisions import touches

TESTED = json.dumps({"scripts": {"test": "node test.js"}})
PYTEST = "[tool.pytest.ini_options]\n"
VENV = {".venv/pyvenv.cfg": "", ".venv/lib/python3.11/site-packages/pytest/__init__.py": ""}
SDK = '<Project Sdk="Microsoft.NET.Sdk">{}</Project>'
XUNIT = SDK.format('<PackageReference Include="Microsoft.NET.Test.Sdk" />')


class Folder:
    def __init__(self, path):
        self.path = path
        subprocess.run(["git", "init", "-q", path], check=True)

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def read(self, tracked, untracked=(), has_mirror=False):
        self.write(tracked)
        subprocess.run(["git", "add", "-A"], cwd=self.path, check=True)
        self.write(dict(untracked))
        return Repository(Checkout(self.path), has_mirror)

    def config(self, *files, **options):
        """The config as a run would read it."""
        proposal = propose(self.read(*files, **options))
        self.notes = "\n".join(proposal.notes)
        self.write({"sordino.yaml": config_text(proposal, None)})
        return read_config(self.path)[0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    for name in ("XDG_CACHE_HOME", "PRE_COMMIT_HOME", "UV_PROJECT_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)
    return Folder(tmp_path / "repo")


# Tracked files; then a part of each gate's command, by the gate's name; then a part of each set-up step's.
CASES = {
    "a C project with a stray Python test": (
        {"CMakeLists.txt": "project(a)\nenable_testing()", "Makefile": "test:\n", "tests/unity/test_it.py": ""},
        {"tests": "ctest"},
        [],
    ),
    "CMake with no tests": ({"CMakeLists.txt": "project(a)"}, {"build": "cmake --build"}, []),
    "a Makefile that only calls Go": (
        {"go.mod": "", "a_test.go": "", "Makefile": "test:\n"},
        {"tests": "go test", "lint": "vet"},
        [],
    ),
    "a Makefile for the manual": ({"docs/Makefile": "test:\n", "Makefile": "html:\ntest := 1\n"}, {}, []),
    "manifests of examples": (
        {"examples/a/package.json": TESTED, "tests/data/go.mod": "", "x/vendor/go.mod": ""},
        {},
        [],
    ),
    "npm's placeholder": ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, {}, []),
    "npm with a lock file": (
        {
            "package.json": '\ufeff{"scripts": {"test": "jest", "lint": "x", "typecheck": "y"}, '
            '"dependencies": {"a": "1"}}',
            "package-lock.json": "{}",
        },
        {"tests": "CI=true npm test", "lint": "npm run lint", "types": "npm run typecheck"},
        ["npm ci"],
    ),
    "a test script that lints": (
        {"package.json": '{"scripts": {"test": "yarn lint && x", "lint": "x"}}', "yarn.lock": ""},
        {"tests": "yarn test"},
        ["yarn install --frozen-lockfile"],
    ),
    "tests of what the build makes": (
        {"package.json": '{"scripts": {"test": "x", "build": "y"}}', "test/a.js": "require('../dist')"},
        {"tests": "npm run build && CI=true npm test"},
        [],
    ),
    "a uv workspace": (
        {
            "pyproject.toml": f"{PYTEST}[tool.uv.workspace]\nmembers = ['*']\n"
            "[project.optional-dependencies]\ntest = ['a']",
            "uv.lock": "",
            "member/pyproject.toml": PYTEST,
        },
        {"tests": "pytest"},
        ["uv sync --locked --all-packages --extra test"],
    ),
    "Python with the host's packages": ({"pyproject.toml": PYTEST, "requirements.txt": ""}, {"tests": "pytest"}, []),
    "Django": ({"requirements.txt": "", "manage.py": "DJANGO_SETTINGS_MODULE"}, {"tests": "manage.py test"}, []),
    "two stacks in one folder": (
        {"pyproject.toml": PYTEST, "package.json": TESTED},
        {"tests": "pytest", "node-tests": "npm test"},
        [],
    ),
    "tests that belong to an inner project": (
        {"pyproject.toml": "[tool.black]", "api/pyproject.toml": "", "api/tests/test_a.py": ""},
        {"api-tests": "pytest"},
        [],
    ),
    "Maven's modules": (
        {"pom.xml": "<modules>", "a/pom.xml": "", "a/src/test/java/ATest.java": ""},
        {"tests": "-B test"},
        ["-Dmaven.main.skip"],
    ),
    "Gradle's wrapper": (
        {"settings.gradle.kts": "", "gradlew": "", "a/build.gradle.kts": "", "a/src/test/kotlin/ATest.kt": ""},
        {"tests": "./gradlew --no-daemon cleanTest test"},
        ["./gradlew --no-daemon testClasses"],
    ),
    "a solution": (
        {"My App.sln": "", "src/A/A.csproj": SDK.format(""), "tests/T/T.csproj": XUNIT, "src/A/packages.lock.json": ""},
        {"tests": "dotnet test 'My App.sln'"},
        ["dotnet restore 'My App.sln' --locked-mode"],
    ),
    "a project file with a hostile name": (
        {"-$(id).csproj": SDK.format("")},
        {"build": "build './-$(id).csproj' "},
        [],
    ),
    "a Cargo workspace": (
        {
            "Cargo.toml": "[workspace]",
            "Cargo.lock": "",
            "a/Cargo.toml": "",
            "a/tests/a.rs": "",
            "a/CMakeLists.txt": "project(a)",
        },
        {"tests": "cargo test --workspace --locked"},
        [],
    ),
    "Go with no tests": ({"go.mod": "", "go.sum": ""}, {"build": "go build", "lint": "go vet"}, ["go mod download"]),
    "Rust with no tests": ({"Cargo.toml": "", "src/main.rs": "fn main() {}"}, {"build": "cargo build"}, []),
    "Rust with a test module": ({"Cargo.toml": "", "src/lib.rs": "#[cfg(test)]"}, {"tests": "cargo test"}, []),
    "Maven with no tests": ({"pom.xml": ""}, {"build": "mvn -B test-compile"}, ["mvn -B -q test"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_gates_and_steps_for(folder, case):
    files, gates, steps = CASES[case]
    config = folder.config(files)
    assert [gate.name for gate in config.gates] == list(gates)
    for expected, item in zip([*gates.values(), *steps], [*config.gates, *config.setup], strict=True):
        assert expected in item.run


def test_every_variable_of_a_stack_has_values():
    for stack in stacks():
        used = {part.partition("}")[0] for part in stack.model_dump_json().split("%{")[1:]}
        assert used <= {"match", *stack.variables}, stack.title


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"Makefile": "types:\n\tpoetry run mypy --version\n\tpoetry run mypy pay\n"}, "mypy pay"),
        ({"tox.ini": "commands =\n    mypy --strict pay/ tool.py {posargs}\n"}, "mypy pay/ tool.py"),
        ({".github/workflows/ci.yml": "  - run: uv run ruff check pay --fix\n"}, "ruff check --no-fix pay"),
        ({"tox.ini": "[flake8]\n[testenv]\ncommands = flake8 pay\n"}, "flake8 --extend-exclude=.venv,venv,env pay"),
        ({"Makefile": "all: mypy pay\n\tpip install mypy pay\n"}, "mypy ."),
        ({"Makefile": "types:\n\tmypy pay ../other\n"}, "mypy ."),
        ({"Makefile": "types:\n\tmypy pay; reboot\n"}, "mypy ."),
    ],
)
def test_a_linter_gets_the_paths_of_the_projects_own_command(folder, files, command):
    tool = command.split()[0]
    settings = "" if tool == "flake8" else f"[tool.{tool}]\n"
    installed = VENV | {f".venv/lib/python3.11/site-packages/{tool}/__init__.py": ""}
    config = folder.config({"pyproject.toml": settings, "pay/a.py": "", "tool.py": "", **files}, installed)
    assert [gate.run for gate in config.gates] == [command]


def test_a_project_that_gets_no_gate_is_named(folder):
    files = {"client/package.json": TESTED, "client/e/package.json": "{}", "server/requirements.txt": "flask"}
    assert [gate.name for gate in folder.config(files).gates] == ["client-tests"]
    assert folder.notes == "Python, in server: no tests were found, so it has no gate. Add one that checks it."


def test_a_makefiles_tests_come_with_a_warning_about_their_exit_status(folder):
    folder.config({"Makefile": "check:\n"})
    assert "exit status of `make check` alone" in folder.notes
    folder.config({"go.mod": "", "a_test.go": ""})
    assert "exit status" not in folder.notes


@pytest.mark.parametrize("runner", [{}, {"conftest.py": "", "test_a.py": ""}], ids=["django", "pytest"])
def test_djangos_static_files_are_collected_if_the_developer_has_collected_them(folder, runner):
    files = {"manage.py": "DJANGO_SETTINGS_MODULE", "requirements.txt": "", **runner}
    assert "collectstatic" not in folder.config(files).gates[0].run
    [gate] = folder.config(files, {"static/staticfiles.json": "{}"}).gates
    assert gate.run.startswith("python3 manage.py collectstatic --noinput && ")


def test_untracked_files_propose_nothing(folder):
    assert folder.config({"README": ""}, {"package.json": TESTED, "test_a.py": ""}).gates == []
    assert "Only the files that git tracks" in folder.notes


def test_a_tracked_link_is_not_read(folder, tmp_path):
    (tmp_path / "elsewhere").write_text(TESTED)
    (folder.path / "package.json").symlink_to(tmp_path / "elsewhere")
    assert folder.config({}).gates == []


def test_pip_gets_a_step_where_there_is_a_mirror_to_run_it_against(folder):
    files = {"pyproject.toml": f"{PYTEST}[project]\nname = 'a'", "requirements-dev.txt": ""}
    (step,) = folder.config(files, has_mirror=True).setup
    assert step.run == "python3 -m venv .venv && .venv/bin/pip install -e . -r requirements-dev.txt pytest"
    assert (step.inputs, step.outputs) == (["pyproject.toml", "*requirements*.txt"], [".venv"])


def test_a_project_that_uses_the_roots_environment_gets_no_step_that_would_need_an_index(folder):
    config = folder.config({"api/pyproject.toml": PYTEST}, VENV)
    assert ([gate.cwd for gate in config.gates], config.setup, folder.notes) == (["api"], [], "")


def test_a_linter_that_the_environment_lacks_is_only_a_comment(folder):
    config = folder.config({"pyproject.toml": f"{PYTEST}[tool.ruff]"}, VENV)
    assert [gate.name for gate in config.gates] == ["tests"]
    assert "  # - name: lint\n" in (folder.path / "sordino.yaml").read_text()
    assert "does not seem to have ruff" in folder.notes


@pytest.mark.parametrize(
    "named, mounts",
    [("a/_version.py", ["a/_version.py"]), (".env", []), ("../_version.py", []), ("out/_version.py", [])],
)
def test_only_a_generated_version_module_becomes_a_mount(folder, named, mounts):
    (folder.path / "out").symlink_to("..")
    files = {"pyproject.toml": f"{PYTEST}[tool.setuptools_scm]\nversion_file = '{named}'"}
    assert folder.config(files, VENV | {named: ""}).mounts == mounts


def test_pre_commit_is_a_gate_once_its_hooks_are_fetched(folder, tmp_path):
    files = {".pre-commit-config.yaml": "repos: [{repo: 'https://hooks.example/a', rev: v1}, {repo: local}]"}
    assert folder.config(files, {"node_modules/.bin/pre-commit": ""}).gates == []
    (tmp_path / ".cache/pre-commit").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / ".cache/pre-commit/db.db")) as database:
        database.executescript(
            "CREATE TABLE repos (repo, ref); INSERT INTO repos VALUES ('https://hooks.example/a:b', 'v1')"
        )
    assert [gate.name for gate in folder.config({}).gates] == ["pre-commit"]


def test_a_gate_is_skipped_only_for_the_projects_that_its_own_does_not_use(folder):
    projects = ("web", "services/api", "services/jobs", "lib", "linked")
    files = {f"{name}/package.json": TESTED for name in projects}
    files |= {"LICENSE": "", "shared/schema.json": "", "services/common/a.js": "", "web/README.md": "See ../lib"}
    files |= {"services/api/a.js": "require('../../lib')", "services/jobs/a.js": "join(here, '..', 'api')"}
    folder.write(files)
    (folder.path / "linked/a").symlink_to("../web/package.json")
    gates = folder.config(files).gates

    def concerned_by(path):
        return {gate.cwd for gate in gates if touches(gate.paths, [], [path])}

    assert concerned_by("web/a.js") == {"web", "linked"}
    assert concerned_by("lib/a.js") == {"lib", "services/api", "services/jobs"}
    assert concerned_by("services/jobs/a.js") == {"services/jobs"}
    for shared in (
        "shared/new.json",
        "services/common/a.js",
        "services/settings.json",
        "new.json",
        ".ci/run",
        "LICENSE",
    ):
        assert concerned_by(shared) == set(projects)


def test_a_folder_whose_name_cannot_be_written_gets_a_note_and_counts_as_shared(folder):
    config = folder.config({f"{name}/go.mod": "" for name in ("a", "b c", "x*\n#")})
    assert {(gate.cwd, gate.paths) for gate in config.gates} == {("a", None), ("b c", None)}
    assert "unusual name" in folder.notes


def test_hooks_are_named_wherever_they_are(folder):
    repository = folder.read({"a": ""})
    assert hooks_note(repository.checkout, repository.modes) == []
    repository = folder.read({".husky/pre-commit": ""}, {"own/commit-msg": "", ".git/hooks/pre-push": ""})
    for hook in ("own/commit-msg", ".git/hooks/pre-push"):
        (folder.path / hook).chmod(0o755)
    assert "(.husky, .git/hooks)" in hooks_note(repository.checkout, repository.modes)[0]
    subprocess.run(["git", "config", "core.hooksPath", "own"], cwd=folder.path, check=True)
    assert "(.husky, own)" in hooks_note(repository.checkout, repository.modes)[0]


@pytest.mark.parametrize(
    "pattern, covered, not_covered",
    [
        ("*", "a/b", None),
        ("*.js", "a/b.js", "a/b.jsx"),
        ("/build/logs/", "build/logs/a/b", "a/build/logs/b"),
        ("docs/*", "docs/a", "docs/a/b"),
        ("apps/", "a/apps/b/c", "apps2/b"),
        ("**/logs", "a/logs/b", "a/logs2"),
        (r"/my\ files", "my files/a", "my/a"),
    ],
)
def test_a_pattern_of_codeowners_keeps_its_meaning(folder, pattern, covered, not_covered):
    ownership = read_ownership(folder.read({"CODEOWNERS": f"{pattern} @team # @not-an-owner\n"}))
    (written,) = ownership.paths[("@team",), 1]
    assert matches(written, covered) and not (not_covered and matches(written, not_covered))


def test_sections_of_codeowners_give_their_owners_and_counts(folder):
    text = "[Data][2] @db\nmigrations/\n^[Optional] @x\ndocs/\n[Rest]\nfree/\n!a @x\n"
    ownership = read_ownership(folder.read({".gitlab/CODEOWNERS": text}))
    assert (ownership.paths, ownership.skipped) == ({(("@db",), 2): ["**/migrations/**"]}, [6, 7])
    assert "count: 2" in policy_text(ownership)


def test_the_policy_of_codeowners_holds_a_change_once_its_people_are_filled_in(site):
    (site.repo / "sordino.yaml").unlink()
    assert "no CODEOWNERS" in site.sordino("init", "--codeowners").err
    site.commit({".github/CODEOWNERS": "/pay/ @org/pay @org/risk\n"})
    assert "sordino init --codeowners" in site.sordino("init").out
    assert [site.sordino("init", "--codeowners").code for _ in range(2)] == [0, 2]
    site.call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", site.home / "key")
    person = {"owner": {"key": (site.home / "key.pub").read_text(), "roles": ["org-pay-or-org-risk"]}}
    site.write({"sordino-policy.yaml": f"{site.read('sordino-policy.yaml')}people: {json.dumps(person)}\n"})
    site.configure(policy="sordino-policy.yaml")
    ran = site.run(task("owned", "mkdir pay; touch pay/a"), task("other", "touch a"))
    assert ran.states == {"owned": "waiting", "other": "landed"}, ran


@pytest.mark.parametrize("reply, is_checked", [(b"y\n", True), (b"\n", False)])
def test_on_a_terminal_init_offers_the_check(site, reply, is_checked):
    (site.repo / "sordino.yaml").unlink()
    site.commit({"Makefile": "test:\n\ttrue\n"})
    ours, theirs = pty.openpty()
    os.write(ours, reply)
    ran = site.start(BIN / "sordino", "init", stdin=theirs, stderr=theirs)
    out = ran.communicate(timeout=100)[0].decode()
    asked = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert (ran.returncode, "`sordino check` would" in asked, "the check passed" in out) == (0, True, is_checked)
