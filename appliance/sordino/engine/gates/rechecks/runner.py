"""Runs a gate again with the base's version of the files that judge a change, and finds which made a difference."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace

from sordino._verify.records import Recheck
from sordino._verify.text import decode_path
from sordino.engine.gates.interface import Change, Gate, Verdict
from sordino.repo.store import ABSENT, Entries
from sordino.repo.worktree import set_entries
from sordino.sandbox.guest.multiplexer import Cancelled

from .judging_files import JudgingFiles

# Finding the files that made the difference takes one run of the gate for each. Past these limits, all are named.
MAX_NARROWED, NARROWING_MS = 8, 120_000

RunGate = Callable[[Gate, Change], Verdict]


class _Recheck:
    """The recheck of one gate on one candidate, against one base. Each run of the gate is recorded."""

    def __init__(self, gate: Gate, change: Change, judging: JudgingFiles, run: RunGate) -> None:
        self._run = run
        self._gate = gate
        self._change = change
        self._judging = judging
        self._passed: dict[str, bool] = {}  # By tree.

    def needed_files(self, gate_ms: int) -> list[str]:
        """Return the changed files that the gate needs in order to pass. There are none if it passes anyway."""
        restored: list[str] = []
        for group in self._judging.groups:
            restored += group
            if not self._passes_without(restored):
                return self._narrow_down(restored, gate_ms)
        return []

    def _narrow_down(self, suspects: list[str], gate_ms: int) -> list[str]:
        """Return the suspects that make the gate pass, or all of them if that cannot be found out quickly."""
        if not 1 < len(suspects) <= MAX_NARROWED or gate_ms * (len(suspects) + 1) > NARROWING_MS:
            return suspects
        found = [path for path in suspects if not self._passes_without([path])]
        others = [path for path in suspects if path not in found]
        return found if found and others and self._passes_without(others) else suspects

    def _passes_without(self, changes: list[str]) -> bool:
        """Return whether the gate passes once these changes are undone.

        New tests may need the changed files, so they are left out first. But a tree with no test may not pass at all.
        """
        return self._passes_with_restored([*changes, *self._judging.new_tests]) or self._passes_with_restored(changes)

    def _passes_with_restored(self, paths: list[str]) -> bool:
        tree = self._tree_with_restored(paths)
        if tree not in self._passed:
            verdict = self._run(self._gate, replace(self._change, tree=tree, is_recheck=True))
            if verdict.result == "cancelled":
                raise Cancelled
            records = self._gate.tools.records
            records.recorder.submit(
                {
                    "type": "gate.rechecked",
                    "candidate": self._change.candidate,
                    "gate": self._gate.name,
                    "tree": tree,
                    "files": paths,
                    **verdict.store(records.content),
                }
            )
            self._passed[tree] = verdict.result == "passed"
        return self._passed[tree]

    def _tree_with_restored(self, paths: list[str]) -> str:
        """Return the candidate's tree, with the base's version of these paths."""
        tree, store = self._change.tree, self._change.store
        entries: Entries = {}
        for path in paths:
            before = self._judging.before[path]
            mode, blob = (before["mode"], before["id"]) if before else (ABSENT, "0" * len(tree))
            if text := self._judging.mixed.get(path):
                blob = store.git("hash-object", "-w", "--stdin", feed=text)
            entries[os.fsdecode(decode_path(path))] = (mode, blob)
        directory = self._gate.tools.sandboxes.directory
        with tempfile.TemporaryDirectory(dir=directory) as folder:
            git = store.git.using(directory, GIT_INDEX_FILE=f"{folder}/index")
            git("read-tree", tree)
            set_entries(git, entries)
            return git("write-tree")


def recheck(gate: Gate, change: Change, needed: list[JudgingFiles], gate_ms: int, run: RunGate) -> Recheck:
    """Recheck a gate that passed in `gate_ms`, and return the `recheck` of its `gate.finished`. Raises Cancelled."""
    for judging in needed:
        if decisive := _Recheck(gate, change, judging, run).needed_files(gate_ms):
            files = list(dict.fromkeys([*needed[0].files, *judging.files]))
            return {"files": files, "passed": False, "decisive": [] if decisive == files else decisive}
    return {"files": needed[0].files, "passed": True, "decisive": []}
