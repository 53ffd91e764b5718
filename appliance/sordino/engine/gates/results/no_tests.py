"""Recognises the output of a test runner that exited with status 0 and ran no test.

A wrong finding would fail a good change. So it takes all three of these: the runner says that it ran none, nothing in
the output shows a test that ran, and the command starts no other program that may have tested something.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from sordino.log.colours import without_colours


class _Runner(NamedTuple):
    """Patterns for one whole line each."""

    command: str  # Its own, and those that only build for it.
    ran_none: str
    ran_some: str  # This also matches whatever leaves room for doubt.


_MAVEN_BUILD_PLUGINS = "clean|resources|compiler|surefire|jar|war|install|enforcer|source"
_RUNNERS = (
    _Runner(
        command=r"go (?:test|build)\b.*",
        ran_none=r"\? +\t\S+\t\[no test files\]|ok +\t.*\[no tests to run\]",
        ran_some=r"(?:ok +\t(?!.*\[no tests to run\])|--- |Benchmark).*",
    ),
    _Runner(
        command=r"cargo (?:test|build|check)\b.*",
        ran_none=r"running 0 tests",
        ran_some=r"running [1-9].*| *Running .*$(?!\n\nrunning 0 tests)",  # A test may have a harness of its own.
    ),
    _Runner(
        command=r"ctest\b.*|cmake(?!.* (?:--target|-t|-P|-E)\b) .*",
        ran_none=r"No tests were found!!!",
        ran_some=r"\d+% tests passed.*",
    ),
    _Runner(
        command=r"mvnw?\b.*",
        ran_none=r"\[INFO\] No tests to run\.",
        ran_some=rf".*Tests run: [1-9].*|\[INFO\] --- (?!(?:maven-)?(?:{_MAVEN_BUILD_PLUGINS})(?:-plugin)?:).*",
    ),
    _Runner(command=r"unittest\b.*", ran_none=r"Ran 0 tests in .*", ran_some=r"Ran [1-9].*"),
    _Runner(
        command=r"dotnet (?:test|build|restore)\b.*",
        ran_none=r"No test (?:is available in|matches the given testcase filter) .*",
        ran_some=r".*(?:Passed|Total tests|succeeded): +[1-9].*",
    ),
    _Runner(
        command=r"(?:jest|vitest)\b.*",
        ran_none=r"No test(?:s| files) found, exiting with code 0",
        ran_some=r" *Tests:? +[1-9].*",
    ),
    _Runner(
        command=r"node (?:\S+ )*--test(?: .*)?",
        ran_none=r"[#\N{INFORMATION SOURCE}] tests 0",
        ran_some=r"[#\N{INFORMATION SOURCE}] tests [1-9].*",
    ),
)
# Every `ran_none` holds one of these. Most output has none, and then no pattern has to be compiled.
_HINTS = (b"no test", b"No test", b" 0 tests", b" tests 0")


def _has_line(pattern: str, text: str) -> bool:
    return re.search(f"(?m)^(?:{pattern})$", text) is not None


def ran_no_test(output: bytes, commands: Callable[[], Collection[str]]) -> bool:
    """Return whether this whole output shows that no test ran. `commands` gives those that the gate starts."""
    if not any(hint in output for hint in _HINTS):
        return False
    text = without_colours(output).decode(errors="replace").replace("\r\n", "\n")
    idle = [runner for runner in _RUNNERS if _has_line(runner.ran_none, text)]
    if not idle or any(_has_line(runner.ran_some, text) for runner in idle):
        return False
    started = commands()
    return bool(started) and all(any(re.fullmatch(runner.command, line) for runner in idle) for line in started)
