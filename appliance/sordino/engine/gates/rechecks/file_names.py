"""The names by which tests, their settings and the programs that read them are recognised.

Patterns match in any folder, whatever the letter case.
"""

import re
from fnmatch import translate
from functools import cache

# Any file below a folder of one of these names is a test, or a test's data.
_TEST_FOLDERS = """
test tests spec e2e cypress testdata test-data test_data testsuite unittests __tests__
__snapshots__ integration-tests integration_tests integrationTest androidTest testFixtures *.Test *.Tests *.UnitTests
*.IntegrationTests testing testutil testutils test_utils test-utils fixtures __fixtures__ golden snapshots
"""
_TESTS = """
test_* test-* test.* tests.* *_test.* *-test.* *_tests.* *_unittest.* *.test.* *.tests.* *_spec.* *.spec.* *.cy.*
*.snap *.ambr *.golden *.approved.* *.verified.* *.feature *.bats *.robot *.t
"""
# Letter case tells `UserTest.java` from `Latest.java`.
_TEST_CLASS = r"(?:Test[A-Z]\w*|\w*(?:Tests?|IT|Spec))\.(?:java|kt|scala|groovy|cs|fs|vb|php|swift)"

LINT = "lint"
# For each kind of tool: what decides which checks run and how they are judged, and the build files that start them.
SETTINGS = {
    "python": """
        conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py setup.cfg setup.py
        pyproject.toml .coveragerc unittest.cfg nose2.cfg sitecustomize.py usercustomize.py *.pth *.dist-info/*
        *.egg-info/* uv.lock poetry.lock pdm.lock
    """,
    "javascript": """
        package.json .npmrc .yarnrc .yarnrc.yml pnpm-workspace.yaml jest.config.* jest.setup.* setupTests.*
        vitest.config.* vitest.workspace.* vitest.setup.* vite.config.* .mocharc* karma.conf.* jasmine.json ava.config.*
        .taprc .nycrc* .c8rc* playwright.config.* cypress.config.* babel.config.* .babelrc* tsconfig*.json turbo.json
        nx.json deno.json bunfig.toml __mocks__/* node_modules/.bin/* package-lock.json pnpm-lock.yaml yarn.lock
    """,
    "make": """
        Makefile GNUmakefile Makefile.am Makefile.in *.mk configure configure.ac CMakeLists.txt *.cmake
        CMakePresets.json CTestConfig.* meson.build justfile .justfile Taskfile.yml Taskfile.yaml BUILD.bazel *.bzl
        .bazelrc
    """,
    "java": """
        pom.xml .mvn/* mvnw build.xml *.gradle *.gradle.kts gradle.properties gradlew gradle/wrapper/* testng.xml
        build.sbt junit-platform.properties
    """,
    "dotnet": "*.csproj *.fsproj *.vbproj *.sln *.slnx *.props *.targets *.runsettings xunit.runner.json",
    "rust": "Cargo.toml Cargo.lock build.rs .cargo/config .cargo/config.toml .config/nextest.toml",
    "go": "go.mod go.sum go.work",
    "other": "Rakefile .rspec spec_helper.rb test_helper.rb phpunit.xml phpunit.xml.dist composer.json mix.exs",
    LINT: """
        pyproject.toml setup.cfg tox.ini ruff.toml .ruff.toml .flake8 mypy.ini .mypy.ini pyrightconfig.json .pylintrc
        pylintrc .isort.cfg .bandit .pre-commit-config.yaml .editorconfig .gitignore .ignore package.json
        eslint.config.* .eslintrc* .eslintignore .prettierrc* .prettierignore prettier.config.* biome.json*
        .stylelintrc* tsconfig*.json .golangci.* go.mod Cargo.toml clippy.toml .clippy.toml rustfmt.toml .rustfmt.toml
        .rubocop.yml .shellcheckrc .yamllint* .clang-format .clang-tidy .markdownlint* checkstyle.xml
    """,
}
# The programs of each kind. One that is not listed may start any of them. A linter checks the tests as it checks any
# other code, so for a linter they are not among the files that judge.
_PROGRAMS = {
    "python": "pytest py.test unittest nose2",
    "javascript": "jest vitest mocha ava tap jasmine",
    "java": "mvn gradle",
    "dotnet": "dotnet",
    "rust": "cargo",
    "go": "go",
    LINT: """
        ruff flake8 pyflakes pycodestyle pylint mypy pyright black isort bandit eslint prettier biome stylelint tsc
        gofmt golangci-lint staticcheck rubocop shellcheck shfmt yamllint clang-format clang-tidy markdownlint codespell
    """,
}
KIND_OF = {program: kind for kind, programs in _PROGRAMS.items() for program in programs.split()}
LINTING_COMMANDS = (("go", "vet"), ("cargo", "clippy"), ("cargo", "fmt"))
# These read no settings and run no test: the files that they name are what they check.
PLAIN_PROGRAMS = """
: [ [[ ] } test true false echo printf exit return cd pwd set export unset shift read sleep for in case esac fi done
cat head tail wc sort uniq cut tr tee sed grep egrep ls stat touch mkdir mktemp rm cp mv ln chmod dirname basename date
seq git compileall py_compile
"""

# Pytest imports these. A new module of such a name in the root is imported in its place.
PYTEST_IMPORTS = ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py")
# A new test that holds one of these can end the whole run of tests, or replace how it is run.
_TAKES_OVER = re.compile(
    rb"func TestMain\(|os\.Exit\(|\b_exit\(|pytest\.exit\(|\batexit\b|pytest_plugins|def load_tests\(|sys\.modules"
    rb"|process\.(?:exit|reallyExit)|System\.exit\(|Environment\.Exit\(|process::exit\(|\bat_exit\b"
    rb"|(?m:^\w[^\n]{0,500}\.(?:start|__enter__)\(\))"
)
_DEFINES_TESTS = re.compile(rb"(?m)^(?:async )?def test_\w*\(|^class \w+\([\w.]*TestCase\)")
_CHECK_WORDS = re.compile(
    r"(?<![a-z])(?:ci|qa|(?:check|test|lint|gate|assert)s?|verify|validate|accept\w*|smoke)(?![a-z])"
)


@cache
def _compiled(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns.split())), re.IGNORECASE)


def is_test(path: str) -> bool:
    """Return whether a path is a test or a test's data, by its name or its folder."""
    *folders, name = path.split("/")
    if _compiled(_TESTS).match(name) or re.fullmatch(_TEST_CLASS, name):
        return True
    return any(map(_compiled(_TEST_FOLDERS).match, folders))


def is_plain_test(path: str) -> bool:
    """Return whether a file among the tests is a test or data. Any other Python module there may be imported by any
    test.
    """
    name = path.rpartition("/")[2]
    return not name.endswith(".py") or name == "conftest.py" or bool(_compiled(_TESTS).match(name))


def defines_tests(python: bytes) -> bool:
    """Return whether Python source defines a test function or a test class."""
    return b"assert" in python and bool(_DEFINES_TESTS.search(python))


def looks_like_a_check(path: str) -> bool:
    """Return whether a path has a word such as `check`, `lint` or `verify` in it."""
    return bool(_CHECK_WORDS.search(path.lower()))


def can_take_over(test: bytes) -> bool:
    """Return whether a new test appears able to change the outcome of the other tests."""
    if _TAKES_OVER.search(test):
        return True
    modules = set(re.findall(rb"(?m)^[ \t]*+(?:from \S+ )?import (?:[\w.]+ as )?(\w+)", test))
    rebound = re.findall(rb"(?m)^[ \t]*+(?:(\w+)(?:\.\w+)+ *=[^=]|setattr\((\w+))", test)
    return any(assigned in modules or set_on in modules for assigned, set_on in rebound)


def is_setting(path: str, kind: str) -> bool:
    """Return whether a pattern for this kind of tool matches the file's name, or the end of its path."""
    names = path.split("/")
    return any(_compiled(SETTINGS[kind]).match("/".join(names[at:])) for at in range(len(names)))
