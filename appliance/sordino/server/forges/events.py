"""Reads a forge's signed event: who asks, for what, and whether it is anything that starts a run."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from sordino.config.forges import Forge
from sordino.errors import Forbidden, SordinoError

from .api import Named, Numbered

M = TypeVar("M", bound=BaseModel)
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
_FRESH = timedelta(days=1)


class Ignored(Exception):
    """The event is none of Sordino's business. That is no fault."""


class Trigger(NamedTuple):
    account: str
    sender: int
    repo: str
    branch: str  # For a check, only the likeliest: it is the forge's own branches that decide.
    goal: str
    issue: int | None = None
    commit: str | None = None
    author: str | None = None  # The account of whoever wrote the issue, if the profile lists them.


class _Repository(Numbered):
    full_name: str
    default_branch: str


class _Event(BaseModel):
    sender: Numbered
    repository: _Repository
    action: str = ""


class _Issue(BaseModel):
    number: Annotated[int, Field(ge=1, lt=1 << 53)]
    title: str
    body: str | None
    state: str = "open"
    updated_at: AwareDatetime
    labels: list[Named] = []
    pull_request: object = None
    user: Numbered | None = None


class IssueEvent(_Event):
    issue: _Issue
    label: Named | None = None


class StatusEvent(_Event):
    sha: Commit
    state: str
    context: str
    description: str | None


class _WorkflowRun(BaseModel):
    name: str | None
    conclusion: str | None
    head_sha: Commit
    head_branch: str | None
    head_repository: Numbered | None


class WorkflowEvent(_Event):
    workflow_run: _WorkflowRun


def _parsed(model: type[M], body: bytes) -> M:
    try:
        return model.model_validate_json(body)
    except ValidationError as invalid:
        place = ".".join(map(str, invalid.errors()[0]["loc"])) or "its start"
        raise SordinoError(f"the event is malformed at {place}. Have the forge send application/json.") from None


def _trigger(forge: Forge, event: _Event, lead: str, quoted: str) -> Trigger:
    if (repo := event.repository.full_name.lower()) not in forge.repos:
        raise Forbidden("the site's profile does not list this repository. A fork starts no run.")
    if (account := forge.people.get(str(event.sender.id))) is None:
        raise Forbidden(f"the site's profile does not list the user {event.sender.id} under this forge's `people`.")
    lines = quoted.replace("\0", "").splitlines()
    goal = f"{lead} What follows is quoted from the forge.\n\n" + "".join(f"> {line}\n" for line in lines)
    return Trigger(account, event.sender.id, repo, event.repository.default_branch, goal)


def _labelled(forge: Forge, event: IssueEvent) -> Trigger:
    issue = event.issue
    action, labels = ("labeled", [event.label]) if forge.kind == "github" else ("label_updated", [*issue.labels])
    if event.action != action or Named(name=forge.label) not in labels or issue.state != "open":
        raise Ignored(f"no open issue was given the label {forge.label}")
    found = _trigger(forge, event, f"Resolve issue {issue.number}.", f"{issue.title}\n\n{issue.body or ''}")
    if issue.pull_request:
        raise Forbidden("this is a pull request, which may come from a fork. Label an issue.")
    if datetime.now(UTC) - issue.updated_at > _FRESH:
        raise Forbidden("the event is more than a day old. Label the issue again.")
    return found._replace(issue=issue.number, author=forge.people.get(str(issue.user.id)) if issue.user else None)


def _failed(forge: Forge, event: _Event, check: str | None, failed: bool, said: str | None) -> Trigger:
    if not failed or check not in forge.checks:
        raise Ignored("none of the profile's `checks` failed")
    return _trigger(forge, event, f"The check `{check}` fails on this commit. Find the cause, and mend it.", said or "")


def read_event(forge: Forge, kind: str, body: bytes) -> Trigger:
    if kind == "issues":
        return _labelled(forge, _parsed(IssueEvent, body))
    if kind == "status":
        status = _parsed(StatusEvent, body)
        found = _failed(forge, status, status.context, status.state == "failure", status.description)
        return found._replace(commit=status.sha)
    if kind != "workflow_run":
        raise Ignored("no event of this kind starts a run")
    run = (event := _parsed(WorkflowEvent, body)).workflow_run
    found = _failed(forge, event, run.name, (event.action, run.conclusion) == ("completed", "failure"), run.name)
    if run.head_repository != Numbered(id=event.repository.id):
        raise Forbidden("the commit is from a fork, which starts no run.")
    return found._replace(commit=run.head_sha, branch=run.head_branch or found.branch)
