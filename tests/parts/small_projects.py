"""A project of a few lines for each stack. In each, a test holds that the code's value is 1."""

import json

from . import toolchains as tools
from .projects import Project
from .real_projects import DEBIAN_CRATES, MAVEN_REPOSITORY

_PYTHON = {
    ".gitignore": "__pycache__\n",
    "src/lib/__init__.py": "VALUE = 1\n",
    "tests/test_lib.py": "import lib\n\n\ndef test_it():\n    assert lib.VALUE == 1\n",
}
_PYPROJECT = '[project]\nname = "lib"\nversion = "1.0"\nrequires-python = ">=3.11"\n'
_BUILT_BY = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n'
_FLIT = _PYPROJECT + 'description = "A value."\n' + _BUILT_BY.format("flit-core", "flit_core.buildapi")
_JAVA = {
    "src/main/java/Lib.java": "class Lib { static final int VALUE = 1; }\n",
    "src/test/java/LibTest.java": (
        "public class LibTest { @org.junit.Test public void it() { org.junit.Assert.assertEquals(1, Lib.VALUE); } }\n"
    ),
}
_POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
<modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>lib</artifactId><version>1</version>
<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
<dependencies>
<dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope></dependency>
</dependencies>
</project>
"""
_GRADLE = """plugins { id 'java' }
repositories { maven { url = '/usr/share/maven-repo' } }
dependencies { testImplementation 'junit:junit:4.x' }
"""
_CMAKE = """cmake_minimum_required(VERSION 3.21)
project(lib C)
option(LIB_BUILD_TESTS "Build the tests" OFF)
if(LIB_BUILD_TESTS)
  enable_testing()
  add_executable(check check.c)
  add_test(NAME check COMMAND check)
endif()
"""
_C = {"lib.h": "enum { VALUE = 1 };\n", "check.c": '#include "lib.h"\nint main(void) { return VALUE != 1; }\n'}
_LOCAL_HOOK = """repos:
  - repo: local
    hooks:
      - {id: one, name: one, language: pygrep, entry: "= 2", files: lib}
"""


def _breaks(path):
    return f"sed -i 's/= 1/= 2/' {path}"


def _package(name, test=None, **more):
    return json.dumps({"name": name, "version": "1.0.0", "scripts": {"test": test} if test else {}, **more}, indent=1)


def _node_workspace(specifier, **root):
    """`app` uses the workspace's `core`. They need different releases of one package."""
    check = "const {{equal}} = require('assert')\nequal(require('is-number/package.json').version, '{}')\n"
    return {
        ".gitignore": "node_modules\n.pnp.*\n.yarn\n",
        "package.json": _package("root", private=True, **root),
        "packages/core/package.json": _package("core", "node test.js", dependencies={"is-number": "7.0.0"}),
        "packages/core/index.js": "exports.VALUE = 1\n",
        "packages/core/test.js": check.format("7.0.0"),
        "packages/app/package.json": _package(
            "app", "node test.js", dependencies={"is-number": "6.0.0", "core": specifier}
        ),
        "packages/app/test.js": check.format("6.0.0") + "equal(require('core').VALUE, 1)\n",
    }


def _node(name, install, files, *needed):
    return Project(name, name, install, _breaks("packages/core/index.js"), files=files, tools=needed)


def _python(name, install, files):
    breakage = _breaks("src/lib/__init__.py")
    return Project(name, name, install, breakage, files=_PYTHON | files, tools=[tools.python_tools])


_LOCK = "git add -A && git -c user.name=Test -c user.email=test@sordino.invalid commit -qm Lock"
# Maven notes this of a file that came through a mirror in settings.xml, which no sandbox gets.
_FROM_THE_SITES_MIRROR = "echo 'junit-4.x.jar>site=' > ~/.m2/repository/junit/junit/4.x/_remote.repositories"
_NPM_REGISTRY = "YARN_NPM_REGISTRY_SERVER=$(npm config get registry)"
# Other packages import what `core` builds. The developer's own `dist` would not show the change.
_BUILT_CORE = {
    ".gitignore": "node_modules\ndist\n",
    "packages/core/package.json": _package(
        "core",
        main="dist/index.js",
        scripts={"test": "node test.js", "build": "mkdir -p dist && cp index.js dist"},
        dependencies={"is-number": "7.0.0"},
    ),
}
_ALL = [
    _python(
        "uv",
        f"uv sync && uv run pytest -q && {_LOCK}",
        {"pyproject.toml": _FLIT + '[dependency-groups]\ndev = ["pytest", "iniconfig>=2"]\n'},
    ),
    _python(
        "poetry",
        f"poetry install && poetry run pytest -q && test ! -e .venv && {_LOCK}",
        {
            "pyproject.toml": _PYPROJECT
            + _BUILT_BY.format("poetry-core", "poetry.core.masonry.api")
            + '[tool.poetry.group.dev.dependencies]\npytest = "*"\n'
        },
    ),
    _python(
        "tox", "tox -e py", {"pyproject.toml": _FLIT, "tox.ini": "[testenv]\ndeps = pytest\ncommands = pytest -q\n"}
    ),
    # The environment holds a copy of the code, which the gate must not test in the change's place.
    _python("pip", "uv venv && uv pip install . pytest && .venv/bin/pytest -q", {"pyproject.toml": _FLIT}),
    Project(
        "pre-commit",
        "pre-commit",
        "pre-commit install && pre-commit run --all-files",
        _breaks("lib"),
        files={".pre-commit-config.yaml": _LOCAL_HOOK, "lib": "VALUE = 1\n"},
        tools=[tools.python_tools],
    ),
    Project(
        "vitest",
        "vitest",
        f"npm install && CI=true npm test && {_LOCK}",
        _breaks("lib.js"),
        files={
            ".gitignore": "node_modules\n",
            "package.json": _package("lib", "vitest", type="module", devDependencies={"vitest": "3", "vite": "6"}),
            "vitest.config.js": "export default {}\n",
            "lib.js": "export const VALUE = 1\n",
            "lib.test.js": "import {test, expect} from 'vitest'\nimport {VALUE} from './lib.js'\n"
            "test('it', () => expect(VALUE).toBe(1))\n",
        },
    ),
    _node("npm", f"npm install && npm test --workspaces && {_LOCK}", _node_workspace("*", workspaces=["packages/*"])),
    _node(
        "pnpm",
        f"pnpm install && pnpm --recursive build && pnpm --recursive test && {_LOCK}",
        _node_workspace("workspace:*") | _BUILT_CORE | {"pnpm-workspace.yaml": "packages: [packages/*]\n"},
        tools.pnpm,
    ),
    _node(
        "yarn-classic",
        f'YARN_REGISTRY="$(npm config get registry)" yarn install && yarn workspaces run test && {_LOCK}',
        _node_workspace("1.0.0", workspaces=["packages/*"]),
        tools.yarn_classic,
    ),
    _node(
        "yarn",
        f"{_NPM_REGISTRY} yarn install && yarn workspaces foreach --all run test && {_LOCK}",
        _node_workspace("workspace:*", workspaces=["packages/*"]),
        tools.yarn_modern,
    ),
    Project(
        "maven",
        "maven",
        f"{MAVEN_REPOSITORY} && mvn -B -o test && {_FROM_THE_SITES_MIRROR}",
        _breaks("src/main/java/Lib.java"),
        files=_JAVA | {"pom.xml": _POM},
    ),
    Project(
        "gradle",
        "gradle",
        "gradle --no-daemon test",
        _breaks("src/main/java/Lib.java"),
        files=_JAVA | {"build.gradle": _GRADLE},
        tools=[tools.gradle],
    ),
    Project(
        "cmake",
        "cmake",
        "cmake -B build -DLIB_BUILD_TESTS=ON && cmake --build build && ctest --test-dir build",
        _breaks("lib.h"),
        files=_C | {"CMakeLists.txt": _CMAKE, "tests/helper/test_runner.py": ""},
    ),
    Project(
        "make",
        "make",
        "make check",
        _breaks("lib.h"),
        files=_C | {"Makefile": ".PHONY: check\ncheck:\n\t$(CC) -o checker check.c && ./checker\n"},
    ),
    Project(
        "cargo",
        "cargo",
        f"{DEBIAN_CRATES}\ncargo test && {_LOCK}",
        _breaks("src/lib.rs"),
        files={
            ".gitignore": "target\n",
            "Cargo.toml": '[package]\nname = "lib"\nversion = "0.1.0"\n[lib]\ndoctest = false\n'
            '[dependencies]\npercent-encoding = "2"\n',
            "src/lib.rs": "pub const VALUE: i32 = 1;\n#[test]\nfn it() { assert_eq!(VALUE, 1); }\n",
        },
        tools=[tools.cargo],
    ),
    Project(
        "go",
        "go",
        "go test ./...",
        _breaks("lib.go"),
        files={
            "go.mod": "module lib\n\ngo 1.18\n",
            "lib.go": "package lib\n\nconst VALUE = 1\n",
            "lib_test.go": 'package lib\nimport "testing"\nfunc TestIt(t *testing.T) { if VALUE != 1 { t.Fail() } }\n',
        },
    ),
]
SMALL = {project.name: project for project in _ALL}
