"""`sordino live`."""

import sys
from importlib.util import find_spec

from ..errors import SordinoError
from .state import existing_log, find_run

_JOBS = 4


def live(wanted: str | None) -> int:
    if not find_spec("textual"):
        raise SordinoError("this needs the `live` extra. Install sordino[live], or use: sordino log --follow")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise SordinoError("this needs a terminal. Elsewhere, use: sordino log --follow")
    from ..live.app import Live
    from .run import resume, retry

    with existing_log() as log:
        app = Live(log, run := find_run(log, wanted))
        then = app.run()
    if isinstance(then, Exception):
        raise then
    if then is None:
        return app.return_code or 0
    return retry(run, then.task, _JOBS, as_json=False) if then.command == "retry" else resume(run, as_json=False)
