"""Keeps the scheduler and the log in step: each event, and then all that it decides, is recorded before anything acts.

It starts no thread and no process, so the simulation drives this very code.
"""

from collections.abc import Callable, Iterable

from sordino._verify.extensions.groups import HELD
from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.evidence.receipts import store_receipts
from sordino.log.recorder import Recorder

from . import interrupted
from .scheduler.journal import Divergence, Journal
from .scheduler.state import JOBS

_ENDINGS = ("run.finished", "run.paused", "run.stopped")


class JournalWriter:
    def __init__(self, recorder: Recorder, records: list[Record], prepare: Callable[[Record], None]) -> None:
        """`records` are the run's so far. `prepare` may add fields to a decision before it is written."""
        self._recorder, self._prepare = recorder, prepare
        self._landings = [record for record in records if record["type"] == "landed"]
        self._jobs: list[Record] = []
        self._asker: Record = {}  # Whoever last asked the run to stop.
        self.journal = Journal()
        self.ended: str | None = None
        try:
            for record in records:
                self.journal.feed(record)
        except Divergence:
            raise SordinoError(
                f"this version would have decided otherwise. See: sordino replay {recorder.run}"
            ) from None

    def take(self, event: Record) -> None:
        self._recorder.submit(event)
        self.journal.feed(event)
        self._landings += [event] if event["type"] == "landed" else []
        self.record_decisions()

    def record_decisions(self) -> None:
        while self.journal.owed:
            command = dict(self.journal.owed[0])
            if command["type"] in _ENDINGS:
                self._end(command)
            else:
                self._prepare(command)
                self._recorder.submit(command)
                self._jobs += [command] if command["type"] in JOBS else []
            self.journal.feed(command)

    def jobs(self) -> list[Record]:
        """What may now be done, since it is durable."""
        self._recorder.sync()
        jobs, self._jobs = self._jobs, []
        return jobs

    def _end(self, record: Record) -> None:
        recorder = self._recorder
        record |= self._asker if record["type"] == "run.stopped" else {}
        recorder.sync()
        with recorder.log.locked():  # The receipts prove the log as it is just before this record.
            if record["type"] == "run.finished":
                store_receipts(recorder.log, self._landings)
            recorder.submit(record)
            recorder.sync()
            recorder.log.checkpoint()
        self.ended = record["type"]

    def drain(self, asker: Record | None = None) -> None:
        self._asker = asker or {}
        if not (self.ended or self.journal.owed or self.journal.state.draining):
            self.take({"type": "run.stopping", **self._asker})

    def stop(self, events: Iterable[Record], cause: str, detail: str | None, asker: Record | None = None) -> None:
        """Records the results that were in, and carries out nothing more. A cancelled gate has no result."""
        self.drain(asker)
        for event in events if not self.journal.owed else ():  # No event may come between one and its decisions.
            if event.get("result") != "cancelled":
                self.take(event)
        if not self.ended or (self.ended == "run.stopped" and detail):
            self._end({"type": "run.stopped", "cause": cause, "detail": detail})

    def resume(self, records: list[Record], resumed: Record) -> None:
        """An agent that was cut off starts again at no cost in attempts. Every other job is done again as it stands."""
        self.record_decisions()
        if self.ended == "run.finished":
            return
        self.ended, content = None, self._recorder.content
        for reply in interrupted.replies(records, content):
            self._recorder.submit(reply)
        left, self._jobs = list(self.journal.under_way.values()), []
        held = records[-1].get("cause") == HELD  # Then these jobs have only just been decided on.
        self.take(resumed)
        for job in left:
            if not held and (answer := interrupted.answer(job, self.journal.state, content)):
                self.take(answer)
            else:
                self._jobs.append(job)
