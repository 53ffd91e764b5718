"""Checks a run's records against the scheduler. A run, a resume, a replay and the simulation all go through this."""

from collections import deque
from typing import assert_never

from sordino._verify.records import (
    RUN_TYPES,
    AttemptStarted,
    CandidateProposed,
    ChoiceRequested,
    DeliveryStarted,
    GateStarted,
    Landing,
    RunRecord,
)

from . import decide
from .commands import Command, Event
from .state import State

JobRecord = AttemptStarted | CandidateProposed | GateStarted | ChoiceRequested | Landing | DeliveryStarted


class Divergence(Exception):
    """A record is not what the scheduler would have written next. `decided` is None if it decided nothing."""

    def __init__(self, recorded: RunRecord, decided: Command | None) -> None:
        self.recorded = recorded
        self.decided = decided


class Journal:
    """Feeds events to the scheduler, and expects each of its commands as the next record."""

    def __init__(self) -> None:
        self._state: State | None = None
        self.unrecorded: deque[Command] = deque()  # Decided, and not yet recorded.
        self.open_jobs: dict[tuple[object, ...], JobRecord] = {}  # Recorded, and not yet answered.
        self.decisions = 0

    @property
    def state(self) -> State:
        assert self._state
        return self._state

    def feed(self, record: RunRecord) -> None:
        """Take in the run's next record. Raises Divergence."""
        match record["type"]:
            case (
                "attempt.started"
                | "candidate.proposed"
                | "gate.started"
                | "choice.requested"
                | "landing"
                | "delivery.started"
            ):
                self._match_command(record)
                self.open_jobs[_job_key(record)] = record
            case (
                "attempt.failed"
                | "candidate.dropped"
                | "approval.requested"
                | "approval.settled"
                | "task.failed"
                | "task.skipped"
                | "task.omitted"
                | "task.unchanged"
                | "run.paused"
                | "run.finished"
            ):
                self._match_command(record)
            case "run.stopped":
                if record["cause"] == "drained":
                    self._match_command(record)
            case (
                "agent.finished" | "candidate.built" | "gate.finished" | "choice.made" | "landed" | "delivery.finished"
            ):
                if self.unrecorded or self.open_jobs.pop(_job_key(record), None) is None:
                    raise self._divergence(record)
                self._decide(record)
            case (
                "run.started"
                | "task.planned"
                | "approval.signed"
                | "confirmation.given"
                | "run.stopping"
                | "run.resumed"
            ):
                if self.unrecorded:
                    raise self._divergence(record)
                self._decide(record)
            case (
                "model.request"
                | "model.reply"
                | "door.refused"
                | "door.warned"
                | "door.tripped"
                | "agent.restarted"
                | "mirror.reached"
                | "setup.started"
                | "setup.finished"
                | "policy.decided"
                | "gate.rechecked"
                | "review.request"
                | "review.reply"
                | "review.opinion"
            ):
                pass  # The scheduler does not see what happens inside a job.
            case _:
                if record["type"] in RUN_TYPES:  # An informational record of a newer release is ignored.
                    assert_never(record)

    def _match_command(self, record: RunRecord) -> None:
        if not self.unrecorded or not self.unrecorded[0].items() <= record.items():
            raise self._divergence(record)
        self.unrecorded.popleft()
        self.decisions += 1

    def _decide(self, event: Event) -> None:
        self._state, commands = decide(self._state, event)
        self.unrecorded += commands

    def _divergence(self, record: RunRecord) -> Divergence:
        return Divergence(record, self.unrecorded[0] if self.unrecorded else None)


def _job_key(record: RunRecord) -> tuple[object, ...]:
    """Return what a job's record and the record of its result have in common."""
    match record["type"]:
        case "attempt.started" | "agent.finished":
            return "attempt", record["task"], record["attempt"]
        case "candidate.proposed" | "candidate.built":
            return "candidate", record["candidate"]
        case "gate.started" | "gate.finished":
            return "gate", record["candidate"], record["gate"]
        case "choice.requested" | "choice.made":
            return "choice", record["task"], record["attempt"]
        case "landing" | "landed":
            return "landing", record["task"], record["attempt"]
        case _:
            return ("delivery",)
