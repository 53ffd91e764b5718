"""How a plan across repositories stands, in words and as JSON."""

from collections.abc import Iterator
from functools import cache, partial

from sordino._verify.records import Record
from sordino.engine.approvals.rejections import note_rejections
from sordino.evidence.group import GroupStatus, with_members
from sordino.log.screen import stored_text
from sordino.log.writer import Log
from sordino.repo.run_directory import is_live

from . import narrate
from .state import find_run


def find_run_of_task(log: Log, wanted: str | None, task: str) -> str:
    """Return the run that was named, or, in a plan across repositories, the one of its runs that has this task."""
    run, index = find_run(log, wanted), log.view()
    members = with_members(index, run)
    for member in (run, *members) if len(members) > 1 else ():
        if any(record["type"] == "task.planned" and record["task"] == task for record in index.records_of(member)):
            return member
    return run


def _standing(group: GroupStatus, repo: str, live: bool) -> str:
    member, run = group.members[repo], group.runs[repo]
    if because := group.skipped_for(repo):
        return f"skipped, because {because} failed"
    if awaited := group.awaited(repo):
        return f"waits for {', '.join(awaited)}"
    where = f"{member.started['branch'] or 'HEAD'} has the work" if repo in group.delivered else ""
    where = where or f"the work is on the branch sordino/{run}" * member.has_commits
    return "; ".join(filter(None, [f"run {run} {member.state(live)}: {narrate.tally(member)}", where]))


def _details(log: Log, group: GroupStatus) -> Iterator[str]:
    for repo, member in group.members.items():
        read = cache(partial(stored_text, log.home, group.runs[repo]))
        yield from (f"{repo}:", *(f"  {line}" for line in narrate.details(member, read)))


def report(log: Log, run: str, details: bool = False) -> tuple[Record, list[str]]:
    group = GroupStatus.of(log.view(), run)
    assert group
    live = {repo for repo, name in group.runs.items() if is_live(log, name)}
    state, repos, tasks, lines = group.state(bool(live)), {}, dict[str, Record](), []
    for repo, member in group.members.items():
        note_rejections(log, member)
        if repo not in live:
            member.halt()
        shown = member.as_json(partial(stored_text, log.home, group.runs[repo]), repo in live)
        if group.awaited(repo):
            shown["status"] = "skipped" if group.skipped_for(repo) else "waiting"
            for name, task in member.tasks.items():
                task.state = shown["tasks"][name]["status"] = shown["status"]
        tasks |= {name: task | {"repo": repo} for name, task in shown.pop("tasks").items()}
        repos[repo] = shown | {"delivered": repo in group.delivered}
        lines.append(f"  {repo}: {_standing(group, repo, repo in live)}")
    lines.insert(0, f"the plan of run {group.name}, across {len(repos)} repositories: {state}")
    lines += [f"to go on, run: sordino resume {group.name}"] * (state in ("stopped", "waiting"))
    facts = {"run": group.name, "status": state, "tasks": tasks, "repos": repos}
    return facts, [*(_details(log, group) if details else ()), *lines]
