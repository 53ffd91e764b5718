"""Writes one run's records and content, for every thread of the run."""

import threading
from collections.abc import Callable
from typing import cast

from sordino._verify.core.lines import JsonObject
from sordino._verify.errors import Failure
from sordino._verify.records import RunBody, RunRecord
from sordino.errors import SordinoError

from .content import Content
from .well_formed import field_order
from .writer import Log, now

Take = Callable[[RunRecord], None]


class Recorder:
    """`check` may refuse a record by raising Failure. `observe` sees each record in order, before it is durable."""

    def __init__(self, log: Log, run: str, check: Take, observe: Take, resumed: bool = False) -> None:
        self.log = log
        self.run = run
        self.content = Content(log.home, run, resumed)
        self._check = check
        self._observe = observe
        self._order = threading.Lock()
        log.contents.append(self.content)

    def submit(self, body: RunBody) -> RunRecord:
        """Queue a record and return it, unless it breaks the policy.

        The record is the same dict as `body`. It has `run` and `time` at once, and `seq` and `step` after `sync`.
        """
        with self._order:
            fields = cast(JsonObject, body)
            fields |= field_order(body["type"]) | {"run": self.run, "time": now()} | fields
            try:
                record = self.log.submit(body, self.run, self._check)
            except Failure as failure:
                raise SordinoError(f"the run was stopped at {body['type']}, where {failure}.") from None
            self._observe(record)
            return record

    def sync(self) -> None:
        """Make every submitted record durable."""
        self.log.sync()

    def close(self) -> None:
        self.log.contents.remove(self.content)
        self.content.close()
