"""Runs one scheduled gate on a candidate, and rechecks it if the candidate changed the files that judge it."""

from dataclasses import dataclass
from typing import TypedDict

from sordino._verify.records import GateFinishedBody, GateStarted, Recheck
from sordino.engine.context.outcomes import process_fields
from sordino.engine.gates.interface import Change, Gate, GateTools, Phase, gates_for
from sordino.engine.gates.rechecks.runner import recheck
from sordino.sandbox.guest.multiplexer import Cancelled

from .candidates import Candidate, Candidates


class _RecheckFields(TypedDict, total=False):
    recheck: Recheck
    waits: bool


@dataclass(frozen=True)
class GateJob:
    """Runs gates."""

    tools: GateTools
    candidates: Candidates

    def run(self, started: GateStarted) -> GateFinishedBody:
        """Run the gate that the record names, whatever its kind."""
        candidate = self.candidates[started["candidate"]]
        change = candidate.as_change(started["tree"])
        gates = gates_for(self.tools, candidate.task, Phase.SCHEDULED)
        gate = next(gate for gate in gates if gate.name == started["gate"])
        verdict = gate.check(change)
        result = verdict.result
        rechecked: _RecheckFields = {}
        if result == "passed" and gate.name in candidate.rechecks.by_gate:
            try:
                rechecked = self._recheck(gate, candidate, change, verdict.outcome.ms)
            except Cancelled:
                result = "cancelled"
        return {
            "type": "gate.finished",
            "candidate": candidate.number,
            "gate": gate.name,
            "result": result,
            **process_fields(verdict.outcome, self.tools.records.content),
            **gate.placement,
            **rechecked,
        }

    def _recheck(self, gate: Gate, candidate: Candidate, change: Change, gate_ms: int) -> _RecheckFields:
        """Recheck a gate. A change that passes only with its own changes to the tests waits for a person."""
        result = recheck(gate, change, candidate.rechecks.by_gate[gate.name], gate_ms)
        monitor = self.tools.records.monitor
        waits = not result["passed"] and monitor.valid_approvals(candidate.number, recheck_failed=True) is None
        if waits:
            self.candidates.protect_from_gc(candidate, change.tree)
        return {"recheck": result, "waits": waits}
