"""A change to the files that judge it, such as existing tests, must also pass with the base's version of them.

If it passes only with its own version, a person has to look at it. The runner says which files judge a gate. The
verifier checks that for the files that a gate names itself, in `judged_by`.
"""

from .. import globs
from ..errors import broken
from ..records import Record


class Rechecks:
    """Those of one run."""

    def __init__(self, started: Record) -> None:
        self._named = {gate["name"]: gate["judged_by"] for gate in started["gates"] if gate.get("judged_by")}
        self._passed_with: dict[tuple[int, str], list[set[str]]] = {}  # The files that were put back for each pass.
        self._found: dict[int, dict[str, Record]] = {}  # By candidate and gate.
        self._changed: set[str] = set()  # A recheck may put back what an earlier task of the run changed.

    def decided(self, record: Record) -> None:
        self._changed.update(file["path"] for file in record["files"] or ())

    def rechecked(self, record: Record) -> None:
        if record["result"] == "passed":
            self._passed_with.setdefault((record["candidate"], record["gate"]), []).append(set(record["files"]))

    def finished(self, record: Record) -> None:
        """Take a `gate.finished` that has a `recheck`."""
        recheck, passes = record["recheck"], self._passed_with.pop((record["candidate"], record["gate"]), [])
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

    def check_landing(self, landed: Record, candidate: int, plan: Record) -> None:
        for gate, patterns in self._named.items() if plan["kind"] == "code" else ():
            rechecked = set(self._found.get(candidate, {}).get(gate, {}).get("files", ()))
            for path in (file["path"] for file in landed["files"] if file["path"] not in rechecked):
                if globs.covers(patterns, path) and not globs.covers(plan.get("changes_tests", ()), path):
                    raise broken(
                        "rechecks", f"the change touches {path}, which judges the gate {gate}, with no recheck"
                    )
