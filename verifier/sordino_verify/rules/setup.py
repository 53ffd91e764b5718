"""The order of a run's set-up steps. They run inside an attempt or a gate, and several may be open at once."""

from ..errors import broken
from ..records import RunStartedBody, SetupFinished, SetupStarted


class SetupRuns:
    """Checks the `setup.started` and `setup.finished` records of one run."""

    def __init__(self, started: RunStartedBody) -> None:
        self._steps = len(started.get("setup", ()))
        self._count = 0
        self._open: set[int] = set()

    def started(self, record: SetupStarted, is_needed: bool) -> None:
        """Check a step's start. `is_needed` says whether an attempt is working or a gate is running."""
        self._count += 1
        if record["setup"] != self._count or record["position"] >= self._steps:
            raise broken("setup", "the set-ups are not numbered in order, or the run has no such step")
        if not is_needed:
            raise broken("setup", "a set-up step starts, and no attempt or gate is under way")
        self._open.add(self._count)

    def require_open(self, number: int, rule: str) -> None:
        if number not in self._open:
            raise broken(rule, "the set-up step is not running")

    def finished(self, record: SetupFinished) -> None:
        self.require_open(record["setup"], "setup")
        self._open.remove(record["setup"])
        if record["result"] == "passed" and record["exit"] != 0:
            raise broken("setup", "the set-up step passed, but its exit status is not 0")

    def begin_again(self) -> None:
        """Forget the steps that a kill or an error left open. A resumed run starts them afresh, with new numbers."""
        self._open.clear()
