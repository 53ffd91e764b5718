"""A plan across several repositories, and its split into an ordinary plan for each."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from sordino._verify.records import GroupDeliver, GroupNeed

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


class RepositoryPlan(NamedTuple):
    """One repository's part of the plan."""

    folder: Path
    plan: Plan
    document: Document  # Its task indexes are those of this part, and its line numbers those of the whole file.
    needs: list[GroupNeed]  # What its tasks need in other repositories.


def is_group(document: Document) -> bool:
    return isinstance(document.data, dict) and "repos" in document.data


def _share(group: Group, document: Document, repo: str, folder: Path) -> RepositoryPlan:
    repo_of = {task.id: task.repo for task in group.tasks}
    tasks: list[Task] = []
    needs: list[GroupNeed] = []
    new_index: dict[int | str, int] = {}
    for index, task in enumerate(group.tasks):
        if task.repo != repo:
            continue
        if any(repo_of[condition.task] != repo for condition in task.when):
            raise document.error(
                ("tasks", index, "when"),
                "artifacts stay with their repository. Name an artifact task of this repository.",
            )
        needs += [{"task": task.id, "repo": repo_of[need], "on": need} for need in task.needs if repo_of[need] != repo]
        fields = {name: getattr(task, name) for name in Task.model_fields}
        new_index[index] = len(tasks)
        tasks.append(Task.model_validate(fields | {"needs": [need for need in task.needs if repo_of[need] == repo]}))
    if not tasks:
        raise document.error(
            ("repos", repo), f"no task is in `{repo}`. Remove it, or list it under `mounts` to read it."
        )
    of_tasks = ((place, line) for place, line in document.lines.items() if place[:1] == ("tasks",) and place[1:])
    lines = {("tasks", new_index[place[1]], *place[2:]): line for place, line in of_tasks if place[1] in new_index}
    return RepositoryPlan(
        path_from(folder, group.repos[repo]), Plan(tasks=tasks), replace(document, lines=lines), needs
    )


def split(document: Document, folder: Path) -> tuple[dict[str, RepositoryPlan], GroupDeliver]:
    """Return each repository's part, in dependency order, and the delivery mode. Paths are relative to `folder`."""
    group = document.parse(Group)
    check_graph(group.tasks, document)
    for index, task in enumerate(group.tasks):
        if task.repo not in group.repos:
            message = f"`{task.repo}` is not under `repos`. {suggest(task.repo, list(group.repos))}"
            raise document.error(("tasks", index, "repo"), message)
    shares = {repo: _share(group, document, repo, folder) for repo in group.repos}
    graph = {repo: [need["repo"] for need in share.needs] for repo, share in shares.items()}
    try:
        return {repo: shares[repo] for repo in TopologicalSorter(graph).static_order()}, group.deliver
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"each repository runs once, and {' needs '.join(cycle)}. Move the later tasks to a second plan."
        raise document.error(("repos", cycle[0]), message) from None
