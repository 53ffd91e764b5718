"""Puts each run of a set-up step on the record, and gives it the site's mirrors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock

from sordino.engine.environments.steps import RunJob
from sordino.sandbox.launcher import Outcome

from .gateway import RunGateway
from .outcomes import gate_result, process_fields
from .records import RunRecords


@dataclass
class SetupRecorder:
    records: RunRecords
    gateway: RunGateway
    count: int  # How many the run has had, before it was resumed too.
    _lock: Lock = field(default_factory=Lock)

    def __call__(self, position: int, key: str, tree: str, run: Callable[[RunJob], Outcome]) -> Outcome:
        recorder = self.records.recorder
        with self._lock:
            self.count += 1
            number = self.count
            recorder.submit({"type": "setup.started", "setup": number, "position": position, "key": key, "tree": tree})
        recorder.sync()
        # Even with no mirror, the gateway refuses a request at once and records it. A tool might otherwise wait long.
        connection = self.gateway.connect_setup({"setup": number})
        outcome = run(lambda launcher, job: self.gateway.run(launcher, job, connection))
        process = process_fields(outcome, self.records.content)
        recorder.submit({"type": "setup.finished", "setup": number, "result": gate_result(outcome), **process})
        recorder.sync()  # Its result is kept only once it is on the record.
        return outcome
