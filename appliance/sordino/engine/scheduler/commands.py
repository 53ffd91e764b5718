"""What goes into the scheduler, and what comes out. Both are records, so the log shows all that it saw and decided."""

from typing import Literal, TypedDict

from sordino._verify.records import (
    AgentFinishedBody,
    ApprovalRequestedBody,
    ApprovalSettledBody,
    ApprovalSignedBody,
    AttemptFailedBody,
    CandidateBuiltBody,
    CandidateDroppedBody,
    CandidateProposedBody,
    ChoiceMadeBody,
    ChoiceRequestedBody,
    ConfirmationGivenBody,
    DeliveryFinishedBody,
    DeliveryStartedBody,
    GateFinishedBody,
    GateStartedBody,
    LandedBody,
    OfAttempt,
    RunFinishedBody,
    RunPausedBody,
    RunResumedBody,
    RunStartedBody,
    RunStoppingBody,
    TaskFailedBody,
    TaskOmittedBody,
    TaskPlannedBody,
    TaskSkippedBody,
    TaskUnchangedBody,
)


class StartAttempt(OfAttempt):
    """The scheduler's part of `attempt.started`. The loop adds the agent's card and its brief."""

    type: Literal["attempt.started"]
    agent: str
    base: str
    tree: str


class Land(OfAttempt):
    """The scheduler's part of `landing`. The loop adds the approvals."""

    type: Literal["landing"]
    candidate: int
    parent: str | None
    tree: str
    gates: list[str]


class StopDrained(TypedDict):
    """The one `run.stopped` that the scheduler decides on: the run was asked to stop, and its last job has ended."""

    type: Literal["run.stopped"]
    cause: Literal["drained"]


# The commands that move a task's attempt to its next state.
AttemptCommand = (
    StartAttempt
    | CandidateProposedBody
    | ApprovalRequestedBody
    | ApprovalSettledBody
    | ChoiceRequestedBody
    | AttemptFailedBody
    | TaskUnchangedBody
    | Land
)
Command = (
    AttemptCommand
    | CandidateDroppedBody
    | GateStartedBody
    | TaskFailedBody
    | TaskSkippedBody
    | TaskOmittedBody
    | DeliveryStartedBody
    | RunPausedBody
    | RunFinishedBody
    | StopDrained
)

# Each job is answered by exactly one of these.
JobResult = (
    AgentFinishedBody | CandidateBuiltBody | GateFinishedBody | ChoiceMadeBody | LandedBody | DeliveryFinishedBody
)
Event = (
    JobResult
    | RunStartedBody
    | TaskPlannedBody
    | ApprovalSignedBody
    | ConfirmationGivenBody
    | RunStoppingBody
    | RunResumedBody
)
