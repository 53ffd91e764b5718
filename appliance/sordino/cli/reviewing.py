"""Shows the person at the terminal each change that waits for them, and resumes the run with their decisions."""

from sordino._verify.model import RunStatus
from sordino._verify.records import ConfirmationDecision
from sordino.engine.approvals.decisions import Confirmation, MonitoredRun, record_decision
from sordino.engine.approvals.pending import request_of
from sordino.engine.requests import Resume
from sordino.errors import SordinoError
from sordino.home import user_name
from sordino.log.writer import Log

from . import prompts
from .output import complain, say
from .person import PersonAtTerminal
from .running import Driven, drive
from .state import existing_log

_OPTIONS: dict[str, ConfirmationDecision | None] = {
    "accept it": "confirm",
    "change it": "revise",
    "reject it": "decline",
    "later": None,
}


def review_and_resume(driven: Driven, cluster: str | None = None, person: PersonAtTerminal | None = None) -> Driven:
    """While the run is paused on changes that need no key, ask about them and go on."""
    while driven.status.paused and prompts.has_terminal():
        if not _decide_on_each(driven.status):
            break
        driven = drive(Resume(driven.status.name), False, cluster, person=person)
    return driven


def _decide_on_each(status: RunStatus) -> bool:
    """Record the person's decisions, and return whether the run can now go on with any change."""
    with existing_log(signing=True) as log:
        for task in [task.name for task in status.tasks.values() if task.needs_decision]:
            try:
                _decide(log, status.name, task)
            except SordinoError as error:
                complain(error)
            except KeyboardInterrupt:
                say(["", f"to continue, run: sordino resume {status.name}"])
                return False
        return any(task.decision for task in MonitoredRun(log, status.name).status.tasks.values())


def _decide(log: Log, run: str, task: str) -> None:
    state = MonitoredRun(log, run)
    if not state.monitor.approvals(task).is_confirmable(state.pending_change(task)):
        return
    request = request_of(log, state, task)
    say(["", f"task {task}", *request.notes, ""])
    prompts.show_diff([*request.diff(), ""])
    decision = prompts.pick(_OPTIONS)
    if decision is None:
        return
    answer: Confirmation = {
        "run": run,
        "task": task,
        "decision": decision,
        "change": request.change,
        "user": user_name(),
    }
    if decision == "revise":
        words = ""
        while not words:
            if (typed := prompts.read_line("What should change? ")) is None:
                return
            words = typed
        answer["message"] = words
    record_decision(log, answer)
