"""Runs a gate again with the files that judge a change as the base had them, and finds which made a difference."""

import os
import tempfile
from collections.abc import Callable
from functools import cache

from .._verify.records import Record
from .._verify.text import decode_path
from ..gates.judges import Check, Judges, find_judges
from ..gates.run import process_fields
from ..plan.tasks import Task
from ..repo.git import GitError
from ..repo.store import ABSENT, feed
from ..sandbox.channel import Cancelled
from ..sandbox.launcher import Outcome
from .context import Built, Run

MAX_READ = 1 << 20  # Of a script or a new test.
# To tell which files made the difference takes a run of the gate for each. Past these bounds, all of them are named.
MAX_NARROWED, NARROWING_MS = 8, 120_000

RunGate = Callable[[str], tuple[str, Outcome]]  # Runs the gate on a tree, and returns its result and outcome.


def judges_by_gate(run: Run, task: Task, built: Built) -> dict[str, Judges]:
    """Return each gate that this change could influence, with the files through which it could."""
    if task.kind != "code" or not run.conduct.version.rechecks:
        return {}

    @cache
    def read_base(path: str) -> str | None:
        try:
            data = run.store.read_within(f"{built.onto}:{path}", MAX_READ)
        except GitError:  # The base has no such file.
            return None
        return None if data is None else data.decode(errors="replace")

    def read_blob(name: str) -> bytes:
        return run.store.read_within(name, MAX_READ) or b""

    declared = task.changes_tests
    checks = {name: Check(command, (), declared, task.owns or ()) for name, command in task.checks.items()}
    checks |= {gate.name: Check(gate.run, gate.judged_by, declared) for gate in run.gates.values()}
    found = {name: find_judges(check, built.files, read_base, read_blob) for name, check in checks.items()}
    return {name: judges for name, judges in found.items() if judges.groups}


class Recheck:
    """Of one gate on one candidate. Each run of the gate goes on the record."""

    def __init__(self, run: Run, built: Built, started: Record, run_gate: RunGate) -> None:
        self._run, self._started, self._run_gate = run, started, run_gate
        self._judges = built.judges[started["gate"]]
        self._before = {file["path"]: file["old"] for file in built.files}
        self._results: dict[str, bool] = {}  # By tree.

    def _tree_with(self, restored: list[str]) -> str:
        """Return the candidate's tree, with these paths as the base had them."""
        tree, lines = self._started["tree"], []
        for path in sorted(restored, key=lambda path: self._before[path] is not None):  # Removals first.
            entry = self._before[path] or {"mode": ABSENT, "id": "0" * len(tree)}
            lines.append(f"{entry['mode']} {entry['id']}\t{os.fsdecode(decode_path(path))}")
        with tempfile.TemporaryDirectory(dir=self._run.scratch) as folder:
            git = self._run.store.git.using(self._run.scratch, GIT_INDEX_FILE=f"{folder}/index")
            git("read-tree", tree)
            git("update-index", "-z", "--index-info", feed=feed(lines))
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

    def result(self, gate_ms: int) -> Record:
        """Return the `recheck` of the gate's `gate.finished`. Raises Cancelled."""
        files, restored = self._judges.files, list[str]()
        for group in self._judges.groups:
            restored += group
            if not self._passes_without(restored):
                decisive = self._decisive(restored, gate_ms)
                return {"files": files, "passed": False, "decisive": [] if decisive == files else decisive}
        return {"files": files, "passed": True, "decisive": []}
