"""Gives a plan's tasks their agents. A model's plan comes through here just as a person's does."""

from collections.abc import Collection
from functools import cache, partial
from typing import NamedTuple

from sordino._verify.policy.decisions import may_use
from sordino._verify.records import Record
from sordino._verify.rules.reviews import model_of, reviewer_for
from sordino.agents.brief import MAX_FAILURE, Setting, brief
from sordino.agents.invocation import invocation
from sordino.agents.roles import PLANNER, REVIEWER
from sordino.config.plan import Plan, Task
from sordino.config.yamlfile import Document, Place, suggest
from sordino.home import user_name

from . import routing, unerasable
from .project import Project


class Part(NamedTuple):
    task: Task
    record: Record  # Its `task.planned`, but for the prompt.


def ladder_of(planned: Record) -> list[str]:
    return [planned["agent"], *planned["escalation"]]


def _lineup(project: Project, names: Collection[str]) -> Record:
    """As much of a `run.started` as it takes to ask who may review whom."""
    reviews = project.crew.reviews()
    agents = map(project.agent, [*names, *(name for review in reviews for name in review["agents"])])
    return {
        "reviews": reviews,
        "agents": {agent.name: {"adapter": agent.adapter, "endpoint": agent.endpoint} for agent in agents},
        "endpoints": {name: {"model": to.model, "url": to.url} for name, to in project.config.endpoints.items()},
    }


def _may_use(policy: Record, lineup: Record, name: str) -> bool:
    agent = lineup["agents"][name]
    return may_use(policy, user_name(), name, agent, lineup["endpoints"].get(agent["endpoint"]))


def _check_agent(project: Project, task: Task, name: str, document: Document, place: Place) -> None:
    agent = project.agent(name)
    if agent.adapter == REVIEWER or (agent.adapter == PLANNER and task.kind == "code"):
        raise document.error((*place, "agent"), f"the agent `{name}` changes no code. Choose another.")
    told = brief(task, project.config.gates, "x" * MAX_FAILURE, Setting())
    if not invocation(agent, task, told, "", "").fits:
        remedy = f"Give the agent `{name}` {{prompt_file}} or {{brief_file}} instead."
        raise document.error((*place, "prompt"), f"Linux allows 128 KiB in one argument. {remedy}")
    for review in project.config.reviews if task.kind == "code" else ():
        if reviewer_for(lineup := _lineup(project, [name]), review.name, name) is None:
            clash = f"the agent `{name}` uses {model_of(lineup, name)}, and no model reviews its own work"
            raise document.error(place, f"{clash}. Add an endpoint with another model to the review `{review.name}`.")


def _check_approval(task: Task, policy: Record, document: Document, place: Place) -> None:
    known = sorted({role for person in policy.get("people", {}).values() for role in person.get("roles", ())})
    if task.approval and task.approval.role and task.approval.role not in known:
        remedy = suggest(task.approval.role, known) if known else "Give it to someone under the policy's `people`."
        raise document.error((*place, "approval"), f"nobody has the role `{task.approval.role}`. {remedy}")


def cast(
    project: Project, policy: Record, plan: Plan, document: Document, among: list[str] | None = None
) -> list[Part]:
    """A run that is under way has its agents fixed, so what it adds must choose from `among` those."""
    parts, past = [], cache(partial(routing.history, project))

    @cache
    def inputs(names: tuple[str, ...], context: str) -> Record:
        lineup = _lineup(project, names)
        allowed = [name for name in names if _may_use(policy, lineup, name) and (among is None or name in among)]
        return routing.arms(past(), [(name, model_of(lineup, name)) for name in allowed or names], context)

    for at, task in enumerate(plan.tasks):
        place = ("tasks", at)
        if among is not None and task.agent and task.agent not in among:
            raise document.error((*place, "agent"), f"this run has no agent `{task.agent}`. Leave `agent` out.")
        if among is not None and task.changes_tests:
            raise document.error(
                (*place, "changes_tests"), "only a person can declare that. Leave `changes_tests` out."
            )
        parts.append(Part(task, project.crew.assign(task, document, place)))
        if task.changes_tests:
            parts[-1].record["changes_tests"] = task.changes_tests
        if task.agent is None and task.kind != "plan" and (router := project.crew.router(task.role)):
            given = inputs(tuple(ladder_of(parts[-1].record)), routing.context_of(task))
            parts[-1].record.update(routing.route(project, router, given))
        for name in ladder_of(parts[-1].record):
            if among is not None and name not in among:
                raise document.error((*place, "role"), f"the policy forbids the agent `{name}`. Choose another role.")
            _check_agent(project, task, name, document, place)
        _check_approval(task, policy, document, place)
        unerasable.check_task(project, parts[-1].record, document, place)
    return parts


def agents_for(project: Project, policy: Record, parts: list[Part]) -> list[str]:
    """All that the run may come to use. For a plan that is yet to be made, that is all that the user may."""
    crew = project.crew
    names = [name for part in parts for name in ladder_of(part.record)]
    if any(project.agent(name).adapter == PLANNER for name in names) or any(p.task.kind == "plan" for p in parts):
        possible = [*project.config.agents, *(name for role in project.config.roles for name in crew.ladder(role))]
        lineup = _lineup(project, possible)
        names += [name for name in possible if _may_use(policy, lineup, name)]
        names += [] if crew.router(None) else crew.ladder(None)
    return list(dict.fromkeys([*names, *(name for review in crew.reviews() for name in review["agents"])]))
