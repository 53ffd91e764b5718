"""The state of a plan across repositories, in words and as JSON."""

from functools import cache, partial
from typing import Literal, TypedDict

from sordino._verify.core.lines import JsonObject
from sordino._verify.model import RunState
from sordino.evidence.group import GroupStatus
from sordino.evidence.rejections import add_outside_rejections
from sordino.evidence.views.status import status_json
from sordino.log.masking import stored_text
from sordino.log.writer import Log
from sordino.repo.run_directory import is_live

from . import narrate


class GroupJson(TypedDict):
    run: str
    status: RunState
    tasks: dict[str, JsonObject]  # Each as `status` gives it, with its `repo`.
    repos: dict[str, JsonObject]  # Each run as `status` gives it, without its tasks, and whether it was `delivered`.


def group_report(log: Log, run: str, details: bool = False) -> tuple[GroupJson, list[str]]:
    """Return the state of the plan that this run is part of. With `details`, the lines describe every task."""
    group = GroupStatus.of(log.view(), run)
    assert group
    live = {repo for repo, name in group.runs.items() if is_live(log, name)}
    state = group.state(bool(live))
    facts: GroupJson = {"run": group.name, "status": state, "tasks": {}, "repos": {}}
    task_lines = []
    lines = [f"the plan of run {group.name}, across {len(group.runs)} repositories: {state}"]
    for repo, member in group.members.items():
        add_outside_rejections(log, member)
        read = cache(partial(stored_text, log.home, member.name))
        shown: JsonObject = dict(status_json(member, log.home, read, repo in live))
        held = _held_state(group, repo)
        override = {"status": held} if held else {}
        facts["tasks"] |= {name: task | override | {"repo": repo} for name, task in shown.pop("tasks").items()}
        facts["repos"][repo] = shown | override | {"delivered": repo in group.delivered}
        lines.append(f"  {repo}: {_describe_member(group, repo, repo in live)}")
        if details:
            task_lines += [f"{repo}:", *(f"  {line}" for line in narrate.details(member, read, repo in live, held))]
    if state in ("stopped", "waiting"):
        lines.append(f"to continue, run: sordino resume {group.name}")
    return facts, [*task_lines, *lines]


def _held_state(group: GroupStatus, repo: str) -> Literal["skipped", "waiting"] | None:
    """Return the state of a run, and of its tasks, if it cannot begin because of another repository's run."""
    if group.skipped_for(repo):
        return "skipped"
    return "waiting" if group.awaited(repo) else None


def _describe_member(group: GroupStatus, repo: str, live: bool) -> str:
    if because := group.skipped_for(repo):
        return f"skipped, because {because} failed"
    if awaited := group.awaited(repo):
        return f"waits for {', '.join(awaited)}"
    member = group.members[repo]
    words = f"run {member.name} {member.state(live)}: {narrate.tally(member, live)}"
    if repo in group.delivered:
        return f"{words}; {member.started['branch'] or 'HEAD'} has the work"
    return f"{words}; the work is on the branch {member.branch}" if member.has_commits else words
