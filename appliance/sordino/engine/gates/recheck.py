"""Runs a gate again with the files that judge a change as the base had them, and finds which made a difference."""

import os
import tempfile
from collections.abc import Callable

from sordino._verify.records import Record
from sordino._verify.text import decode_path
from sordino.engine.context import Run
from sordino.repo.store import ABSENT, Entries
from sordino.repo.worktree import set_entries
from sordino.sandbox.guest.multiplexer import Cancelled
from sordino.sandbox.launcher import Outcome

from .judges import Judges
from .run import process_fields

# To tell which files made the difference takes a run of the gate for each. Past these bounds, all of them are named.
MAX_NARROWED, NARROWING_MS = 8, 120_000

RunGate = Callable[[str], tuple[str, Outcome]]  # Runs the gate on a tree, and returns its result and outcome.


class _Recheck:
    """Of one gate on one candidate, against one base. Each run of the gate goes on the record."""

    def __init__(self, run: Run, judges: Judges, started: Record, run_gate: RunGate) -> None:
        self._run, self._started, self._run_gate = run, started, run_gate
        self._judges = judges
        self._results: dict[str, bool] = {}  # By tree.

    def _tree_with(self, restored: list[str]) -> str:
        """Return the candidate's tree, with these paths as the base had them."""
        tree = self._started["tree"]
        entries: Entries = {}
        for path in restored:
            entry = self._judges.before[path] or {"mode": ABSENT, "id": "0" * len(tree)}
            if text := self._judges.mixed.get(path):
                entry = entry | {"id": self._run.store.git("hash-object", "-w", "--stdin", feed=text)}
            entries[os.fsdecode(decode_path(path))] = (entry["mode"], entry["id"])
        with tempfile.TemporaryDirectory(dir=self._run.scratch) as folder:
            git = self._run.store.git.using(self._run.scratch, GIT_INDEX_FILE=f"{folder}/index")
            git("read-tree", tree)
            set_entries(git, entries)
            return git("write-tree")

    def _try(self, restored: list[str]) -> bool:
        tree = self._tree_with(restored)
        if tree not in self._results:
            result, outcome = self._run_gate(tree)
            if result == "cancelled":
                raise Cancelled
            named = {"candidate": self._started["candidate"], "gate": self._started["gate"], "tree": tree}
            process = process_fields(outcome, self._run.recorder.content)
            self._run.recorder.submit(
                {"type": "gate.rechecked", **named, "files": restored, "result": result, **process}
            )
            self._results[tree] = result == "passed"
        return self._results[tree]

    def _passes_without(self, changes: list[str]) -> bool:
        """New tests may need the changed files, so they are left out. But a base with no test may not pass at all."""
        return self._try([*changes, *self._judges.new_tests]) or self._try(changes)

    def _decisive(self, suspects: list[str], gate_ms: int) -> list[str]:
        """Return those of the files that make the gate pass, where that can be told in a short time."""
        if not 1 < len(suspects) <= MAX_NARROWED or gate_ms * (len(suspects) + 1) > NARROWING_MS:
            return suspects
        found = [path for path in suspects if not self._passes_without([path])]
        others = [path for path in suspects if path not in found]
        return found if found and others and self._passes_without(others) else suspects

    def failure(self, gate_ms: int) -> list[str]:
        """Return the changed files that the gate does not pass without. There are none if it does."""
        restored: list[str] = []
        for group in self._judges.groups:
            restored += group
            if not self._passes_without(restored):
                return self._decisive(restored, gate_ms)
        return []


def recheck(run: Run, needed: list[Judges], started: Record, run_gate: RunGate, gate_ms: int) -> Record:
    """Return the `recheck` of the gate's `gate.finished`. Raises Cancelled."""
    for judges in needed:
        if decisive := _Recheck(run, judges, started, run_gate).failure(gate_ms):
            files = list(dict.fromkeys([*needed[0].files, *judges.files]))
            return {"files": files, "passed": False, "decisive": [] if decisive == files else decisive}
    return {"files": needed[0].files, "passed": True, "decisive": []}
