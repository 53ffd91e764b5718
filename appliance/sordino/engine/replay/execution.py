"""Runs a recorded run's agents, or its gates, in sandboxes again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from sordino._verify.content.git_objects import TooManyChanges, changes
from sordino._verify.policy.cards import card_digest
from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import EMPTY_TREE
from sordino._verify.rules.reviews import model_of
from sordino.agents import translation
from sordino.engine import recorded, sibling_repositories
from sordino.engine.assembly import Ask
from sordino.engine.gates.run import gate_result
from sordino.engine.jobs.workspace import agent_job, bench, gating
from sordino.engine.protocols import Wire
from sordino.engine.stage import Stage
from sordino.engine.staging import set_stage, view_for
from sordino.errors import SordinoError
from sordino.evidence.status import TAIL_BYTES
from sordino.gateway.token import Token
from sordino.log.content import text_reader
from sordino.log.screen import screen_of
from sordino.log.writer import Log
from sordino.repo.git import GitError
from sordino.repo.run_directory import new_run_name, scratch_folder
from sordino.sandbox.probe import require_isolation

from .calls import calls_of
from .playback import Playback

_BY_ITSELF = (None, "agent_exit", "no_change", "model_failed")  # Other attempts were cut short, at no set point.


def _stage(stack: ExitStack, log: Log, records: list[Record], with_agents: bool, ask: Ask) -> Stage:
    started, text = records[0], recorded.texts(log.home, records)
    project, plans = recorded.project_of(records, text), [r for r in records if r["type"] == "task.planned"]
    project.require_trust(log, ask)
    tasks = [recorded.task_of(plan, text) for plan in plans]
    used = {record["agent"] for record in records if record["type"] == "attempt.started"}
    wires = {name: Wire(agent.get("translation")) for name, agent in started["agents"].items()}
    agents = [project.agent(name) for name in wires if with_agents and name in used]
    view = view_for(project, agents, tasks, [plan["task"] for plan in plans if plan["from_model"]])
    if any(wires[agent.name].translation for agent in agents):
        if translation.library() is None:
            raise SordinoError(f"the run's agents were translated. {translation.REMEDY}")
        view.mount(translation.library_folder())
    scratch = stack.enter_context(scratch_folder(log, new_run_name()))
    stage = set_stage(stack, project, view, scratch, started["run"], tasks, wires)
    sibling_repositories.lay_out(stage, log, started["run"])
    require_isolation(stage.launcher, scratch)
    return stage


def _first_file(stage: Stage, task: str, recorded_tree: str, tree: str) -> str:
    store = stage.store_of(stage.tasks[task])
    if not store.has(recorded_tree):
        return "unknown, since git gc has removed the recorded files"
    try:
        return str(changes(recorded_tree, tree, store.read)[0]["path"])
    except TooManyChanges:
        return "too many to list"


def _attempt(stage: Stage, log: Log, records: list[Record], read: Callable[[str], bytes]) -> Record:
    started, finished = records[0], records[-1]
    task, agent = stage.tasks[started["task"]], stage.agents[started["agent"]]
    found = {"task": task.id, "attempt": started["attempt"], "step": finished["step"], "agent": agent.name}
    if finished["cause"] not in _BY_ITSELF or any(record["type"] == "agent.restarted" for record in records):
        return found | {"result": "skipped", "reason": f"it was cut short: {finished['cause'] or 'growth'}"}
    mask = screen_of(log.home, started["run"]).mask
    playback = Playback(calls_of(records, read), model_of(stage.status.started, agent.name))
    playback.mask = mask
    with bench(stage, task, started["tree"] if task.kind == "code" else EMPTY_TREE, started["base"]) as place:
        job = agent_job(stage, place, task, agent, read(started["brief"]).decode(), Token({}, task.timeout).text)
        outcome = stage.launcher.run(replace(job, door=playback.knock, halt=playback.spent))
        try:
            tree = place.work.snapshot()
        except GitError:
            tree = None
    unasked = (
        {"call": c.asked["call"], "recorded": mask(c.request.normal)[-160:], "replayed": None} for c in playback.left
    )
    found |= {
        "recorded": finished["tree"],
        "replayed": tree,
        "request": next(iter([*playback.differences, *unasked]), None),
    }
    found["same_agent"] = card_digest(stage.project.card(agent, log.signer)) == started["card"]
    if tree == finished["tree"]:
        return found | {"result": "same"}
    file = _first_file(stage, task.id, finished["tree"], tree) if tree else "its files could not be read"
    return found | {
        "result": "differs",
        "file": file,
        "output": mask(bytes(outcome.output).decode(errors="replace"))[-TAIL_BYTES:],
    }


def _gates(stage: Stage, landed: Record, mask: Callable[[str], str]) -> Iterator[Record]:
    task = stage.tasks[landed["task"]]
    for name in landed["gates"]:
        found = {"task": task.id, "step": landed["step"], "gate": name}
        if name not in task.checks and name not in stage.gates:
            yield found | {"result": "skipped", "reason": "it is a model's opinion"}
            continue
        with gating(stage, task, name, landed["tree"], threading.Event()) as (place, job):
            outcome = place.launcher.run(job)
        if (result := gate_result(outcome)) == "passed":
            yield found | {"result": "same"}
        else:
            output = mask(bytes(outcome.output).decode(errors="replace"))[-TAIL_BYTES:]
            yield found | {"result": "differs", "recorded": "passed", "replayed": result, "output": output}


def rerun(log: Log, records: list[Record], agents: bool, gates: bool, ask: Ask) -> Iterator[Record]:
    """A finding for each attempt, or for each gate of each landing, in the order of the record."""
    with ExitStack() as stack:
        stage = _stage(stack, log, records, agents, ask)
        read = stack.enter_context(text_reader(log.home, records[0]["run"]))
        attempts: dict[str, list[Record]] = {}
        for record in records:
            stage.status.feed(record)
            kind, task = record["type"], record.get("task") or ""
            if kind == "attempt.started" or task in attempts:
                attempts.setdefault(task, []).append(record)
            if kind == "agent.finished" and (own := attempts.pop(task)) and agents:
                yield _attempt(stage, log, own, read)
            elif kind == "landed" and not record["parent"]:
                stage.shelf.repository.require_intact(record)
            if kind == "landed" and gates:
                yield from _gates(stage, record, screen_of(log.home, record["run"]).mask)
