"""What the readable members of a pack are made from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sordino._verify.core.seals import in_range
from sordino._verify.records import Landed, Seal
from sordino._verify.report.exceptions import Noted
from sordino._verify.report.summary import RunSummary, SummaryJson, TaskSummary
from sordino.evidence.views.actions import TaskActions


class Change(NamedTuple):
    """A change that landed."""

    run: RunSummary
    task: TaskSummary
    landed: Landed


@dataclass(frozen=True)
class Facts:
    origin: str
    key: str  # The key that signs the pack.
    root: str  # The checkpoint's, in base64.
    seal: Seal  # The pack's last record.
    hidden: int  # How many records of other runs the stubs stand for.
    summary: SummaryJson
    exceptions: list[Noted]  # Those of the summary, with each cause apart from its text.
    actions: Callable[[str], list[TaskActions]] = lambda _: []  # Of a run's tasks, from the texts that the pack holds.

    def changes(self) -> list[Change]:
        """Return each landed change, oldest first.

        A run can be in the packs of several periods. Each change counts only in the period in which it landed.
        """
        start, end = self.seal.get("from"), self.seal.get("until")
        found = [
            Change(run, task, task["landed"])
            for run in self.summary["runs"]
            for task in run["tasks"]
            if task["landed"] and in_range(task["landed"]["time"], start, end)
        ]
        return sorted(found, key=lambda change: change.landed["seq"])
