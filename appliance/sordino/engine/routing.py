"""Lets a role's router put its agents in order, from how they have done in this repository."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import NamedTuple

from sordino._verify.records import Record
from sordino._verify.rules.reviews import model_of
from sordino._verify.text import encode_path
from sordino.config.hooks import called, hookimpl, offered
from sordino.config.plan import Task
from sordino.config.yamlfile import suggest
from sordino.errors import SordinoError
from sordino.log.index import STARTS
from sordino.log.writer import Log

from .project import Project
from .scheduler.bandit import bandit

WINDOW = 50_000  # The log's latest records are all that is read, so a long log costs no more, and old models fade.
_NO_FAULT = {"stopped", "conflict", "worker_lost", "sandbox", "gate_unable", "review_unable", "budget", "card"}


class Past(NamedTuple):
    agent: tuple[str, str | None]  # With its model, since a name may be given to another.
    context: str | None
    won: bool
    tokens: int
    cost: int | None


@hookimpl
def sordino_routers() -> dict[str, Callable[[Record], list[str]]]:
    return {"bandit": bandit}


def context_of(task: Task) -> str:
    """Prompts of one size class are within a factor of four."""
    return f"{task.role or 'default'} {task.kind} {len(task.prompt).bit_length() // 2}"


def outcomes(records: Iterable[Record]) -> list[Past]:
    setups, plans, agents, found = {}, {}, {}, []
    spent: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        kind, key = record["type"], (record["run"], record.get("task", ""))
        if kind == "run.started":
            setups[record["run"]] = record
        elif kind == "task.planned":
            plans[key] = record.get("routing") or {}
        elif kind == "attempt.started":
            agents[key], spent[key] = (record["agent"], model_of(setups[key[0]], record["agent"])), []
        elif kind == "model.reply":
            spent[key].append(record)
        elif kind == "landed" or (kind == "attempt.failed" and record["cause"] not in _NO_FAULT):
            costs = [reply["cost"] for reply in spent[key]]
            tokens = sum(reply["tokens_in"] + reply["tokens_out"] for reply in spent[key])
            cost = None if None in costs else sum(costs)
            found.append(Past(agents[key], plans[key].get("context"), kind == "landed", tokens, cost))
    return found


def history(project: Project) -> list[Past]:
    with Log(project.home) as log:
        index, repo = log.view(), encode_path(bytes(project.folder))
        edge = max(0, index.size - WINDOW)
        starts = (json.loads(line) for _, line in index.lines_of({STARTS}, edge))
        runs = {started["run"] for started in starts if started.get("repo") == repo}
        return outcomes(
            json.loads(line) for _, line in index.lines_of(runs, edge) if b'"model.request"' not in line[:90]
        )


def arms(past: list[Past], agents: list[tuple[str, str | None]], context: str) -> Record:
    """Costs are in millionths, or in tokens if any of these agents has had no price."""
    mine = {agent: [each for each in past if each.agent == agent] for agent in agents}
    priced, found = all(each.cost is not None for tried in mine.values() for each in tried), []
    for (name, _), tried in mine.items():
        counts = Counter((each.context == context, each.won) for each in tried)
        alike = [each for each in tried if each.context == context] or tried
        total = sum((each.cost or 0) if priced else each.tokens for each in alike)
        tally = {"wins": counts[True, True], "losses": counts[True, False]}
        tally |= {"other_wins": counts[False, True], "other_losses": counts[False, False]}
        found.append({"agent": name, **tally, "cost": total // len(alike) if alike else None})
    return {"context": context, "unit": "cost" if priced else "tokens", "arms": found}


def route(project: Project, router: str, inputs: Record) -> Record:
    """The fields of `task.planned` that it decides."""
    if router not in (routers := offered("routers", __name__)):
        raise project.document.error(("roles",), f"no router `{router}` is offered. {suggest(router, list(routers))}")
    inputs = {"router": router, "seed": os.urandom(16).hex(), **inputs}
    order, allowed = called(router, routers[router], deepcopy(inputs)), [arm["agent"] for arm in inputs["arms"]]
    if not (isinstance(order, list) and order and all(name in allowed for name in order)):
        raise SordinoError(f"the router `{router}` must list some of {', '.join(allowed)}. Mend its plugin.")
    return {"agent": order[0], "escalation": order[1:20], "routing": inputs}
