"""`sordino live`."""

import sys

from sordino.cli.options import RunName, command_set
from sordino.cli.state import existing_log, find_run
from sordino.errors import SordinoError, needing_extra

from .run import resume, retry

app = command_set()


@app.command()
def live(run: RunName = None) -> int:
    """Watch a run in the terminal: its tasks, output, gates and spending."""
    with needing_extra("live"):
        from sordino.cli.live.app import Live
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise SordinoError("this needs a terminal. Elsewhere, use: sordino log --follow")
    with existing_log() as log:
        name = find_run(log, run)
        screen = Live(log, name)
        next_command = screen.run()
    if isinstance(next_command, Exception):
        raise next_command
    if next_command is None:
        return screen.return_code or 0
    return retry(name, next_command.task) if next_command.command == "retry" else resume(name)
