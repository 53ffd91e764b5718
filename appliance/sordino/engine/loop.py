"""The run loop: carries out the conductor's jobs in threads, and heeds whoever asks it to stop."""

import errno
import os
import shutil
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from queue import Empty, SimpleQueue

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import BASELINE
from sordino.errors import SordinoError

from . import stopping
from .approvals import decisions
from .context import Built, Run
from .jobs import attempt, candidate, landing, planning
from .journal_writer import JournalWriter

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LOOK_SECONDS = 0.2  # How often to look for people's decisions, and for a request to stop.
_FULL = 1 << 20


class RunLoop:
    def __init__(self, run: Run, records: list[Record]) -> None:
        self.run, self.conductor = run, JournalWriter(run.recorder, records, self._prepare)
        self._results: SimpleQueue[Future[Record] | None] = SimpleQueue()  # None only wakes the loop.
        self._signals = 0  # Only the handler writes this, or a signal could be lost.
        self._error: BaseException | None = None
        base = run.status.started["tree"]
        run.candidates[BASELINE] = Built(None, base, base)

    @property
    def _asked(self) -> int:
        """Once to drain, twice to stop at once."""
        return stopping.urgency(self.run.scratch) + self._signals

    def drive(self) -> None:
        """Returns when the run has ended, paused or was stopped, and no sandbox is left."""
        run, conductor = self.run, self.conductor
        # The scheduler bounds the jobs. The pool only has to keep out of its way.
        with self._stopping_on_signals(), ThreadPoolExecutor(1 << 16, "job") as pool:
            try:
                conductor.record_decisions()
                while not (conductor.ended or self._error or self._asked > 1):
                    for job in conductor.jobs():
                        pool.submit(self._checked, self._job(job)).add_done_callback(self._results.put)
                    self._step()
            except Exception as error:  # noqa: BLE001 - recorded and raised again by _stop
                self._error = error
            finally:
                run.stop.set()
                for built in list(run.candidates.values()):
                    built.cancel.set()
                pool.shutdown()
            if self._error or not conductor.ended:
                self._stop()
        if conductor.ended == "run.finished" and run.status.has_waited:
            run.checkout.let_go(run.recorder.run)
        if run.conduct.policy.get("require_sinks"):
            run.sinks.require()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def heed(number: int, _: object) -> None:
            self._signals += 1 if number == signal.SIGINT else 2
            self._results.put(None)

        heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, heed) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _step(self) -> None:
        run, conductor, events = self.run, self.conductor, self._collect(wait=True)
        self._error = self._error or next(iter(run.faults), None)
        if self._asked or self._error:
            conductor.drain(stopping.asker(run.scratch))
        for event in self._with_additions(events):
            conductor.take(event)
        for signed in decisions.arrivals(run.scratch) if conductor.journal.state.may_settle else ():
            if conductor.ended or not conductor.journal.state.may_settle:
                break
            try:
                record = decisions.as_record(run.conduct, run.status, signed)
            except ValueError:
                continue  # Its sender makes the same check when it sees the file gone, and reports the reason.
            conductor.take(record)
            run.recorder.sync()

    def _collect(self, wait: bool) -> list[Record]:
        """Everything that has happened, so that one sync serves it all."""
        events = []
        while wait or not self._results.empty():
            try:
                result, wait = self._results.get(timeout=_LOOK_SECONDS), False
            except Empty:
                break
            if result and (error := result.exception()):
                self._error = self._error or error
            elif result:
                events.append(result.result())
        return events

    def _with_additions(self, events: Iterable[Record]) -> Iterator[Record]:
        """The tasks of a plan come just before its landing, while all that need it still wait."""
        run = self.run
        for event in events:
            if event["type"] == "landed" and run.tasks[event["task"]].kind == "plan":
                for task, record in planning.additions(run, run.tasks[event["task"]], event["files"]):
                    yield from [] if task.id in run.status.tasks else [run.plan(task, record)]
            yield event

    def _prepare(self, command: Record) -> None:
        run, kind = self.run, command["type"]
        if kind == "attempt.started":
            attempt.add_brief(run, command)
        elif kind == "landing":
            command |= run.conduct.clearance(command["candidate"])
        elif kind == "candidate.proposed":
            run.candidates[command["candidate"]] = candidate.propose(run, command)
        elif kind in ("candidate.dropped", "attempt.failed", "approval.requested") and command["candidate"]:
            run.candidates[command["candidate"]].cancel.set()
            run.candidates[command["candidate"]].trees = {}

    def _job(self, command: Record) -> Callable[[], Record]:
        run, kind = self.run, command["type"]
        if kind == "attempt.started":
            return partial(attempt.attempt, run, command)
        if kind == "delivery.started":
            return partial(landing.deliver, run, command)
        work = {"candidate.proposed": candidate.build, "gate.started": candidate.gate, "landing": landing.land}[kind]
        return partial(work, run, run.candidates[command["candidate"]], command)

    def _checked(self, job: Callable[[], Record]) -> Record:
        """What fails on a full disk has not failed by any fault of its own."""
        event, run = job(), self.run
        if event.get("cause") == "disk":  # The attempt itself took the room.
            return event
        if event.get("cause") or event.get("result", "passed") != "passed":
            for folder in (run.scratch, run.checkout.common):
                if shutil.disk_usage(folder).free < _FULL:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
        return event

    def _stop(self) -> None:
        events, error = self._with_additions(self._collect(wait=False)), self._error
        try:
            detail = self.run.detail(str(error) if error else None)
            self.conductor.stop(events, "error" if error else "signal", detail, stopping.asker(self.run.scratch))
        except (SordinoError, OSError) as second:
            raise error or second from None
        if error:
            raise error
