"""Asking a run to stop from another process: a file in its scratch folder, which says who asked."""

import json
from pathlib import Path

from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.home import actor, write_file
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.repo.run_directory import RUN_NAME, is_live

_DRAIN, _NOW = "stop", "stop-now"


def ask_to_stop(log: Log, wanted: str | None, now: bool) -> tuple[str, bool]:
    """`wanted` is a run's whole name. Returns the run, and whether it stops at once, as it does when asked twice."""
    folders = (path.name for path in sorted(log.home.glob("work/*")) if RUN_NAME.fullmatch(path.name))
    live = [name for name in folders if is_live(log, name) and log.view().last_step(name) is not None]
    chosen = [name for name in live if wanted in (None, name)]
    if len(chosen) != 1:
        others = f"Name one of: {', '.join(live)}." if live else "See: sordino status"
        raise SordinoError(f"{'several runs are' if chosen else 'no such run is'} under way. {others}")
    require(log, "run", chosen)
    folder = log.home / "work" / chosen[0]
    now |= (folder / _DRAIN).exists()
    try:
        write_file(folder / (_NOW if now else _DRAIN), json.dumps(actor()).encode())
    except FileNotFoundError:
        raise SordinoError(f"run {chosen[0]} has just ended. See: sordino status {chosen[0]}") from None
    return chosen[0], now


def urgency(scratch: Path) -> int:
    """One to drain, and more to stop at once."""
    return (scratch / _DRAIN).exists() + 2 * (scratch / _NOW).exists()


def asker(scratch: Path) -> Record:
    """Whoever asked last. A signal names nobody."""
    paths = [path for path in (scratch / _NOW, scratch / _DRAIN) if path.exists()]
    return dict(json.loads(paths[0].read_bytes())) if paths else {}
