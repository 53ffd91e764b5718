"""One attempt: the agent works in a sandbox, and the files that it leaves become a tree."""

from dataclasses import replace

from sordino._verify.content.git_objects import TooManyChanges, changes
from sordino._verify.policy.budgets import RESTART
from sordino._verify.policy.cards import card_digest
from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import EMPTY_TREE, WORKER_LOST
from sordino.agents.brief import Setting, brief, hand_over
from sordino.agents.cards import installed_claims
from sordino.engine.context import Run
from sordino.engine.gates.run import process_fields
from sordino.evidence.ignored import describe_ignored, ignored_files
from sordino.gateway.connection import GatewayConnection
from sordino.repo.external_checkout import Unlandable
from sordino.repo.git import GitError
from sordino.repo.ignored import Ignored
from sordino.repo.sizes import TooLarge
from sordino.sandbox.guest.multiplexer import Cancelled, Lost
from sordino.sandbox.launcher import START_SECONDS, Outcome

from . import planning
from .anomalies import with_measures
from .workspace import JobWorkspace, Work, agent_job, bench

_ENDINGS = {"timeout": "timeout", "cancelled": "stopped", "not_started": "sandbox", "disk": "disk"}
_SNAPSHOT_CAUSES: dict[type, str] = {Unlandable: "pointer", TooLarge: "too_large"}


def _brief(run: Run, started: Record, failure: str | None) -> str:
    task, crew = run.tasks[started["task"]], run.project.crew
    inputs = run.shelf.describe(task.id)
    if planning.is_planning(run, task, started["agent"]):
        return planning.question(run, task, started, inputs)
    skills = [crew.skill(skill["name"]) for skill in run.status.tasks[task.id].plan["skills"]]
    role, repository = task.role and crew.roles[task.role].brief, run.project.root if run.project.repository else None
    beside, similar = [inside for _, inside in run.beside], run.memory.suggestions(started)
    ignored = ignored_files(run.status.tasks[task.id].agent_finished, run.recorder.content.get)
    setting = Setting(role, skills, inputs, repository, beside, similar, describe_ignored(ignored) if ignored else "")
    return brief(task, list(run.gates.values()), failure, setting)


def add_brief(run: Run, started: Record) -> None:
    """What the agent will be told goes on the record before it is told."""
    content, status = run.recorder.content, run.status.tasks[started["task"]]
    fault = status.fault
    failure = "\n".join([fault.summary(content.get), *fault.tail(content.get)]) if fault else None
    if run.upstream(started["agent"]):
        task = run.tasks[started["task"]]
        started |= run.memory.look_for(task.prompt, planning.is_planning(run, task, started["agent"]))
    started["brief"] = content.put(_brief(run, started, failure))
    started["card"] = run.conduct.cards[started["agent"]]


def attempt(run: Run, started: Record) -> Record:
    task, holder = run.tasks[started["task"]], {"task": started["task"], "attempt": started["attempt"]}
    outcome, door, where, base = Outcome(), None, {}, started["tree"] if task.kind == "code" else EMPTY_TREE
    ignored = Ignored()
    try:
        with bench(run, task, base, started["base"], afar=run.stop) as place:
            where, upstream = place.where, run.upstream(started["agent"])
            door = GatewayConnection(
                run.recorder, run.guard, holder, upstream, run.mirrors, task.timeout + 2 * START_SECONDS
            )
            door.recall = run.memory.recall(run.status.started, started)
            swapped = "cards" in run.conduct.policy and _is_swapped(run, started, place)
            outcome = outcome if swapped else _work(run, started, door, place)
            tree, cause, detail = (None, "card", None) if swapped else _judge(outcome, door, place.work, place.tree)
            ignored = place.work.ignored
    except Cancelled:
        tree, cause, detail = None, "stopped", None
    except Lost as lost:
        tree, cause, detail, where = None, WORKER_LOST, f"{lost.worker}: {lost}", {"worker": lost.worker}
        cause = "stopped" if run.stop.is_set() else (door and _cut_short(outcome, door)) or cause
    finished = {
        "type": "agent.finished",
        **holder,
        **where,
        **process_fields(outcome, run.recorder.content),
        "refused": door.refusals if door else 0,
        "tree": tree,
        "cause": cause,
        "detail": run.detail(detail),
    }
    if ignored.names:
        finished |= {"ignored": run.recorder.content.put("\n".join(ignored.names)), "ignored_count": ignored.count}
    return with_measures(run, started["agent"], base, finished)


def _is_swapped(run: Run, started: Record, place: JobWorkspace) -> bool:
    """Whether the agent's program, here or on its worker, is no longer the one on its card."""
    agent, project = run.agents[started["agent"]], run.project
    if card_digest(project.card(agent, run.recorder.log.signer)) != started["card"]:
        return True
    if place.shift is None or agent.script or project.sandbox.image:
        return False
    return place.shift.claims(agent.program) != installed_claims(agent.program, project.root, project.home)


def _work(run: Run, started: Record, door: GatewayConnection, place: JobWorkspace) -> Outcome:
    """An agent whose conversation outgrows the policy starts afresh, once, on the files that it has written."""
    task, agent, content = run.tasks[started["task"]], run.agents[started["agent"]], run.recorder.content

    def launch(told: str, outcome: Outcome) -> Outcome:
        job = agent_job(run, place, task, agent, told, door.token.text)
        job = replace(job, timeout=task.timeout - outcome.ms / 1000, cancel=run.stop, earlier=outcome)
        return run.gateway.run(place.launcher, job, door)

    outcome = launch(content.get(started["brief"]).decode(), Outcome())
    if door.tripped_by == RESTART and outcome.ending != "disk" and not run.stop.is_set():
        try:
            paths = [file["path"] for file in changes(place.tree, place.work.snapshot(), run.store_of(task).read)]
        except (GitError, OSError, TooManyChanges):
            return outcome  # Then there is nothing sound to hand over, and the attempt fails as stopped for growth.
        place.work.reopen(place.tree, place.commit)
        told = _brief(run, started, None) + hand_over(paths, bytes(outcome.output))
        door.restart(content.put(told))
        run.recorder.sync()
        outcome = launch(told, outcome)
    return outcome


def _cut_short(outcome: Outcome, door: GatewayConnection) -> str | None:
    if door.tripped_by:
        kind, scope = door.tripped_by.split(".")[:2]
        spent = "attempt_budget" if scope == "attempt" else "budget"
        return {"budgets": spent, "secrets": "secret_sent"}.get(kind, kind)
    return _ENDINGS.get(outcome.ending)


def _judge(
    outcome: Outcome, door: GatewayConnection, workspace: Work, base: str
) -> tuple[str | None, str | None, str | None]:
    """The tree, why it cannot go on to the gates, and more about that. A failure's tree is kept to be inspected."""
    if outcome.ending == "disk":  # Its files are gone, and the last line of its output says why.
        return None, "disk", outcome.output.last(1000).decode(errors="replace").strip().rpartition("\n")[2]
    cause = _cut_short(outcome, door)
    try:
        tree = None if cause in ("sandbox", "stopped") else workspace.snapshot()
    except (GitError, OSError) as error:
        own = _SNAPSHOT_CAUSES.get(type(error), "snapshot")
        return None, cause or own, door.last_error if cause else str(error)[-1000:]
    if cause or door.last_error:  # Several agents exit 0 when their model fails, with the work half done.
        return tree, cause or "model_failed", door.last_error
    if outcome.exit != 0:
        return tree, "agent_exit", None
    return tree, ("no_change" if tree == base else None), None
