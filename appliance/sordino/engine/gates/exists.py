"""The gate for a task's `done_when: [{exists: PATTERN}]`."""

from typing import Self

from sordino._verify.globs import covers
from sordino._verify.text import encode_path
from sordino.config.plan import Task

from .interface import Change, Gate, GateTools, Phase, Verdict


class ExistsGate(Gate):
    """Passes if each pattern matches a file in the tree."""

    phase = Phase.BEFORE_POLICY
    cause = "missing"

    @classmethod
    def select(cls, tools: GateTools, task: Task | None) -> list[Self]:
        if task is None:
            return []
        patterns = [signal.exists for signal in task.done_when if signal.exists]
        return [cls("exists", tools, patterns)] if patterns else []

    def check(self, change: Change) -> Verdict:
        paths = [encode_path(path) for path in change.store.paths(change.tree)]
        missing = [pattern for pattern in self.arguments if not any(covers([pattern], path) for path in paths)]
        return Verdict.from_findings(missing)
