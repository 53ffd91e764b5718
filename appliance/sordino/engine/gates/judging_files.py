"""Works out which rechecks a candidate needs.

One is for its own changes to the files that judge it. Another is for those of the run's earlier tasks: otherwise one
task could delete a test, and the next could break what it tested.
"""

import os
from functools import partial

from sordino._verify.content.git_objects import SUBMODULE
from sordino._verify.globs import covers
from sordino._verify.records import Record
from sordino.config.plan import Task
from sordino.engine.context import Built, Run, TestChanges
from sordino.repo.git import GitError

from .judge_names import is_test
from .judges import Changed, Check, Judges, find_judges

MAX_READ = 1 << 20  # Of a script or a test.


class _Tree:
    def __init__(self, run: Run, name: str) -> None:
        self._store, self._name = run.store, name
        self._texts: dict[str, str | None] = {}
        self._has_tests: bool | None = None

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            try:
                data = self._store.read_within(f"{self._name}:{path}", MAX_READ)
            except GitError:  # It has no such file.
                data = None
            self._texts[path] = None if data is None else data.decode(errors="replace")
        return self._texts[path]

    def has_tests(self) -> bool:
        if self._has_tests is None:
            self._has_tests = any(is_test(os.fsdecode(path)) for path in self._store.paths(self._name))
        return self._has_tests


def _read(run: Run, entry: Record | None) -> bytes:
    if entry is None or entry["mode"] == SUBMODULE:
        return b""
    return run.store.read_within(entry["id"], MAX_READ) or b""


def _gates(run: Run, task: Task) -> dict[str, Check]:
    return {gate.name: Check(gate.run, gate.judged_by, task.changes_tests) for gate in run.gates.values()}


def _find(run: Run, checks: dict[str, Check], files: list[Record], base: str) -> dict[str, Judges]:
    tree = _Tree(run, base)
    return {name: find_judges(check, files, tree, partial(_read, run)) for name, check in checks.items()}


def _with_change(run: Run, earlier: TestChanges, task: Task, files: list[Record], own: list[Judges]) -> TestChanges:
    """Add one task's change to those of the tasks before it. `own` is what judges that change at the run's gates."""
    merged = {path: file for path, file in earlier.files.items() if not covers(task.changes_tests, path)}
    judging, weakening = {path for judges in own for path in judges.files}, set(earlier.weakening)
    for file in files:
        path = file["path"]
        if path in merged or any(path in judges.before for judges in own):
            merged[path] = merged.get(path, file) | {"new": file["new"]}
        if path in judging and not Changed(file, partial(_read, run)).only_adds_tests():
            weakening.add(path)
    merged = {path: file for path, file in merged.items() if file["old"] != file["new"]}
    return TestChanges(merged, frozenset(weakening & merged.keys()))


def _changes_in(run: Run, tree: str) -> TestChanges:
    """Return those of the candidate that is ahead in the merge train with this tree, or else of what has landed."""
    for ahead in list(run.candidates.values()):
        if ahead.tree == tree and not ahead.cancel.is_set():
            return ahead.test_changes
    return run.test_changes


def plan_rechecks(run: Run, task: Task, built: Built, tree: str) -> None:
    """Set `built.judges`, and note what the run will have changed in its tests if this tree lands."""
    if task.kind != "code" or not run.conduct.version.rechecks:
        return
    gates, earlier = _gates(run, task), _changes_in(run, built.onto)
    checks = {name: Check(command, (), task.changes_tests, task.owns or ()) for name, command in task.checks.items()}
    own = _find(run, checks | gates, built.files, built.onto)
    built.judges = {name: [judges] for name, judges in own.items() if judges.groups}
    so_far = _with_change(run, earlier, task, built.files, [own[name] for name in gates])
    built.test_changes, built.tree = so_far, tree
    if earlier.weakening:
        for name, judges in _find(run, gates, list(so_far.files.values()), run.status.started["tree"]).items():
            if not earlier.weakening.isdisjoint(judges.files):
                built.judges.setdefault(name, []).append(judges)


def note_acceptance(run: Run, built: Built, candidate: int) -> None:
    """Once a person has accepted the changed tests, later tasks are judged by those."""
    if built.judges and run.conduct.grounds(candidate, recheck_failed=True) is not None:
        built.test_changes = TestChanges()


def restore_test_changes(run: Run, records: list[Record]) -> None:
    """Work out again what the tasks that landed before a stop have changed in the tests."""
    so_far = TestChanges()
    for landed in records if run.conduct.version.rechecks else ():
        if landed["type"] != "landed" or not landed["parent"]:
            continue
        task, files = run.tasks[landed["task"]], landed["files"]
        if landed.get("changed_tests"):
            so_far = TestChanges()
        else:
            own = _find(run, _gates(run, task), files, landed["parent"])
            so_far = _with_change(run, so_far, task, files, list(own.values()))
    run.test_changes = so_far
