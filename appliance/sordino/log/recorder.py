"""One run's way into the log, for every thread of the run."""

import threading
from collections.abc import Callable

from sordino._verify.errors import Failure
from sordino._verify.records import FIELD_ORDER, Record
from sordino.errors import SordinoError

from .content import Content
from .writer import Log, now

Take = Callable[[Record], None]


class Recorder:
    def __init__(self, log: Log, run: str, check: Take, observe: Take, resumed: bool = False) -> None:
        self.log, self.run = log, run
        self.content = Content(log.home, run, resumed)
        self._check, self._observe = check, observe
        self._order = threading.Lock()
        log.contents.append(self.content)

    def submit(self, record: Record) -> None:
        """Nothing that breaks the policy is written. The observer sees records in order, before they are durable."""
        with self._order:
            record |= FIELD_ORDER[record["type"]] | {"run": self.run, "time": now()} | record
            try:
                self.log.submit(record, self._check)
            except Failure as failure:
                raise SordinoError(f"the run was stopped at {record['type']}, where {failure}.") from None
            self._observe(record)

    def sync(self) -> None:
        self.log.sync()

    def close(self) -> None:
        self.log.contents.remove(self.content)
        self.content.close()
