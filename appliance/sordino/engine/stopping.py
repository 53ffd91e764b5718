"""Asks a run to stop from another process, by a file in the run's directory that says who asked."""

import json
from pathlib import Path

from sordino._verify.records import StoppedBy
from sordino.errors import SordinoError
from sordino.home import actor, write_file
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.repo.run_directory import RUN_NAME, is_live

# How urgent a request is. Requests add up, so two requests to drain stop a run at once.
DRAIN, AT_ONCE = 1, 2
_DRAIN_FILE, _AT_ONCE_FILE = "stop", "stop-now"


def ask_to_stop(log: Log, wanted: str | None, now: bool) -> tuple[str, bool]:
    """Ask the run with this full name to stop, or else the only live run. Return it, and whether it stops at once."""
    folders = (path.name for path in sorted(log.home.glob("work/*")) if RUN_NAME.fullmatch(path.name))
    live = [name for name in folders if is_live(log, name) and log.view().last_step(name) is not None]
    chosen = [name for name in live if wanted in (None, name)]
    if len(chosen) != 1:
        problem = "several runs are under way" if chosen else "no such run is under way"
        remedy = f"Name one of: {', '.join(live)}." if live else "See: sordino status"
        raise SordinoError(f"{problem}. {remedy}")
    require(log, "run", chosen)
    run = chosen[0]
    directory = log.home / "work" / run
    now = now or (directory / _DRAIN_FILE).exists()
    try:
        write_file(directory / (_AT_ONCE_FILE if now else _DRAIN_FILE), json.dumps(actor()).encode())
    except FileNotFoundError:
        raise SordinoError(f"run {run} has just ended. See: sordino status {run}") from None
    return run, now


def urgency(directory: Path) -> int:
    """Return AT_ONCE, DRAIN, or 0 if nobody has asked the run to stop."""
    if (directory / _AT_ONCE_FILE).exists():
        return AT_ONCE
    return DRAIN if (directory / _DRAIN_FILE).exists() else 0


def stopped_by(directory: Path) -> StoppedBy:
    """Return who last asked the run to stop. After a signal, that is nobody."""
    for path in (directory / _AT_ONCE_FILE, directory / _DRAIN_FILE):
        if path.exists():
            who: StoppedBy = json.loads(path.read_bytes())
            return who
    return {}
