"""Writes the brief: all that an agent is told at the start of an attempt."""

from dataclasses import dataclass

from sordino._verify.records import AttemptStartedBody, Similar
from sordino.agents import planning
from sordino.agents.brief import BriefContext, brief
from sordino.agents.roles import PLANNER
from sordino.config.plan import Task
from sordino.engine.context.code_graph import CodeGraph
from sordino.engine.context.messages import uses_agents_message
from sordino.engine.context.records import RunRecords
from sordino.engine.context.sandboxes import Sandboxes
from sordino.engine.project import Project
from sordino.engine.project.run_cache import RunCache
from sordino.engine.scheduler.commands import StartAttempt
from sordino.evidence.causes import describe_fault, fault_output
from sordino.evidence.task_notes import describe_ignored, ignored_files

README_BYTES = 1500
_README_NAMES = ("README.md", "README.rst", "README.txt", "README")


@dataclass(frozen=True)
class Briefs:
    """Writes the briefs of one run."""

    project: Project
    records: RunRecords
    sandboxes: Sandboxes
    code_graph: CodeGraph
    cache: RunCache

    def complete(self, command: StartAttempt) -> AttemptStartedBody:
        """Return the record that starts an attempt. It names the brief, which is thus recorded before it is used."""
        plan, content = self.sandboxes.plan, self.records.content
        task, agent = plan.tasks[command["task"]], command["agent"]
        failure = None
        if fault := self.records.status.tasks[task.id].fault:
            failure = "\n".join([describe_fault(fault, content.get), *fault_output(fault, content.get)])
        similar = None
        if plan.agents[agent].endpoint:
            similar = self.cache.find_similar(task.prompt, plan.is_planning(task, agent))
        stored = content.put(self.text(task, agent, command["tree"], similar, failure))
        started: AttemptStartedBody = {
            "type": "attempt.started",
            "task": task.id,
            "attempt": command["attempt"],
            "agent": agent,
            "base": command["base"],
            "tree": command["tree"],
            "card": self.records.monitor.cards[agent],
            "brief": stored,
        }
        if similar:
            started["similar"] = similar
        return started

    def text(self, task: Task, agent: str, tree: str, similar: Similar | None, failure: str | None) -> str:
        """Return the brief for an attempt on this tree. `failure` says why the attempt before it failed."""
        plan = self.sandboxes.plan
        inputs = self.sandboxes.repositories.artifacts.describe(task.id)
        suggestions = self.cache.suggestions(similar)
        if plan.is_planning(task, agent):
            return self._planning_question(task, agent, tree, inputs, suggestions)
        status = self.records.status.tasks[task.id]
        role = plan.roles.roles[task.role].brief if task.role else None
        skills = [plan.roles.skill(skill["name"]) for skill in status.plan["skills"]]
        repository = self.project.root if self.project.repository else None
        siblings = [inside for _, inside in self.sandboxes.sibling_trees]
        ignored = ignored_files(status.last_finished, self.records.content.get)
        ignored_note = describe_ignored(ignored) if ignored else ""
        writes_message = uses_agents_message(status.plan, plan.commits)
        steps = self.project.config.setup
        setting = BriefContext(
            role, skills, inputs, repository, siblings, suggestions, ignored_note, writes_message, steps
        )
        return brief(task, list(plan.gates.values()), failure, setting)

    def _planning_question(self, task: Task, agent: str, tree: str, inputs: str, suggestions: str) -> str:
        plan = self.sandboxes.plan
        context = self._describe_repository(tree)
        if inputs:
            context += f"\nEarlier steps made these files:\n{inputs}"
        if suggestions:
            context += f"\n{suggestions}\n"
        if plan.agents[agent].adapter != PLANNER:
            context += f"\nSave your answer as {planning.PLAN_FILE} in the current folder."
            context += " The repository is $SORDINO_REPO."
        status, read = self.records.status.tasks[task.id], self.records.content.get
        mistake = None
        if status.fault and status.last_finished and status.fault.cause != "model_failed":
            mistake = planning.mistake(read(status.last_finished["output"]), describe_fault(status.fault, read))
        denied = self.records.policy.get("deny_paths", [])
        return planning.question(task.prompt, plan.available_roles, self.project.config.gates, denied, context, mistake)

    def _describe_repository(self, tree: str) -> str:
        """Return the list of files, the most imported ones, and the start of the README."""
        store = self.sandboxes.repositories.store
        paths = [path.decode(errors="replace") for path in store.paths(tree)]
        text = f"The repository holds:\n\n{planning.repository_map(paths, self.project.config.planner.map_bytes)}"
        if hubs := self.code_graph.for_planner(tree):
            text += f"\n{hubs}"
        if readme := next((name for name in _README_NAMES if name in paths), None):
            start = (store.read_within(f"{tree}:{readme}", 1 << 20) or b"")[:README_BYTES]
            text += f"\n{readme} begins:\n\n" + start.decode(errors="ignore").replace("\0", "")
        return text
