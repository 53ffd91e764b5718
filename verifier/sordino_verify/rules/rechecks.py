"""A change to the files that judge it, such as existing tests, must also pass with the base's version of them.

If it passes only with its own version, a person has to look at it. The runner says which files judge a gate. The
verifier checks that for the files that a gate names itself, in `judged_by`. This is a rule from version 2 on.
"""

from .. import globs
from ..errors import broken
from ..records import GateFinished, GateRechecked, Landed, PolicyDecided, Recheck, RunStartedBody, TaskPlanned


class Rechecks:
    """Checks the rechecks of one run."""

    def __init__(self, started: RunStartedBody) -> None:
        self._judged_by = {gate["name"]: gate["judged_by"] for gate in started["gates"] if gate.get("judged_by")}
        self._passed_with: dict[tuple[int, str], list[set[str]]] = {}  # The files that were put back for each pass.
        self._found: dict[int, dict[str, Recheck]] = {}  # By candidate and gate.
        self._changed: set[str] = set()  # A recheck may put back what an earlier task of the run changed.

    def decided(self, record: PolicyDecided) -> None:
        self._changed.update(file["path"] for file in record["files"] or ())

    def rechecked(self, record: GateRechecked) -> None:
        if record["result"] == "passed":
            self._passed_with.setdefault((record["candidate"], record["gate"]), []).append(set(record["files"]))

    def finished(self, record: GateFinished) -> None:
        """Check a gate's `recheck`, if it has one, against the `gate.rechecked` records before it."""
        if "recheck" not in record:
            return
        recheck = record["recheck"]
        passes = self._passed_with.pop((record["candidate"], record["gate"]), [])
        files = set(recheck["files"])
        if record["result"] != "passed" or not files or not set(recheck["decisive"]) <= files <= self._changed:
            raise broken("rechecks", "the recheck is of a gate that did not pass, or of files that did not change")
        if recheck["passed"] and not any(files <= restored for restored in passes):
            raise broken("rechecks", f"the gate {record['gate']} never passed with those files as the base had them")
        self._found.setdefault(record["candidate"], {})[record["gate"]] = recheck

    def failed(self, candidate: int) -> dict[str, list[str]]:
        """Return each gate that passed only with the changed files, and the files that made the difference."""
        found = self._found.get(candidate, {})
        return {gate: each["decisive"] or each["files"] for gate, each in found.items() if not each["passed"]}

    def check_landing(self, landed: Landed, candidate: int, plan: TaskPlanned) -> None:
        """Check that each changed file in a gate's `judged_by` was rechecked, unless the task declared the change."""
        if plan["kind"] != "code":
            return
        for gate, patterns in self._judged_by.items():
            recheck = self._found.get(candidate, {}).get(gate)
            rechecked = set(recheck["files"] if recheck else ())
            for file in landed["files"]:
                path = file["path"]
                if path in rechecked or not globs.covers(patterns, path):
                    continue
                if not globs.covers(plan.get("changes_tests", ()), path):
                    reason = f"the change touches {path}, which judges the gate {gate}, with no recheck"
                    raise broken("rechecks", reason)
