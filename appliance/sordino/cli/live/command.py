"""`sordino live`."""

import sys

from sordino.cli.state import existing_log, find_run
from sordino.errors import SordinoError, needing_extra

_JOBS = 4


def live(wanted: str | None) -> int:
    with needing_extra("live"):
        from .app import Live
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise SordinoError("this needs a terminal. Elsewhere, use: sordino log --follow")
    from sordino.cli.run import resume, retry

    with existing_log() as log:
        app = Live(log, run := find_run(log, wanted))
        then = app.run()
    if isinstance(then, Exception):
        raise then
    if then is None:
        return app.return_code or 0
    return retry(run, then.task, _JOBS, as_json=False) if then.command == "retry" else resume(run, as_json=False)
