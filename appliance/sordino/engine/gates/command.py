"""The gate that runs a shell command in a sandbox.

This covers the `gates` of sordino.yaml and of the policy, a plugin's gates, and a task's `done_when: [{run: ...}]`.
"""

from dataclasses import replace
from typing import Self

from sordino._verify.rules.lifecycle import FREE_LOSSES
from sordino.config.plan import Task
from sordino.engine.context.outcomes import gate_result
from sordino.errors import SordinoError
from sordino.sandbox.guest.multiplexer import Cancelled, ConnectionLost
from sordino.sandbox.launcher import Outcome

from .interface import Change, Gate, GateTools, Verdict, is_command


class CommandGate(Gate):
    """Passes if its command exits with status 0."""

    @classmethod
    def select(cls, tools: GateTools, task: Task | None) -> list[Self]:
        names = [gate.name for gate in tools.plan.gates.values() if is_command(gate.run)]
        if task:
            names += task.checks
        return [cls(name, tools) for name in names]

    def check(self, change: Change) -> Verdict:
        """Run the command. A gate changes nothing, so it simply moves to another worker if one is lost."""
        first_command, note = None, ""
        if change.task and not change.is_recheck:
            first_command, note = self.tools.code_graph.likeliest_tests(self.name, change.files, change.tree)
        while len(self.placement.get("lost", ())) <= FREE_LOSSES:
            try:
                outcome = self._launch(change, first_command, note, Outcome())
                # The likeliest tests can only fail a change early. Only the gate's own command can pass it.
                if first_command and gate_result(outcome) == "passed":
                    outcome = self._launch(change, None, "\nThey passed. The gate itself:\n", outcome)
                return Verdict(gate_result(outcome), outcome)
            except Cancelled:
                return Verdict("cancelled", Outcome("cancelled"))
            except ConnectionLost as lost:
                self.placement.setdefault("lost", []).append(lost.worker)
        raise SordinoError(
            f"every worker that ran the gate {self.name} was lost. Fix the cluster, and run: sordino resume"
        )

    def _launch(self, change: Change, argv: list[str] | None, heading: str, earlier: Outcome) -> Outcome:
        """Run `argv`, or else the gate's command. Its output follows that of `earlier` and the heading."""
        gateway = self.tools.gateway
        earlier.output.add(heading.encode(errors="replace"))
        with self.tools.sandboxes.for_gate(change.task, self.name, change.tree, change.cancel) as (workspace, job):
            if workspace.worker:
                self.placement["worker"] = workspace.worker.name
            job = replace(job, argv=argv or job.argv, earlier=earlier)
            if not gateway.mirrors:
                return workspace.launcher.run(job)
            connection = gateway.connect_gate({"candidate": change.candidate, "gate": self.name})
            return gateway.run(workspace.launcher, job, connection)
