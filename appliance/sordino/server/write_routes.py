"""The routes that start or change something. The record of each names the caller, and how they were identified."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from starlette.responses import Response, StreamingResponse

from sordino._verify.policy.approvals import NAMESPACE, statement
from sordino.engine.approvals import pending
from sordino.engine.approvals.decisions import record_decision
from sordino.engine.approvals.request import checked_answer
from sordino.engine.stopping import ask_to_stop
from sordino.errors import NotFound, SordinoError
from sordino.evidence.pack.seal import Scope
from sordino.ops.export import export, span_of

from .authentication import Json
from .dependencies import Day, DecisionSender, Exporter, Name, Operator, RequestContext, Viewer
from .launch import Order, launch

routes = APIRouter(prefix="/api", tags=["act"])
Decision = Literal["approve", "reject", "override", "revise"]
Text = Annotated[str, AfterValidator(lambda text: text.encode().decode())]  # JSON can spell half a character.
Jobs = Annotated[int, Field(ge=1, le=1024, description="How many agents work at once.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Submission(Body):
    plan: Text | dict[str, Any] | None = Field(None, description="A plan, as an object or as the text of its file.")
    goal: Text | None = Field(None, description="Or else what you want done, for a model to plan.")
    repo: Text | None = Field(None, description="One of the server's repositories. The default is the first.")
    jobs: Jobs = 4
    keep: bool = Field(False, description="Leave the work on the run's own branch.")
    ticket: Text | None = Field(None, description="The ticket of each task that names none.")


class Retry(Body):
    task: Text | None = Field(None, description="The default is all that did not land.")
    ticket: Text | None = Field(None, description="The default is each task's earlier ticket.")
    jobs: Jobs = 4
    message: Text | None = Field(None, description="Your words for the agent, such as the answer to its question.")
    fresh: bool = Field(False, description="Start from none of the failed attempt's files.")
    agent: Text | None = Field(None, min_length=1, description="Another agent.")
    timeout: int | None = Field(None, ge=1, description="Another timeout, in seconds.")


class Stop(Body):
    now: bool = Field(False, description="Also stop running attempts at once.")


class Signed(Body):
    """What `sordino approve -o`, `reject -o` or `revise -o` writes."""

    run: Text
    task: Text
    decision: Decision
    change: Text
    signed: Text
    reason: Text | None = None
    signature: Text


class Wanted(Body):
    run: Text | None = Field(None, description="The default is the whole log.")
    start: Day | None = Field(None, description="Or else the runs begun on this day or later.")
    until: Day | None = None
    content: bool = Field(True, description="False withholds prompts, replies, code and output.")


def _launched(ctx: RequestContext, order: Order, folder: Path) -> Response:
    with ctx.acting():
        run = launch(order, folder)
    return Json({"run": run}, 202, {"location": f"/api/runs/{run}"})


@routes.post("/runs", status_code=202)
def submit_run(ctx: Operator, body: Submission) -> Response:
    """Start a run. The answer comes once it is in the log, and the run continues by itself."""
    plan = json.dumps(body.plan, indent=1) if isinstance(body.plan, dict) else body.plan
    order = Order("run", plan, body.goal, jobs=body.jobs, keep=body.keep, ticket=body.ticket)
    return _launched(ctx, order, ctx.site.repo(body.repo))


@routes.post("/runs/{run}/resume", status_code=202)
def resume_run(ctx: Operator, run: Name) -> Response:
    """Continue a run that waits for approval, was stopped or was killed."""
    return _launched(ctx, Order("resume", run=run), ctx.own_folder(run))


@routes.post("/runs/{run}/retry", status_code=202)
def retry_run(ctx: Operator, run: Name, body: Retry | None = None) -> Response:
    """Start a new run of what this one did not land. A model starts from the files that it left."""
    body = body or Retry.model_validate({})
    return _launched(ctx, Order("retry", run=run, **body.model_dump()), ctx.own_folder(run))


@routes.post("/runs/{run}/stop", status_code=202)
def stop_run(ctx: Operator, run: Name, body: Stop | None = None) -> Response:
    """Let a run finish what it has begun, and start nothing more. Asked twice, it stops at once."""
    with ctx.acting():
        return Json({"run": run, "now": ask_to_stop(ctx.log, run, bool(body and body.now))[1]}, 202)


@routes.get("/runs/{run}/tasks/{task}/review")
def review_change(ctx: Viewer, run: Name, task: Name) -> Response:
    """A change that waits for approval: its diff, gates and lineage."""
    return Json(pending.request_for(ctx.log, run, task).as_json())


@routes.get("/runs/{run}/tasks/{task}/request")
def carry_change(ctx: Viewer, run: Name, task: Name) -> Response:
    """The same as a file, for `sordino review FILE` and `sordino approve FILE` on the approver's own machine."""
    return Response(bytes(pending.request_for(ctx.log, run, task)), media_type="application/json")


@routes.get("/runs/{run}/tasks/{task}/statement")
def draft_decision(
    ctx: Viewer, run: Name, task: Name, decision: Decision = "approve", reason: str | None = None
) -> Response:
    """For an approver who has only OpenSSH: sign `statement`, and post `decision` with that as its `signature`."""
    request = pending.request_for(ctx.log, run, task)
    draft = request.draft(decision, pending.checked_reason(decision, reason))
    text = statement(request.origin, request.policy, draft).decode()
    return Json({"statement": text, "namespace": NAMESPACE, "decision": draft})


@routes.post("/runs/{run}/approvals")
def hand_in_decision(ctx: DecisionSender, run: Name, body: Signed) -> Response:
    """Record a signed decision. The server holds no approver's key, so no token can approve."""
    if body.run != run:
        raise SordinoError("that decision is for another run. Post it there.")
    ctx.log.signer.file.unlock()
    record = record_decision(ctx.log, checked_answer(body.model_dump()))
    shown = ("run", "task", "decision", "person", "key", "enough")
    return Json({name: value for name, value in record.items() if name in shown})


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 1 << 20), b"")


@routes.post("/packs", responses={200: {"content": {"application/zip": {}}}})
def export_pack(ctx: Exporter, body: Wanted) -> Response:
    """An evidence pack. Making one adds its seal to the log."""
    if body.run is not None and ctx.log.view().last_step(body.run) is None:
        raise NotFound("the log has no such run. See the list of runs.")
    span = span_of(body.run, body.start, body.until)
    with tempfile.TemporaryDirectory() as folder, ctx.acting():
        path = Path(folder, "pack.zip")
        _, failure = export(ctx.log, Scope(body.run, *span, not body.content), path)
        if failure:
            raise SordinoError(f"the pack does not verify: {failure}. Run: sordino audit verify")
        headers = {"content-length": str(path.stat().st_size)}
        headers["content-disposition"] = f'attachment; filename="sordino-{body.run or "log"}.zip"'
        return StreamingResponse(_chunks(path.open("rb")), media_type="application/zip", headers=headers)
