"""Reads a forge's signed event, and decides whether it starts a run."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from sordino.config.forges import Forge
from sordino.errors import Forbidden, SordinoError

from .api import Named, Numbered

M = TypeVar("M", bound=BaseModel)
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
_MAX_AGE = timedelta(days=1)


class Ignored(Exception):
    """The event does not ask for a run. This is not an error."""


class Trigger(NamedTuple):
    """What an event asks for, and who sent it."""

    account: str
    sender: int
    repo: str
    branch: str  # For a failed check this is a guess. The forge's list of branches decides.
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


def _trigger(forge: Forge, event: _Event, instruction: str, quoted: str) -> Trigger:
    """Return the trigger, with the event's text quoted in its goal. Raises unless the profile lists its source."""
    repo = event.repository.full_name.lower()
    if repo not in forge.repos:
        raise Forbidden("the site's profile does not list this repository. A fork starts no run.")
    account = forge.people.get(str(event.sender.id))
    if account is None:
        raise Forbidden(f"the site's profile does not list the user {event.sender.id} under this forge's `people`.")
    lines = quoted.replace("\0", "").splitlines()
    goal = f"{instruction} What follows is quoted from the forge.\n\n" + "".join(f"> {line}\n" for line in lines)
    return Trigger(account, event.sender.id, repo, event.repository.default_branch, goal)


def _labelled_issue(forge: Forge, event: IssueEvent) -> Trigger:
    issue = event.issue
    if forge.kind == "github":
        action, labels = "labeled", [event.label]
    else:
        action, labels = "label_updated", [*issue.labels]
    if event.action != action or Named(name=forge.label) not in labels or issue.state != "open":
        raise Ignored(f"no open issue was given the label {forge.label}")
    found = _trigger(forge, event, f"Resolve issue {issue.number}.", f"{issue.title}\n\n{issue.body or ''}")
    if issue.pull_request:
        raise Forbidden("this is a pull request, which may come from a fork. Label an issue.")
    if datetime.now(UTC) - issue.updated_at > _MAX_AGE:
        raise Forbidden("the event is more than a day old. Label the issue again.")
    return found._replace(issue=issue.number, author=forge.people.get(str(issue.user.id)) if issue.user else None)


def _failed_check(forge: Forge, event: _Event, check: str | None, failed: bool, description: str | None) -> Trigger:
    if not failed or check not in forge.checks:
        raise Ignored("none of the profile's `checks` failed")
    return _trigger(
        forge, event, f"The check `{check}` fails on this commit. Find the cause, and mend it.", description or ""
    )


def read_event(forge: Forge, kind: str, body: bytes) -> Trigger:
    """Return what an event asks for. Raises Ignored if it asks for nothing, and Forbidden if it is not allowed."""
    if kind == "issues":
        return _labelled_issue(forge, _parsed(IssueEvent, body))
    if kind == "status":
        status = _parsed(StatusEvent, body)
        found = _failed_check(forge, status, status.context, status.state == "failure", status.description)
        return found._replace(commit=status.sha)
    if kind != "workflow_run":
        raise Ignored("no event of this kind starts a run")
    event = _parsed(WorkflowEvent, body)
    run = event.workflow_run
    found = _failed_check(forge, event, run.name, (event.action, run.conclusion) == ("completed", "failure"), run.name)
    if run.head_repository != Numbered(id=event.repository.id):
        raise Forbidden("the commit is from a fork, which starts no run.")
    return found._replace(commit=run.head_sha, branch=run.head_branch or found.branch)
