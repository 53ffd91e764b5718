"""Finds the files of a change that judge it: tests that existed, a test runner's settings, and a gate's own scripts."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .._verify.globs import covers
from .._verify.records import Record
from .._verify.text import decode_path
from . import judge_names as names
from .commands import ReadFile, Use, use_of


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

    @property
    def files(self) -> list[str]:
        return [path for group in self.groups for path in group]


def _is_setting(path: str, use: Use) -> bool:
    return path in use.settings or any(names.is_setting(path, kind) for kind in use.tools)


def _hides_a_module(path: str, use: Use) -> bool:
    """Whether Python could import this new file in the place of the test runner, or of a module that it needs."""
    module, _, rest = path.partition("/")
    if not use.runs_python or not (rest == "__init__.py" if rest else module.endswith((".py", ".so"))):
        return False
    module = module.partition(".")[0]
    return module in sys.stdlib_module_names or module in names.PYTEST_IMPORTS or module in use.modules


def find_judges(check: Check, files: list[Record], read_base: ReadFile, read_blob: Callable[[str], bytes]) -> Judges:
    use = use_of(check.command, read_base)
    groups: dict[int, list[str]] = {}
    new_tests = []
    for file in files:
        recorded, is_new = file["path"], file["old"] is None
        path = os.fsdecode(decode_path(recorded))
        # A task's own check may run a program that the task was to write.
        is_product = check.owned is not None and (is_new or path in check.owned)
        if covers(check.declared, recorded):
            continue
        if covers(check.judged_by, recorded) or _is_setting(path, use) or (is_new and _hides_a_module(path, use)):
            groups.setdefault(-1, []).append(recorded)
        elif path in use.scripts and not is_product:
            groups.setdefault(use.scripts[path], []).append(recorded)
        elif use.runs_tests and names.is_test(path):
            if is_new and not names.can_take_over(read_blob(file["new"]["id"])):
                new_tests.append(recorded)
            else:
                groups.setdefault(-1, []).append(recorded)
    return Judges([groups[depth] for depth in sorted(groups)], new_tests)
