"""What the readable members of a pack are drawn from."""

from dataclasses import dataclass

from sordino._verify.core.seals import in_range
from sordino._verify.records import Record


@dataclass(frozen=True)
class Facts:
    origin: str
    key: str  # The key that signs the pack.
    root: str  # The checkpoint's, in base64.
    seal: Record  # The pack's last record: its `seq`, `time`, `scope`, `withheld`, and `from` and `until` if a range.
    hidden: int  # How many records of other runs the stubs stand for.
    summary: Record  # `Summary.as_json()`.

    def changes(self) -> list[tuple[Record, Record]]:
        """Return the run and the task of each landed change, oldest first.

        A run can be in the packs of several periods. Each change counts only in the period in which it landed.
        """
        start, end = self.seal.get("from"), self.seal.get("until")
        found = [
            (run, task)
            for run in self.summary["runs"]
            for task in run["tasks"]
            if task["landed"] and in_range(task["landed"]["time"], start, end)
        ]
        return sorted(found, key=lambda change: change[1]["landed"]["seq"])
