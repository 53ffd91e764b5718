"""Recognises changes to a judging file that remove no check from it, and separates Rust's tests from its code."""

import ast
import re

from .file_names import can_take_over

_VERSION = re.compile(rb"""(?<![\w-])(version["']?\s*[=:]\s*["'])\d[\w.+-]*""")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# A definition that the test runner calls by itself, and which therefore affects other tests.
_HOOK = re.compile(r"pytest_|set_?up|tear_?down|run$|load_tests|assert|fail|__", re.IGNORECASE)


def only_changes_version(old: bytes, new: bytes) -> bool:
    """Return whether two versions of a settings file differ only in version numbers."""
    return old != new and _VERSION.sub(rb"\1", old) == _VERSION.sub(rb"\1", new)


def _imports(body: list[ast.stmt]) -> set[tuple[str, str]]:
    """Return each name that these statements import, with where it comes from."""
    found = set()
    for statement in body:
        if isinstance(statement, ast.Import):
            found |= {(alias.asname or alias.name, alias.name) for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (statement.module or "")
            found |= {(alias.asname or alias.name, f"{module}:{alias.name}") for alias in statement.names}
    return found


def _is_preserved(old: ast.stmt, new: ast.stmt) -> bool:
    """Return whether `new` is the same statement as `old`, or the same class with definitions added."""
    if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
        headers = [[each.name, *map(ast.dump, [*each.bases, *each.decorator_list])] for each in (old, new)]
        return headers[0] == headers[1] and _only_gains_definitions(old.body, new.body)
    return ast.dump(old) == ast.dump(new)


def _only_gains_definitions(old: list[ast.stmt], new: list[ast.stmt]) -> bool:
    """Return whether `new` has every statement of `old`, in order, and adds only harmless imports and definitions."""
    used_names = {name for name, _ in _imports(old)} | {each.name for each in old if isinstance(each, _DEFINITIONS)}
    if _imports(old) - _imports(new) or any(name in used_names | {"*"} for name, _ in _imports(new) - _imports(old)):
        return False
    unmatched = [each for each in reversed(old) if not isinstance(each, ast.Import | ast.ImportFrom)]
    for statement in new:
        if unmatched and _is_preserved(unmatched[-1], statement):
            unmatched.pop()
        elif isinstance(statement, _DEFINITIONS):
            if statement.name in used_names or _HOOK.match(statement.name) or "autouse" in ast.dump(statement):
                return False
        elif not isinstance(statement, ast.Import | ast.ImportFrom):
            return False
    return not unmatched


def only_adds_tests(path: str, old: bytes, new: bytes) -> bool:
    """Return whether a Python file keeps all that it had, and gains only imports, tests and fixtures with new names."""
    if not path.endswith(".py") or not new or can_take_over(new):
        return False
    try:
        return _only_gains_definitions(ast.parse(old).body, ast.parse(new).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


# `#[cfg(test)] mod NAME`, as rustfmt lays it out: either a declaration, or a block that closes in the first column.
_RUST_TEST_MODULE = re.compile(
    rb"(?m)^#\[cfg\(test\)\]\s*+(?:#\[.*\n){0,8}(?:pub\S* )?mod \w+ *(?:;|\{.*\}[ \t\r]*$|\{(?s:.*?)(?:\n\}|\Z))"
)


def with_old_rust_tests(old: bytes, new: bytes) -> bytes | None:
    """Return the new file with the old file's test modules, or None if it had none or they are unchanged.

    Rust keeps unit tests in the file that they test, so restoring the whole file would also restore the old code.
    """
    modules = _RUST_TEST_MODULE.findall(old)
    if not new or not modules or modules == _RUST_TEST_MODULE.findall(new):
        return None
    return b"\n".join([_RUST_TEST_MODULE.sub(b"", new), *modules, b""])
