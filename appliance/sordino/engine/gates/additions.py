"""Recognises changes to a judging file that take nothing away from it."""

import ast
import re

from .judge_names import can_take_over

_VERSION = re.compile(rb"""(?<![\w-])(version["']?\s*[=:]\s*["'])\d[\w.+-]*""")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# A definition that the test runner calls of its own accord, for other tests too.
_HOOK = re.compile(r"pytest_|set_?up|tear_?down|run$|load_tests|assert|fail|__", re.IGNORECASE)


def only_changes_version(old: bytes, new: bytes) -> bool:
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


def _keeps(old: ast.stmt, new: ast.stmt) -> bool:
    if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
        heads = [[each.name, *map(ast.dump, [*each.bases, *each.decorator_list])] for each in (old, new)]
        return heads[0] == heads[1] and _only_gains_definitions(old.body, new.body)
    return ast.dump(old) == ast.dump(new)


def _only_gains_definitions(old: list[ast.stmt], new: list[ast.stmt]) -> bool:
    taken = {name for name, _ in _imports(old)} | {each.name for each in old if isinstance(each, _DEFINITIONS)}
    if _imports(old) - _imports(new) or any(name in taken | {"*"} for name, _ in _imports(new) - _imports(old)):
        return False
    missing = [each for each in reversed(old) if not isinstance(each, ast.Import | ast.ImportFrom)]
    for statement in new:
        if missing and _keeps(missing[-1], statement):
            missing.pop()
        elif isinstance(statement, _DEFINITIONS):
            if statement.name in taken or _HOOK.match(statement.name) or "autouse" in ast.dump(statement):
                return False
        elif not isinstance(statement, ast.Import | ast.ImportFrom):
            return False
    return not missing


def only_adds_tests(path: str, old: bytes, new: bytes) -> bool:
    """Whether a Python file keeps all that it had, and gains only imports, tests and fixtures of new names."""
    if not path.endswith(".py") or not new or can_take_over(new):
        return False
    try:
        return _only_gains_definitions(ast.parse(old).body, ast.parse(new).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
