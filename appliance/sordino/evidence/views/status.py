"""How a run stands, as `status --json` and `run --json` give it."""

from pathlib import Path
from typing import NotRequired, TypedDict

from sordino._verify.model import ApprovalResult, RunState, RunStatus, ShownTaskState, TaskStatus
from sordino._verify.records import (
    Authorship,
    Cause,
    Caveats,
    DeliveryState,
    Landed,
    Signer,
    Skill,
    UsageFields,
    WarningReason,
    authorship_of,
    caveats_of,
)
from sordino._verify.rules.follow_ups import expected_authorship
from sordino._verify.rules.lifecycle import GOAL
from sordino._verify.text import printable
from sordino._verify.usage import FromEarlierRuns
from sordino.evidence import task_notes
from sordino.evidence.causes import ReadText, describe_fault, fault_output
from sordino.evidence.rejections import add_outside_rejections
from sordino.evidence.task_graph import graph_digest
from sordino.log.credentials.records import masked_record
from sordino.log.writer import Log
from sordino.repo.artifact_store import artifacts_folder


class LandedExtras(Caveats, FromEarlierRuns, Authorship):
    """The fields that only some `landed` records have."""


class _Lineage(LandedExtras, total=False):
    commit: str | None
    artifact: str
    agent: str
    model: str | None
    prompt: str
    skills: list[Skill]
    approvals: list[Signer]
    files: dict[str, str | None]


class _NotLanded(TypedDict, total=False):
    # Of a task that was skipped.
    because: str
    # Of one that waits.
    needs_approval: bool
    decision: ApprovalResult
    # Of one whose last attempt failed. A rejection has a `reason` too.
    cause: Cause
    reason: str
    output: str


class _Notes(TypedDict, total=False):
    anomalies: list[str]
    cautions: list[str]
    ignored: task_notes.IgnoredFiles
    other_models: list[str]


class TaskJson(_Lineage, _NotLanded, _Notes, UsageFields):
    status: ShownTaskState
    attempts: int
    refused: int
    warnings: list[WarningReason]


class StatusJson(UsageFields):
    run: str
    status: RunState
    repo: str
    branch: str | None
    delivery: DeliveryState | None
    graph: str
    failing_on_base: list[str]
    tasks: dict[str, TaskJson]
    check: NotRequired[bool]
    planning: NotRequired[TaskJson]  # The task that turned a goal into the others, once it has.


def read_run(log: Log, run: str) -> RunStatus:
    """Return a run's model for display, with the rejections that other runs hold against its changes."""
    status = RunStatus()
    for record in log.view().records_of(run):
        # An approver's reason is the only free text of a record that these views show.
        status.feed(masked_record(record) if record["type"] == "approval.signed" else record)
    add_outside_rejections(log, status)
    return status


def artifact_folder(home: Path, run: str, task: str) -> Path:
    """Return where the files that an artifact task made are kept."""
    return artifacts_folder(home, run) / task


def landed_extras(landed: Landed) -> LandedExtras:
    """Return those of the occasional fields that this record has."""
    extras: LandedExtras = {}
    if "cached" in landed:
        extras["cached"] = landed["cached"]
    if "similar" in landed:
        extras["similar"] = landed["similar"]
    return {**extras, **caveats_of(landed), **authorship_of(landed)}


def status_json(run: RunStatus, home: Path, read: ReadText, live: bool = False) -> StatusJson:
    """Return the run and each of its tasks. `home` is the state folder."""
    tasks = {name: _task_json(run, task, run.task_state(task, live), home, read) for name, task in run.tasks.items()}
    shown: StatusJson = {
        "run": run.name,
        "status": run.state(live),
        "repo": run.started["repo"],
        "branch": run.branch if run.has_commits else None,
        "delivery": run.delivery_state,
        "graph": graph_digest(task.plan for task in run.tasks.values()),
        "failing_on_base": run.failing_on_base,
        "tokens_in": run.usage.tokens_in,
        "tokens_out": run.usage.tokens_out,
        "estimated": run.usage.estimated,
        "cost": run.usage.cost,
        "tasks": tasks,
    }
    if run.is_check:
        shown["check"] = True
    if GOAL in tasks and tasks[GOAL]["status"] == "landed":
        shown["planning"] = tasks.pop(GOAL)
    return shown


def _task_json(run: RunStatus, task: TaskStatus, state: ShownTaskState, home: Path, read: ReadText) -> TaskJson:
    return {
        "status": state,
        "attempts": len(task.attempts),
        **(_lineage(task.landed, home) if task.landed else _Lineage()),
        **_authors(run, task),
        **_not_landed(task, state, read),
        **_notes(task, read),
        **task.usage.fields(),
        "refused": task.refused,
        "warnings": task.warnings,
    }


def _authors(run: RunStatus, task: TaskStatus) -> Authorship:
    """Return who has had a part in a task's latest attempt, landed or not."""
    return expected_authorship(run.started, task.plan, task.attempt.started) if task.attempts else {}


def _not_landed(task: TaskStatus, state: ShownTaskState, read: ReadText) -> _NotLanded:
    if task.skipped_for:
        return {"because": task.skipped_for}
    if state == "waiting":
        waiting: _NotLanded = {"needs_approval": task.needs_decision}
        if task.decision:
            waiting["decision"] = task.decision
        if task.decision in ("rejected", "changes_requested"):
            waiting["reason"] = printable(task_notes.describe_activity(task))
        return waiting
    if fault := task.fault:
        output = "\n".join(fault_output(fault, read))
        return {"cause": fault.cause, "reason": describe_fault(fault, read), "output": output}
    return {}


def _lineage(landed: Landed, home: Path) -> _Lineage:
    extras = landed_extras(landed)
    lineage: _Lineage = {
        "commit": landed["commit"],
        "artifact": str(artifact_folder(home, landed["run"], landed["task"])),
        "agent": landed["agent"],
        "model": landed["model"],
        "prompt": landed["prompt"],
        "skills": landed["skills"],
        "approvals": landed["approvals"],
        **extras,
        "files": {file["path"]: file["sha256"] for file in landed["files"]},
    }
    if landed["parent"]:
        del lineage["artifact"]
    else:
        lineage["commit"] = None
    return lineage


def _notes(task: TaskStatus, read: ReadText) -> _Notes:
    notes: _Notes = {}
    if anomalies := task_notes.anomalies(task):
        notes["anomalies"] = anomalies
    if cautions := task_notes.cautions(task):
        notes["cautions"] = cautions
    if ignored := task_notes.ignored_files(task.last_finished, read):
        notes["ignored"] = ignored
    if other_models := task_notes.other_models(task):
        notes["other_models"] = other_models
    return notes
