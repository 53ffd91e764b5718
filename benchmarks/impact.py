"""The code graph against real packages: breaks one module at a time, and sees which tests really fail.

To break a module is to make each of its functions raise when it is called. Tests that fail anyway are left out.
"""

import argparse
import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import tree_sitter_go
import tree_sitter_typescript
from tree_sitter import Language, Parser, Query, QueryCursor

from sordino.repo.checkout import Checkout
from sordino.repo.imports.reader import Reader

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
SOURCE = import_module("parts.source")
BOLTONS = ("boltons", "25.0.0", "e110fbdc30b7b9868cb604e3f71d4722dd8f4dcb4a5ddd06028ba8f1ab0b5ace")
TOOLZ = ("toolz", "1.0.0", "2c86e3d9a04798ac556793bced838816296a2f085017664e4995cb40a1047a02")
RESOLVE = ("resolve", "1.22.10", "tape@5.9.0", "array.prototype.map@1.0.7", "mkdirp@0.5.6", "rimraf@2.7.1")
RESOLVE_MORE = ("copy-dir@1.3.0", "mv@2.1.1", "tmp@0.0.31", "semver@6.3.1")


def _run(root: Path, *command: str | Path) -> subprocess.CompletedProcess[str]:
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PWD": str(root)}
    env |= {"GO111MODULE": "off", "GOPATH": str(root).partition("/src/")[0]}
    with tempfile.TemporaryDirectory() as home:  # Some tests write there, and a broken one leaves that for the next.
        env |= {"HOME": home, "TMPDIR": home, "GOCACHE": str(root.parent / "go-cache")}
        return subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, check=False, timeout=300)


def pytest(root: Path, tests: set[str]) -> set[str]:
    options = ("-q", "-rpfE", "--tb=no", "-p", "no:cacheprovider", "--continue-on-collection-errors", "-c", os.devnull)
    apart = ("--rootdir", str(root), "--noconftest")  # That of boltons is for an older pytest.
    said = _run(root, sys.executable, "-m", "pytest", *options, *apart, *sorted(tests)).stdout
    passed, failed = (set(re.findall(rf"(?m)^(?:{word}) ([^\s:]+)", said)) for word in ("PASSED", "FAILED|ERROR"))
    return passed - failed


def node(root: Path, tests: set[str]) -> set[str]:
    return {test for test in tests if _run(root, "node", test).returncode == 0}


def go(root: Path, tests: set[str]) -> set[str]:
    said = _run(root, "go", "test", "-short", "-vet=off", *(f"./{test}" for test in tests)).stdout
    return set(re.findall(r"(?m)^ok\s+golang.org/x/mod/(\S+)", said))


class Package(NamedTuple):
    fetch: Callable[[Path], Path]
    modules: str
    tests: str
    passing: Callable[[Path, set[str]], set[str]]


PACKAGES = {
    "boltons": Package(
        lambda to: SOURCE.package_source(to, *BOLTONS), r"boltons/.*\.py", r"tests/test_\w+\.py", pytest
    ),
    "toolz": Package(
        lambda to: SOURCE.package_source(to, *TOOLZ), r"(?!.*tests/)t\w+/.*\.py", r".*/test_\w+\.py", pytest
    ),
    "resolve": Package(
        lambda to: SOURCE.npm_source(to, *RESOLVE, *RESOLVE_MORE), r"lib/.*\.js", r"test/[^/]*\.js", node
    ),
    "x-mod": Package(
        lambda to: shutil.copytree("/usr/share/gocode/src/golang.org/x/mod", to / "src/golang.org/x/mod"),
        r".*(?<!_test)\.go",
        r".*_test\.go",
        go,
    ),
}


def broken(path: Path) -> bytes | None:
    """None for a file that has no function."""
    source = path.read_bytes()
    if path.suffix == ".py":
        tree = ast.parse(source)
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
        for function in functions:
            function.body.insert(bool(ast.get_docstring(function)), ast.parse("raise SystemError('broken')").body[0])
        return ast.unparse(tree).encode() if functions else None
    if path.suffix == ".go":
        grammar, block, fault = tree_sitter_go.language(), "block", b'if true { panic("broken") };'
        kinds = ["function_declaration", "method_declaration", "func_literal"]
    else:
        grammar, block, fault = (
            tree_sitter_typescript.language_typescript(),
            "statement_block",
            b"if (1) throw Error();",
        )
        kinds = ["function_declaration", "function_expression", "arrow_function", "method_definition"]
    query = Query(language := Language(grammar), "".join(f"({kind} body: ({block}) @body)" for kind in kinds))
    bodies = QueryCursor(query).captures(Parser(language).parse(source).root_node).get("body", [])
    for start in sorted((body.start_byte + 1 for body in bodies), reverse=True):
        source = source[:start] + fault + source[start:]
    return source if bodies else None


class Trial(NamedTuple):
    module: str
    tests: int
    predicted: list[str]
    failed: set[str]


def trials(package: Package) -> Iterator[Trial]:
    def unit(test: str) -> str:
        return os.path.dirname(test) if package.passing is go else test

    with tempfile.TemporaryDirectory() as scratch:
        root = package.fetch(Path(scratch, "package").resolve())
        subprocess.run("git init -q && git add -Af", shell=True, cwd=root, check=True)
        checkout = Checkout(root)
        graph = Reader(checkout).graph(checkout.git("write-tree"))
        tests = package.passing(root, {unit(path) for path in graph.paths if re.fullmatch(package.tests, path)})
        if not tests:
            sys.exit("no test of the package passes as it is")
        for module in sorted(path for path in graph.paths if re.fullmatch(package.modules, path)):
            if (text := broken(root / module)) is None:
                continue
            before = (root / module).read_bytes()
            (root / module).write_bytes(text)
            failed = tests - package.passing(root, tests)
            (root / module).write_bytes(before)
            predicted = dict.fromkeys(map(unit, graph.impact([module]).tests))
            yield Trial(module, len(tests), [test for test in predicted if test in tests], failed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PACKAGES), default=list(PACKAGES))
    for name in parser.parse_args().only:
        done = list(trials(PACKAGES[name]))
        hits = sum(len(each.failed.intersection(each.predicted)) for each in done)
        failed, predicted = sum(len(each.failed) for each in done), sum(len(each.predicted) for each in done)
        noticed = [each for each in done if each.failed]
        first = sum(bool(each.failed.intersection(each.predicted[:1])) for each in noticed)
        print(
            f"{name}: {len(done)} modules, {done[0].tests} tests; recall {hits}/{failed} = {hits / failed:.2f}; "
            f"precision {hits}/{predicted} = {hits / predicted:.2f}, against {failed / len(done) / done[0].tests:.2f} "
            f"for all tests; the first test fails for {first} of the {len(noticed)} breaks that any test notices",
            flush=True,
        )
        for each in noticed:
            if missed := each.failed.difference(each.predicted):
                print(f"  missed for {each.module}: {' '.join(sorted(missed))}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
