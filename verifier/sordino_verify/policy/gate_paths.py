"""A gate with `paths` may be skipped for a change that does not concern it. This is a rule from version 2 on."""

from collections.abc import Sequence

from ..errors import broken
from ..records import CandidateBuilt, ChangedPath, Landed, PolicyDecided, RunStartedBody
from .decisions import touches


class GatePaths:
    """Says which gates a change may skip. The runner asks this same code, and may run a gate all the same."""

    def __init__(self, started: RunStartedBody) -> None:
        required = started["policy"].get("required_gates", ())  # The project's `paths` must not get round these.
        inputs = [pattern for step in started.get("setup", ()) for pattern in step["inputs"]]
        # For each gate that can be skipped at all, the patterns of the files that concern it.
        self.patterns = {
            gate["name"]: [*gate["paths"], *gate.get("judged_by", ()), *inputs]
            for gate in started["gates"]
            if gate.get("paths") and gate["name"] not in required
        }
        self._concerned_by_landings: set[str] = set()
        self.skipped: dict[int, list[str]] = {}  # By candidate.

    def skippable(self, files: Sequence[ChangedPath], aliases: Sequence[str], is_merge: bool) -> list[str]:
        """Return the gates that a change does not concern. A delivery's merge holds all of the run's landings too."""
        names = [name for name in self.patterns if not (is_merge and name in self._concerned_by_landings)]
        return [name for name in names if not touches(self.patterns[name], files, aliases)]

    def built(self, record: CandidateBuilt, decided: PolicyDecided | None, is_merge: bool) -> None:
        """Check the gates that a candidate skips against the files that its decision lists."""
        skipped = record.get("skipped")
        if not skipped:
            return
        if decided is None or decided["files"] is None:
            raise broken("paths", "a gate is skipped, and no decision lists the change's files")
        allowed = self.skippable(decided["files"], decided["aliases"], is_merge)
        for name in skipped:
            if name not in allowed:
                raise broken("paths", f"the gate {name} is skipped for a change that it has to check")
        self.skipped[record["candidate"]] = skipped

    def landed(self, record: Landed, decided: PolicyDecided) -> None:
        if self.patterns and record["parent"]:
            unconcerned = self.skippable(record["files"], decided["aliases"], is_merge=False)
            self._concerned_by_landings.update(self.patterns.keys() - unconcerned)
