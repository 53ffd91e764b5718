"""Adds a gate's test report to its verdict, and fails a gate that exited with status 0 and tested nothing."""

from dataclasses import replace

from sordino._verify.records import GateProblem
from sordino._verify.text import printable
from sordino.config import project
from sordino.config.plan import Task
from sordino.engine.context.plan import RunPlan
from sordino.engine.gates.interface import Change, Gate, Verdict, is_command
from sordino.engine.gates.rechecks.commands import analyze_command
from sordino.engine.gates.rechecks.planner import TreeFiles
from sordino.repo.store import Store
from sordino.sandbox.layers.collect import MAX_BYTES, MAX_FILES

from .no_tests import ran_no_test


def settings_of(plan: RunPlan, task: Task | None, name: str) -> project.Gate | None:
    """Return the settings of a run's gate, or of a task's own check. A review has none."""
    if task and name in task.checks:
        return project.Gate.model_construct(name=name, run=task.checks[name])
    return plan.gates.get(name)


def run_gate(gate: Gate, change: Change) -> Verdict:
    """Run a gate on a change, and return its final verdict."""
    settings = settings_of(gate.tools.plan, change.task, gate.name)
    verdict = gate.check(change)
    return final_verdict(verdict, settings, change.store, change.tree) if settings else verdict


def final_verdict(verdict: Verdict, gate: project.Gate, store: Store, tree: str) -> Verdict:
    """Return the final verdict of a gate that ran on this tree."""
    if verdict.setup_failed or verdict.result not in ("passed", "failed"):
        return verdict
    if verdict.result == "failed" and gate.cwd not in (None, ".") and not store.has_folder(tree, str(gate.cwd)):
        remedy = "Put the folder back, or correct `cwd` in sordino.yaml"
        return _with_problem(verdict, "no_folder", f"the gate starts in {gate.cwd}, which this tree lacks. {remedy}")
    if gate.junit:
        return _with_report(verdict, gate.junit)

    def commands() -> set[str]:
        return analyze_command(gate.run, TreeFiles(store, tree).text, gate.cwd).commands

    output = verdict.outcome.output
    if verdict.result == "passed" and is_command(gate.run) and not output.cut and ran_no_test(bytes(output), commands):
        remedy = "Add a test, or give the gate a command that only builds"
        return _with_problem(verdict, "no_tests", f"the output shows that no test ran. {remedy}")
    return verdict


def _with_problem(verdict: Verdict, problem: GateProblem, explanation: str) -> Verdict:
    verdict.outcome.output.add(f"\nSordino: {printable(explanation)}.\n".encode())
    return replace(verdict, result="failed", problem=problem)


def _with_report(verdict: Verdict, pattern: str) -> Verdict:
    """Return the verdict with what its report says. If the command failed, that stands, whatever its report."""
    from . import reports  # Most gates have no report, and need no XML parser.

    def unless_failed(problem: GateProblem, explanation: str) -> Verdict:
        return _with_problem(verdict, problem, explanation) if verdict.result == "passed" else verdict

    files = verdict.outcome.collected
    if files is None:
        limit = f"{MAX_BYTES >> 20} MiB or {MAX_FILES:,} files"
        return unless_failed("bad_report", f"the report {pattern} is over {limit}. Leave the tests' output out of it")
    if not files:
        remedy = "Make it write one each time, or correct `junit`, which is a path from the gate's `cwd`"
        return unless_failed("no_report", f"the command wrote no new file that matches {pattern}. {remedy}")
    report = reports.Report()
    for path, data in files.items():
        try:
            reports.read_into(report, data)
        except reports.Unreadable as error:
            remedy = "Let `junit` match only test reports"
            return unless_failed("bad_report", f"{path} cannot be read, because {error}. {remedy}")
    verdict = replace(verdict, tests=report.counts, failing_tests=report.failing)
    if report.counts["failed"]:
        return unless_failed("failures_reported", "the command exited with status 0, but its report has failing tests")
    if not report.counts["passed"]:
        return unless_failed("no_tests", f"the report {pattern} shows no test that ran")
    return verdict
