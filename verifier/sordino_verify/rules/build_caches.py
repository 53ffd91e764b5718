"""A gate never starts with the build caches of a change that has not landed. This is a rule from version 2 on.

Two runs can make the very same tree. So a tree of this run that has not landed is still allowed if any run has begun
from it, landed it or merged it, and only the whole log can show that none has.
"""

from collections.abc import Callable

from ..errors import broken
from ..result import Result


class BuildCaches:
    """Knows the trees whose caches may serve any gate, in all runs."""

    def __init__(self, has_gaps: Callable[[], bool] = lambda: False) -> None:
        self._has_gaps = has_gaps
        self.trusted: set[str] = set()
        self._used = False
        self._in_doubt = False

    def check(self, tree: str, is_a_change_of_the_run: bool) -> None:
        """Check the `cache` of a gate's environment."""
        self._used = True
        if tree in self.trusted or not is_a_change_of_the_run:
            return
        if not self._has_gaps():
            raise broken("environment", "the gate started with the build caches of a change that had not landed")
        self._in_doubt = True

    def report(self, result: Result) -> None:
        """Add the check `build_caches`, if any gate had one."""
        if self._in_doubt:
            detail = "A gate had the build caches of a tree that no run in this pack had landed. Ask for the whole log."
            result.not_checkable("build_caches", detail)
        elif self._used:
            result.proven("build_caches", "No gate had the build caches of a change of its run that had not landed.")
