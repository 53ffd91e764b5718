"""What a gate's record says of its environment must fit the run's set-up steps. This is a rule from version 2 on.

A gate that passed in an environment which was not built from the change's manifests is *stale*, and a person has to
look at that change. The runner says which files those are.
"""

from typing import Final

from .. import globs
from .. import records as r
from ..errors import broken
from .lifecycle import BASELINE

# A gate of a kind that runs no command has this as the first word of its `run`.
BUILT_IN: Final = "sordino-gate"


class GateEnvironments:
    """Checks the environments that the gates of one run name."""

    def __init__(self, started: r.RunStartedBody) -> None:
        self._steps = started.get("setup", [])
        self._without_command = {review["name"] for review in started["reviews"]}
        self._without_command |= {gate["name"] for gate in started["gates"] if gate["run"].startswith(f"{BUILT_IN} ")}
        self._started: dict[int, str] = {}  # The key of each set-up.
        self._built: set[str] = set()
        self._failed: set[str] = set()  # Since the run last started or resumed.
        self._tip = started["tree"]
        # That of each candidate for the code, and of each task's latest attempt.
        self._trees: dict[int | str, str] = {BASELINE: self._tip}
        self._keys: dict[str, set[str | None]] = {}  # Those that were recorded for each tree.
        self._used: dict[int, list[r.Environment]] = {}  # By candidate.
        self._stale: dict[int, dict[str, list[str]]] = {}  # By candidate and gate.

    def setup_started(self, record: r.SetupStarted) -> None:
        self._started[record["setup"]] = record["key"]
        self._keys.setdefault(record["tree"], set()).add(record["key"])

    def setup_finished(self, record: r.SetupFinished) -> None:
        if record["result"] == "passed":
            self._built.add(self._started[record["setup"]])
        elif record["result"] != "cancelled":
            self._failed.add(self._started[record["setup"]])

    def begin_again(self) -> None:
        """Forget the steps that failed. Another run may have built them while this one was stopped."""
        self._failed.clear()

    def note_tree(self, holder: int | str, tree: str) -> None:
        """Note the tree that a candidate's gates, or a task's attempt, are given."""
        if self._steps:
            self._trees[holder] = tree

    def note_environment(self, holder: int | str, environment: r.Environment) -> None:
        """Note the keys that were recorded for the tree of a candidate, or of a task's attempt."""
        if holder in self._trees:
            self._keys.setdefault(self._trees[holder], set()).update(environment["steps"])

    def check_pass(self, record: r.GateFinished | r.GateRechecked) -> None:
        """Check that a gate which passed had the result of every set-up step."""
        if record["result"] != "passed" or record["gate"] in self._without_command:
            return
        keys = record["environment"]["steps"] if "environment" in record else []
        if len(keys) != len(self._steps) or record.get("setup_failed"):
            raise broken("environment", f"the gate {record['gate']} passed without the run's set-up steps")
        if any(key in self._failed and key not in self._built for key in keys):
            raise broken("environment", f"the gate {record['gate']} passed in an environment whose set-up failed")

    def finished(self, record: r.GateFinished) -> None:
        """Check a gate's result, and keep what the landing of its candidate will be compared with."""
        self.check_pass(record)
        if stale := record.get("stale"):
            self._stale.setdefault(record["candidate"], {})[record["gate"]] = stale
        # The check of a commit's message runs on the run's first tree, so its keys are not the candidate's.
        if self._steps and "environment" in record and record["gate"] not in self._without_command:
            self.note_environment(record["candidate"], record["environment"])
            self._used.setdefault(record["candidate"], []).append(record["environment"])

    def stale_files(self, candidate: int) -> list[str]:
        """Return the manifests and lock files that the environment of any of a candidate's gates was not built from."""
        return list(dict.fromkeys(path for paths in self._stale.get(candidate, {}).values() for path in paths))

    def check_landing(self, landed: r.Landed, candidate: int) -> None:
        """Check that a change to a step's inputs was not gated with that step's result for the tree under it."""
        if landed["parent"] is None:
            return
        earlier = self._keys.get(self._tip, set()) - {None}
        self._tip = landed["tree"]
        environments = self._used.pop(candidate, [])
        for position, step in enumerate(self._steps):
            if not any(key in earlier for each in environments for key in each["steps"][position : position + 1]):
                continue
            for file in landed["files"]:
                if globs.covers(step["inputs"], file["path"]):
                    reason = f"the change touches {file['path']}, and was gated in the environment from before it"
                    raise broken("environment", reason)
