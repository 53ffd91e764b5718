"""What a check found. A check is a run with no task, which tries the set-up and each gate on the current commit."""

from collections.abc import Iterator
from typing import Literal, NotRequired, TypedDict

from sordino._verify.model import RunState, RunStatus, fault_of_gate
from sordino._verify.records import Environment, GateFinished, GateResult, ReportCounts, SetupFinished
from sordino._verify.rules.lifecycle import BASELINE
from sordino._verify.text import encode_path, printable
from sordino.config.commits import message_command
from sordino.engine.project import Project
from sordino.errors import SordinoError
from sordino.evidence.causes import TAIL_BYTES, TAIL_LINES, ReadText, describe_fault, fault_output
from sordino.log.content import text_reader
from sordino.log.writer import Log

from .remedies import remedies

_SEARCHED_RECORDS = 50_000  # So that a long log costs `doctor` no more.
# `kept`: an earlier run built it. `installed`: the user's own folders take its place. `ready`: one of those two.
StepResult = Literal[GateResult, "kept", "installed", "ready", "not_run"]


class StepJson(TypedDict):
    run: str
    result: StepResult
    ms: int | None
    exit: int | None
    output: str  # The end of it, if the step failed.
    remedies: list[str]


class GateJson(TypedDict):
    name: str
    run: str
    result: Literal[GateResult, "setup_failed", "not_run"]
    ms: int | None
    exit: int | None
    environment: Environment | None
    tests: NotRequired[ReportCounts]
    reason: str | None
    output: str
    remedies: list[str]


class CheckJson(TypedDict):
    ok: bool
    status: RunState
    run: str
    commit: str
    installed: list[str]
    setup: list[StepJson]
    gates: list[GateJson]


def step_json(run: RunStatus, finished: SetupFinished, read: ReadText) -> StepJson:
    """Return a set-up step that this run has run."""
    position = run.setups[finished["setup"]].started["position"]
    lines = []
    if finished["result"] != "passed":
        lines = read(finished["output"])[-TAIL_BYTES:].decode(errors="replace").strip().expandtabs(4).splitlines()
    return {
        "run": run.started["setup"][position]["run"],
        "result": finished["result"],
        "ms": finished["ms"],
        "exit": finished["exit"],
        "output": "\n".join(map(printable, lines[-TAIL_LINES:])),
        "remedies": remedies(run, finished, read),
    }


def _steps(run: RunStatus, read: ReadText) -> Iterator[StepJson]:
    ran = {each.started["position"]: each.finished for each in run.setups.values()}
    environments = (gate["environment"] for gate in run.candidates[BASELINE].results if "environment" in gate)
    environment = next(environments, None)
    for position, step in enumerate(run.started.get("setup", ())):
        if finished := ran.get(position):
            yield step_json(run, finished, read)
            continue
        result: StepResult = "ready" if position < max(ran, default=0) else "not_run"
        if environment:
            result = "kept" if environment["steps"][position] else "installed"
        yield {"run": step["run"], "result": result, "ms": None, "exit": None, "output": "", "remedies": []}


def gate_json(run: RunStatus, name: str, finished: GateFinished | None, read: ReadText) -> GateJson:
    """Return one of a check's gates, which may not have ended."""
    command = next(gate["run"] for gate in run.started["gates"] if gate["name"] == name)
    shown: GateJson = {
        "name": name,
        "run": message_command(command) or command,
        "result": "setup_failed" if finished and finished.get("setup_failed") else "not_run",
        "ms": None,
        "exit": None,
        "environment": None,
        "reason": None,
        "output": "",
        "remedies": [],
    }
    if finished is None or finished.get("setup_failed"):
        return shown
    shown["result"] = finished["result"]
    shown["ms"], shown["exit"] = finished["ms"], finished["exit"]
    shown["environment"] = finished.get("environment")
    if "tests" in finished:
        shown["tests"] = finished["tests"]
    if fault := fault_of_gate(finished):
        shown["reason"] = describe_fault(fault, read)
        shown["output"] = "\n".join(fault_output(fault, read))
        shown["remedies"] = remedies(run, finished, read)
    return shown


def check_json(run: RunStatus, read: ReadText) -> CheckJson:
    """Return all that a check found."""
    results = {result["gate"]: result for result in run.candidates[BASELINE].results}
    return {
        "ok": run.result == "done",
        "status": run.state(live=False),
        "run": run.name,
        "commit": run.started["base"],
        "installed": run.started.get("installed", []),
        "setup": list(_steps(run, read)),
        "gates": [gate_json(run, gate["name"], results.get(gate["name"]), read) for gate in run.started["gates"]],
    }


def last_check(log: Log, project: Project) -> RunStatus | None:
    """Return the latest finished check of this project's current commit, with the config and the gates that it has."""
    index = log.view()
    wanted = (encode_path(bytes(project.folder)), project.checkout.head()[1], project.profile.digest)
    gates = [gate.as_json() for gate in project.config.gates]
    for started in reversed(list(index.starts(max(0, index.size - _SEARCHED_RECORDS)))):
        if not started.get("check") or (started["repo"], started["base"], started["site_profile"]) != wanted:
            continue
        try:
            with text_reader(log.home, started["run"]) as read:
                has_same_config = read(started["config"]).decode() == project.document.text
        except SordinoError:  # Its config was erased, so nothing shows what it checked.
            continue
        run = RunStatus.of(index.records_of(started["run"]))
        if has_same_config and run.result and started["gates"][: len(gates)] == gates:
            return run
    return None
