"""A plan across several repositories, and its split into an ordinary plan for each."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from sordino._verify.records import Record

from .fields import Name, Text
from .plan import Plan, Task, check_graph
from .remotes import path_from
from .yamlfile import Document, Model, suggest


class PlacedTask(Task):
    repo: Name


class Group(Model):
    repos: Annotated[dict[Name, Text], Field(min_length=1, max_length=32)]
    deliver: Literal["together", "each"] = "together"
    tasks: Annotated[list[PlacedTask], Field(min_length=1)]


class Share(NamedTuple):
    """One repository's part of the plan."""

    folder: Path
    plan: Plan
    document: Document  # Its places are those of this part, and its lines those of the whole file.
    needs: list[Record]  # What its tasks need in other repositories.


def is_group(document: Document) -> bool:
    return isinstance(document.data, dict) and "repos" in document.data


def _share(group: Group, document: Document, repo: str, folder: Path) -> Share:
    homes, tasks, needs = {task.id: task.repo for task in group.tasks}, list[Task](), list[Record]()
    places: dict[int | str, int] = {}
    for at, task in enumerate(group.tasks):
        if task.repo != repo:
            continue
        if any(homes[condition.task] != repo for condition in task.when):
            raise document.error(("tasks", at, "when"), "artifacts stay with their repository. Name one of this one's.")
        needs += [{"task": task.id, "repo": homes[need], "on": need} for need in task.needs if homes[need] != repo]
        own = {name: getattr(task, name) for name in Task.model_fields}
        places[at] = len(tasks)
        tasks.append(Task.model_validate(own | {"needs": [need for need in task.needs if homes[need] == repo]}))
    if not tasks:
        raise document.error(
            ("repos", repo), f"no task is in `{repo}`. Remove it, or list it under `mounts` to read it."
        )
    of_tasks = ((place, line) for place, line in document.lines.items() if place[:1] == ("tasks",) and place[1:])
    lines = {("tasks", places[place[1]], *place[2:]): line for place, line in of_tasks if place[1] in places}
    return Share(path_from(folder, group.repos[repo]), Plan(tasks=tasks), replace(document, lines=lines), needs)


def split(document: Document, folder: Path) -> tuple[dict[str, Share], str]:
    """The parts, each after those that it needs, and how they are delivered. Paths are taken from `folder`."""
    group = document.parse(Group)
    check_graph(group.tasks, document)
    for at, task in enumerate(group.tasks):
        if task.repo not in group.repos:
            message = f"`{task.repo}` is not under `repos`. {suggest(task.repo, list(group.repos))}"
            raise document.error(("tasks", at, "repo"), message)
    shares = {repo: _share(group, document, repo, folder) for repo in group.repos}
    graph = {repo: [need["repo"] for need in share.needs] for repo, share in shares.items()}
    try:
        return {repo: shares[repo] for repo in TopologicalSorter(graph).static_order()}, group.deliver
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"each repository runs once, and {' needs '.join(cycle)}. Move the later tasks to a second plan."
        raise document.error(("repos", cycle[0]), message) from None
