"""Works out which rechecks a candidate needs.

One is for its own changes to the files that judge it. Another is for those of the run's earlier tasks: otherwise one
task could delete a test, and the next could break what it tested.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from sordino._verify.content.git_objects import SUBMODULE
from sordino._verify.globs import covers
from sordino._verify.records import ChangedPath, Landed, TreeEntry
from sordino.config.plan import Task
from sordino.engine.context.plan import RunPlan
from sordino.engine.gates.interface import Change, is_command
from sordino.repo.git import GitError
from sordino.repo.store import Store

from .file_names import is_test
from .judging_files import ChangedFile, GateCommand, JudgingFiles, find_judging_files

MAX_READ = 1 << 20  # Bytes of a script or a test.
_CACHED_TREES, _CACHED_BLOBS = 8, 32


@dataclass(frozen=True)
class TestChanges:
    """A run's changes to tests and other judging files that no task declared and no person accepted."""

    files: dict[str, ChangedPath] = field(default_factory=dict)  # By path. `old` is the entry in the run's base.
    weakening: frozenset[str] = frozenset()  # The paths whose change did more than add tests.


@dataclass
class RecheckPlan:
    """The rechecks that one candidate needs."""

    tree: str = ""  # The candidate's.
    # For each gate that needs a recheck: against the tree that it would land on, against the run's base, or both.
    by_gate: dict[str, list[JudgingFiles]] = field(default_factory=dict)
    test_changes: TestChanges = field(default_factory=TestChanges)  # The run's, if this candidate lands.


class TreeFiles:
    """A tree that changes are compared with. It reads each file once."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._texts: dict[str, str | None] = {}
        self._has_tests: bool | None = None

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            try:
                data = self._store.read_within(f"{self._name}:{path}", MAX_READ)
            except GitError:  # It has no such file. That is not kept, in case git failed for another reason.
                return None
            self._texts[path] = None if data is None else data.decode(errors="replace")
        return self._texts[path]

    def has_tests(self) -> bool:
        if self._has_tests is None:
            self._has_tests = any(is_test(os.fsdecode(path)) for path in self._store.paths(self._name))
        return self._has_tests


class RecheckPlanner:
    """Plans the rechecks of one run. Gates and candidates share what it has read, since git objects never change."""

    def __init__(self, plan: RunPlan, store: Store) -> None:
        self._plan = plan
        self._tree = lru_cache(_CACHED_TREES)(lambda name: TreeFiles(store, name))
        self._blob = lru_cache(_CACHED_BLOBS)(lambda name: store.read_within(name, MAX_READ) or b"")

    def plan(self, task: Task, change: Change, earlier: TestChanges, base_tree: str) -> RecheckPlan:
        """Return the rechecks for a task's change. `earlier` has the run's changes to tests in the tree under it."""
        gates = self._gate_commands(task)
        checks = {
            name: GateCommand(command, declared=task.changes_tests, owned=task.owns or ())
            for name, command in task.checks.items()
        }
        own = self._find(checks | gates, change.files, change.onto)
        by_gate = {name: [judging] for name, judging in own.items() if judging.groups}
        so_far = self._add_change(earlier, task, change.files, [own[name] for name in gates])
        if earlier.weakening:
            for name, judging in self._find(gates, list(so_far.files.values()), base_tree).items():
                if not earlier.weakening.isdisjoint(judging.files):
                    by_gate.setdefault(name, []).append(judging)
        return RecheckPlan(change.tree, by_gate, so_far)

    def landed_test_changes(self, landings: Iterable[Landed]) -> TestChanges:
        """Return what these landings have changed in the tests. A resumed run needs this."""
        so_far = TestChanges()
        for landed in landings:
            if landed["parent"] is None:
                continue
            if landed.get("changed_tests"):  # A person accepted the tests as they then were.
                so_far = TestChanges()
                continue
            task = self._plan.tasks[landed["task"]]
            own = self._find(self._gate_commands(task), landed["files"], landed["parent"])
            so_far = self._add_change(so_far, task, landed["files"], list(own.values()))
        return so_far

    def _read(self, entry: TreeEntry | None) -> bytes:
        if entry is None or entry["mode"] == SUBMODULE:
            return b""
        return self._blob(entry["id"])

    def _gate_commands(self, task: Task) -> dict[str, GateCommand]:
        gates = (gate for gate in self._plan.gates.values() if is_command(gate.run))
        return {
            gate.name: GateCommand(gate.run, gate.judged_by, task.changes_tests, None, gate.cwd, gate.paths)
            for gate in gates
        }

    def _find(
        self, commands: dict[str, GateCommand], files: Sequence[ChangedPath], base: str
    ) -> dict[str, JudgingFiles]:
        tree = self._tree(base)
        return {name: find_judging_files(command, files, tree, self._read) for name, command in commands.items()}

    def _add_change(
        self, earlier: TestChanges, task: Task, files: Sequence[ChangedPath], own: list[JudgingFiles]
    ) -> TestChanges:
        """Add one task's change to those of the tasks before it. `own` is what judges it at each of the run's gates."""
        merged = {path: file for path, file in earlier.files.items() if not covers(task.changes_tests, path)}
        judging_paths = {path for judging in own for path in judging.files}
        weakening = set(earlier.weakening)
        for file in files:
            path = file["path"]
            if path in merged or any(path in judging.before for judging in own):
                merged[path] = {"path": path, "old": merged.get(path, file)["old"], "new": file["new"]}
            if path in judging_paths and not ChangedFile(file, self._read).only_adds_tests():
                weakening.add(path)
        merged = {path: file for path, file in merged.items() if file["old"] != file["new"]}
        return TestChanges(merged, frozenset(weakening & merged.keys()))
