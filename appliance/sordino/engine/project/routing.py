"""Lets a role's router put its agents in order, by how they have done in this repository."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import NamedTuple

from sordino._verify.model import RunStatus
from sordino._verify.records import ModelRequest, TaskPlannedBody
from sordino._verify.text import encode_path
from sordino.config.hooks import call_plugin, hookimpl, offered
from sordino.config.plan import Task
from sordino.config.yamlfile import suggest
from sordino.engine.scheduler.bandit import Arm, Arms, RouterInput, bandit
from sordino.errors import SordinoError
from sordino.log.writer import Log

from . import Project

WINDOW = 50_000  # Only this many of the latest records are read. So a long log costs no more, and old results expire.
MAX_AGENTS = 20
# An attempt that fails with one of these causes says nothing about its agent.
_NOT_THE_AGENT = {
    "stopped",
    "conflict",
    "worker_lost",
    "sandbox",
    "setup",
    "gate_unable",
    "review_unable",
    "budget",
    "card",
}

AgentAndModel = tuple[str, str | None]  # Both, since an agent's name may later be given to another model.


class PastAttempt(NamedTuple):
    """The result of one earlier attempt."""

    agent: AgentAndModel
    context: str | None
    won: bool
    tokens: int
    cost: int | None


@hookimpl
def sordino_routers() -> dict[str, Callable[[RouterInput], list[str]]]:
    """Offer the built-in router."""
    return {"bandit": bandit}


def context_of(task: Task) -> str:
    """Return the kind of a task: its role, its `kind`, and the size of its prompt to within a factor of four."""
    return f"{task.role or 'default'} {task.kind} {len(task.prompt).bit_length() // 2}"


def _results_of(run: RunStatus) -> Iterator[PastAttempt]:
    for task in run.tasks.values():
        context = task.plan.get("routing", {}).get("context")
        for attempt in task.attempts:
            # What a person corrected says nothing about how the agent does alone.
            was_helped = "steered" in task.plan or any("steered" in each for each in attempt.started.get("earlier", ()))
            if attempt.ended and attempt.cause not in _NOT_THE_AGENT and not was_helped:
                agent = (attempt.started["agent"], attempt.endpoint["model"] if attempt.endpoint else None)
                usage = attempt.agent_usage
                yield PastAttempt(agent, context, attempt.cause is None, usage.tokens_in + usage.tokens_out, usage.cost)


def history(project: Project) -> list[PastAttempt]:
    """Return the results of recent attempts in this repository."""
    repo = encode_path(bytes(project.folder))
    runs: defaultdict[str, RunStatus] = defaultdict(RunStatus)
    with Log(project.home) as log:
        index = log.view()
        since = max(0, index.size - WINDOW)
        names = {started["run"] for started in index.starts(since) if started.get("repo") == repo}
        for record in index.records_of_runs(names, since, without=ModelRequest):
            runs[record["run"]].feed(record)
    return [result for run in runs.values() for result in _results_of(run)]


def arms(results: list[PastAttempt], agents: list[AgentAndModel], context: str) -> Arms:
    """Sum up how these agents have done. Costs are in millionths, or in tokens if any attempt had no price."""
    by_agent = {agent: [each for each in results if each.agent == agent] for agent in agents}
    is_priced = all(each.cost is not None for attempts in by_agent.values() for each in attempts)
    found: list[Arm] = []
    for (name, _), attempts in by_agent.items():
        same_kind = [each for each in attempts if each.context == context]
        wins = Counter(each.won for each in same_kind)
        other_wins = Counter(each.won for each in attempts if each.context != context)
        costs = [(each.cost or 0) if is_priced else each.tokens for each in same_kind or attempts]
        found.append(
            {
                "agent": name,
                "wins": wins[True],
                "losses": wins[False],
                "other_wins": other_wins[True],
                "other_losses": other_wins[False],
                "cost": sum(costs) // len(costs) if costs else None,
            }
        )
    return {"context": context, "unit": "cost" if is_priced else "tokens", "arms": found}


def route(project: Project, router: str, choices: Arms, planned: TaskPlannedBody) -> None:
    """Ask a router to order the agents. Put its answer and its input in the task's record."""
    routers = offered("routers", __name__)
    if router not in routers:
        raise project.document.error(("roles",), f"no router `{router}` is offered. {suggest(router, list(routers))}")
    inputs: RouterInput = {"router": router, "seed": os.urandom(16).hex(), **choices}
    order = call_plugin(router, routers[router], deepcopy(inputs))
    allowed = [arm["agent"] for arm in choices["arms"]]
    if not (isinstance(order, list) and order and all(name in allowed for name in order)):
        raise SordinoError(f"the router `{router}` must list some of {', '.join(allowed)}. Fix its plugin.")
    planned["agent"] = order[0]
    planned["escalation"] = order[1:MAX_AGENTS]
    planned["routing"] = dict(inputs)
