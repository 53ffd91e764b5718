"""Finds the files of a change that judge it: tests that existed, a test runner's settings, and a gate's own scripts."""

import os
import posixpath
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Protocol

from sordino._verify.globs import covers
from sordino._verify.records import Record
from sordino._verify.text import decode_path

from . import judge_names as names
from .additions import only_adds_tests, only_changes_version
from .commands import MAX_DEPTH, Use, use_of
from .rust_tests import with_old_tests

# The groups of judging files, other than those of the scripts, which are numbered by depth.
_TESTS_AND_SETTINGS, _PRESUMED = -1, MAX_DEPTH + 1
_NEW_TEST = -2


class Base(Protocol):
    """The tree that a change is compared with."""

    def text(self, path: str) -> str | None: ...
    def has_tests(self) -> bool: ...


@dataclass(frozen=True)
class Check:
    """A gate, or a task's own check."""

    command: str
    judged_by: Sequence[str] = ()
    declared: Sequence[str] = ()  # What the task says that it is meant to change.
    owned: Sequence[str] | None = None  # For a task's own check: the task's `owns`, or an empty list.


@dataclass
class Judges:
    """The changed files that judge one gate, by their recorded paths."""

    # Tests and settings come first, then the scripts that the command names, then the scripts that those start.
    # A script may also be the very program under test. To put it back together with the tests would hide a broken
    # one, so the gate has to pass as each group is added.
    groups: list[list[str]] = field(default_factory=list)
    new_tests: list[str] = field(default_factory=list)  # These judge nothing that existed, and call for no recheck.
    before: dict[str, Record | None] = field(default_factory=dict)  # The base's entry for each of them all.
    # For a file that holds both code and tests: the change's code with the base's tests.
    mixed: dict[str, bytes] = field(default_factory=dict)

    @property
    def files(self) -> list[str]:
        return [path for group in self.groups for path in group]


class Changed:
    """One changed file. Its contents are read only where they matter."""

    def __init__(self, file: Record, read: Callable[[Record | None], bytes]) -> None:
        self._file, self._read = file, read
        self.recorded: str = file["path"]
        self.path = os.fsdecode(decode_path(self.recorded))
        self.is_new: bool = file["old"] is None

    @cached_property
    def old(self) -> bytes:
        return self._read(self._file["old"])

    @cached_property
    def new(self) -> bytes:
        return self._read(self._file["new"])

    def only_adds_tests(self) -> bool:
        is_test = names.is_test(self.path) or posixpath.basename(self.path) == "conftest.py"
        return is_test and names.is_plain_test(self.path) and only_adds_tests(self.path, self.old, self.new)


def _is_setting(file: Changed, use: Use) -> bool:
    is_named = file.path in use.settings or any(names.is_setting(file.path, kind) for kind in use.tools)
    return is_named and (file.is_new or not only_changes_version(file.old, file.new))


def _hides_a_module(path: str, use: Use) -> bool:
    """Whether Python could import this new file in the place of the test runner, or of a module that it needs."""
    module, _, rest = path.partition("/")
    if not use.runs_python or not (rest == "__init__.py" if rest else module.endswith((".py", ".so"))):
        return False
    module = module.partition(".")[0]
    return module in sys.stdlib_module_names or module in names.PYTEST_IMPORTS or module in use.modules


def _hides_a_target(path: str, use: Use) -> bool:
    """Whether this new file would make `make` take a target for done."""
    return any(f"{path}/".startswith(f"{target}/") for target in use.file_targets)


def _is_product(file: Changed, check: Check, use: Use) -> bool:
    """Whether a task's own check runs this file because the task was to write it."""
    if check.owned is None:
        return False
    if file.path in use.lacking - use.providing:
        return True
    is_examined = use.compares_output and not names.looks_like_a_check(file.path)
    return file.path in use.scripts and (file.is_new or is_examined or file.path in check.owned)


def _is_presumed(file: Changed, use: Use) -> bool:
    """Whether a file that existed seems to judge, though neither its name nor the command shows that for certain."""
    if file.path in use.named_tests:
        return True
    could_be_run = names.looks_like_a_check(file.path) or file.path.endswith((".sh", ".bash"))
    if could_be_run and any(fnmatchcase(f"/{file.path}", f"*/{word}") for word in use.mentions):
        return True
    return "python" in use.tools and file.path.endswith(".py") and names.defines_tests(file.old)


def _group_of(file: Changed, check: Check, use: Use, base: Base) -> int | None:
    if covers(check.judged_by, file.recorded):
        return _TESTS_AND_SETTINGS
    if _is_product(file, check, use):
        return None
    # A task's own check may name a test that the task was to add. In a project with no test, there is none to protect.
    is_first_fixture = file.is_new and file.path.endswith("conftest.py") and use.runs_tests and not base.has_tests()
    if (check.owned is not None or is_first_fixture) and file.only_adds_tests():
        return _NEW_TEST
    if _is_setting(file, use) or (file.is_new and (_hides_a_module(file.path, use) or _hides_a_target(file.path, use))):
        return _TESTS_AND_SETTINGS
    if file.path in use.scripts:
        return use.scripts[file.path]
    if use.runs_tests and names.is_test(file.path):
        if file.is_new and not names.can_take_over(file.new) and (names.is_plain_test(file.path) or not file.new):
            return _NEW_TEST
        return _TESTS_AND_SETTINGS
    return _PRESUMED if not file.is_new and _is_presumed(file, use) else None


def find_judges(check: Check, files: list[Record], base: Base, read: Callable[[Record | None], bytes]) -> Judges:
    """`read` returns what one side of a changed file holds."""
    use = use_of(check.command, base.text)
    groups: dict[int, list[str]] = {}
    before, mixed = {}, {}
    for file in files:
        if covers(check.declared, file["path"]):
            continue
        changed = Changed(file, read)
        group = _group_of(changed, check, use, base)
        is_rust = group is None and "rust" in use.tools and changed.path.endswith(".rs")
        if is_rust and (text := with_old_tests(changed.old, changed.new)):
            group, mixed[file["path"]] = _TESTS_AND_SETTINGS, text
        if group is not None:
            groups.setdefault(group, []).append(file["path"])
            before[file["path"]] = file["old"]
    new_tests = groups.pop(_NEW_TEST, [])
    return Judges([groups[depth] for depth in sorted(groups)], new_tests, before, mixed)
