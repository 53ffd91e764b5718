"""One attempt: the agent works in a sandbox, and the files that it leaves become a tree."""

import threading
from dataclasses import dataclass, replace
from typing import NamedTuple

from sordino._verify.content.git_objects import TooManyChanges, changes
from sordino._verify.policy.budgets import RESTART
from sordino._verify.policy.cards import card_digest
from sordino._verify.records import AgentCause, AgentFinishedBody, AttemptStarted, AttemptStartedBody, OfAttempt
from sordino._verify.rules.lifecycle import EMPTY_TREE
from sordino.agents.brief import restart_note
from sordino.engine.context.gateway import RunGateway
from sordino.engine.context.messages import squashed, uses_agents_message
from sordino.engine.context.outcomes import process_fields
from sordino.engine.context.records import RunRecords
from sordino.engine.context.sandboxes import JobWorkspace, Sandboxes
from sordino.engine.environments.steps import SetupFailed
from sordino.engine.project import Project
from sordino.engine.project.run_cache import RunCache
from sordino.gateway.connection import GatewayConnection
from sordino.log.colours import without_colours
from sordino.repo.external_checkout import Unlandable
from sordino.repo.git import GitError
from sordino.repo.ignored import Ignored
from sordino.repo.sizes import TooLarge
from sordino.sandbox.guest.multiplexer import Cancelled, ConnectionLost
from sordino.sandbox.installed import installed_claims
from sordino.sandbox.launcher import Outcome

from .anomalies import AttemptMeter
from .briefs import Briefs

_CAUSE_OF_ENDING: dict[str, AgentCause] = {
    "timeout": "timeout",
    "cancelled": "stopped",
    "not_started": "sandbox",
    "disk": "disk",
}
_CAUSE_OF_POLICY_SECTION: dict[str, AgentCause] = {
    "budgets": "budget",
    "breaker": "breaker",
    "growth": "growth",
    "secrets": "secret_sent",
}
_CAUSE_OF_SNAPSHOT_ERROR: dict[type, AgentCause] = {Unlandable: "pointer", TooLarge: "too_large"}


class _Result(NamedTuple):
    """What an attempt produced. The tree of a failed attempt is kept too, so that the user can inspect it."""

    tree: str | None
    cause: AgentCause | None = None  # Why the tree cannot go on to the gates.
    detail: str | None = None


@dataclass(frozen=True)
class AttemptJob:
    """Runs agents."""

    project: Project
    records: RunRecords
    sandboxes: Sandboxes
    gateway: RunGateway
    briefs: Briefs
    cache: RunCache
    meter: AttemptMeter

    def run(self, started: AttemptStarted, stop: threading.Event) -> AgentFinishedBody:
        """Run one attempt until its agent ends or `stop` is set."""
        task = self.sandboxes.plan.tasks[started["task"]]
        agent = self.sandboxes.plan.agents[started["agent"]]
        attempt: OfAttempt = {"task": task.id, "attempt": started["attempt"]}
        base = started["tree"] if task.kind == "code" else EMPTY_TREE
        outcome = Outcome()
        ignored = Ignored()
        connection = None
        worker = None
        environment = None
        message = ""
        try:
            with self.sandboxes.for_agent(task, agent, base, started["base"], stop) as workspace:
                worker = workspace.worker.name if workspace.worker else None
                environment = workspace.environment.record
                connection = self.gateway.connect_agent(attempt, agent, task.timeout)
                connection.cache_lookup = self.cache.reply_finder(self.records.started, started)
                if "cards" in self.records.policy and self._differs_from_card(started, workspace):
                    result = _Result(None, "card")
                else:
                    outcome = self._run_agent(started, workspace, connection, stop)
                    result = _collect_result(outcome, connection, workspace)
                if result.cause == "no_change" and task.allow_no_change:
                    result = _Result(result.tree)  # The merge train tries its `done_when` on the newest tree.
                ignored = workspace.work.ignored
                planned = self.records.status.tasks[task.id].plan
                if result.cause is None and uses_agents_message(planned, self.sandboxes.plan.commits):
                    message = squashed(workspace.work.messages)
        except SetupFailed as failure:
            outcome = failure.outcome
            result = _Result(None, "setup", _last_line(outcome))
        except Cancelled:
            result = _Result(None, "stopped")
        except ConnectionLost as lost:
            worker = lost.worker
            cause = _interruption(outcome, connection) if connection else None
            if stop.is_set():
                cause = "stopped"
            result = _Result(None, cause or "worker_lost", f"{lost.worker}: {lost}")

        process = process_fields(outcome, self.records.content)
        finished: AgentFinishedBody = {
            "type": "agent.finished",
            "task": task.id,
            "attempt": started["attempt"],
            "exit": process["exit"],
            "ms": process["ms"],
            "output": process["output"],
            "output_bytes": process["output_bytes"],
            "cut": process["cut"],
            "refused": connection.refusals if connection else 0,
            "tree": result.tree,
            "cause": result.cause,
            "detail": self.records.store_detail(result.detail),
        }
        if worker is not None:
            finished["worker"] = worker
        if environment:
            finished["environment"] = environment
        if message:
            finished["message"] = self.records.content.put(message)
        if ignored.names:
            finished["ignored"] = self.records.content.put("\n".join(ignored.names))
            finished["ignored_count"] = ignored.count
        self.meter.add_measurements(finished, agent.name, base, self.sandboxes.repositories.store_of(task))
        return finished

    def _differs_from_card(self, started: AttemptStartedBody, workspace: JobWorkspace) -> bool:
        """Return whether the agent's program, here or on its worker, is no longer the one on its card."""
        project = self.project
        agent = self.sandboxes.plan.agents[started["agent"]]
        if card_digest(project.card(agent, self.records.log.signer)) != started["card"]:
            return True
        if workspace.worker is None or agent.script or project.sandbox.image:
            return False
        return workspace.worker.claims(agent.program) != installed_claims(agent.program, project.root, project.home)

    def _run_agent(
        self, started: AttemptStarted, workspace: JobWorkspace, connection: GatewayConnection, stop: threading.Event
    ) -> Outcome:
        """Run the agent. If its conversation grows past the policy's limit, restart it once on the files it wrote."""
        task = self.sandboxes.plan.tasks[started["task"]]
        agent = self.sandboxes.plan.agents[started["agent"]]
        content = self.records.content

        def launch(brief: str, earlier: Outcome) -> Outcome:
            job = self.sandboxes.agent_job(workspace, task, agent, brief, connection.token.text)
            job = replace(job, timeout=task.timeout - earlier.ms / 1000, cancel=stop, earlier=earlier)
            return self.gateway.run(workspace.launcher, job, connection)

        outcome = launch(content.get(started["brief"]).decode(), Outcome())
        if connection.tripped_by != RESTART or outcome.ending == "disk" or stop.is_set():
            return outcome
        store = self.sandboxes.repositories.store_of(task)
        try:
            paths = [file["path"] for file in changes(workspace.tree, workspace.work.snapshot(), store.read)]
        except (GitError, OSError, TooManyChanges):
            return outcome  # Its files cannot be handed over, so the attempt fails with the cause `growth`.
        workspace.work.reopen(workspace.tree, workspace.commit)
        brief = self.briefs.text(task, agent.name, started["tree"], started.get("similar"), failure=None)
        brief += restart_note(paths, bytes(outcome.output))
        connection.restart(content.put(brief))
        self.records.recorder.sync()
        return launch(brief, outcome)


def _last_line(outcome: Outcome) -> str:
    return without_colours(outcome.output.last(1000)).decode(errors="replace").strip().rpartition("\n")[2]


def _interruption(outcome: Outcome, connection: GatewayConnection) -> AgentCause | None:
    """Return what ended the agent, or None if it ended by itself."""
    if not connection.tripped_by:
        return _CAUSE_OF_ENDING.get(outcome.ending)
    if connection.tripped_by.startswith("budgets.attempt"):
        return "attempt_budget"
    return _CAUSE_OF_POLICY_SECTION[connection.tripped_by.partition(".")[0]]


def _collect_result(outcome: Outcome, connection: GatewayConnection, workspace: JobWorkspace) -> _Result:
    """Take a snapshot of the agent's files, and decide whether they go on to the gates."""
    if outcome.ending == "disk":  # Its files are gone, and the last line of its output says why.
        return _Result(None, "disk", _last_line(outcome))
    cause = _interruption(outcome, connection)
    if cause in ("sandbox", "stopped"):
        return _Result(None, cause, connection.last_error)
    try:
        tree = workspace.work.snapshot()
    except (GitError, OSError) as error:
        if cause:
            return _Result(None, cause, connection.last_error)
        return _Result(None, _CAUSE_OF_SNAPSHOT_ERROR.get(type(error), "snapshot"), str(error)[-1000:])
    if cause or connection.last_error:  # Several agents exit 0 when their model fails, with the work half done.
        return _Result(tree, cause or "model_failed", connection.last_error)
    if outcome.exit != 0:
        return _Result(tree, "agent_exit")
    if tree == workspace.tree:
        return _Result(tree, "no_change")
    return _Result(tree)
