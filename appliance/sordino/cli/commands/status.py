"""`sordino status`."""

from functools import cache, partial

from sordino.cli import narrate
from sordino.cli.group_report import group_report
from sordino.cli.options import Json, RunName, command_set
from sordino.cli.output import answer
from sordino.cli.state import existing_log, find_run
from sordino.evidence.group import group_of
from sordino.evidence.views.status import read_run, status_json
from sordino.log.masking import stored_text
from sordino.repo.run_directory import is_live

app = command_set()


@app.command()
def status(run: RunName = None, as_json: Json = False) -> None:
    """Show the state of a run and its tasks, and who wrote each landed file."""
    with existing_log() as log:
        name = find_run(log, run)
        if group_of(log.view(), name):
            answer(as_json, *group_report(log, name, details=True))
            return
        live = is_live(log, name)
        found = read_run(log, name)
        read = cache(partial(stored_text, log.home, name))
        lines = [*narrate.details(found, read, live), *narrate.closing(found, read, live)]
        answer(as_json, status_json(found, log.home, read, live), lines)
