"""`sordino erase`."""

import re
from contextlib import closing
from typing import Annotated

import typer

from sordino._verify.shapes import NAME_PATTERN
from sordino._verify.text import plural
from sordino.cli.options import Json, RequiredRun, command_set
from sordino.cli.output import answer
from sordino.cli.state import existing_log, find_run, site_profile
from sordino.engine.project.remotes import check_firewall
from sordino.errors import SordinoError
from sordino.evidence.erase import chosen_digests, erase
from sordino.evidence.sinks.streams import Streams
from sordino.home import state_folder
from sordino.log.credentials.records import refuse_credentials
from sordino.log.keys import Signer
from sordino.log.ledger_reader import require
from sordino.repo.run_directory import is_live

app = command_set()


@app.command("erase")
def erase_content(
    run: RequiredRun,
    task: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this task's texts.")] = None,
    digest: Annotated[list[str] | None, typer.Option(metavar="HEX", help="Only the text with this digest.")] = None,
    reference: Annotated[str | None, typer.Option(metavar="ID", help="A ticket's id, to record with it.")] = None,
    as_json: Json = False,
) -> None:
    """Permanently remove a run's stored prompts, replies, diffs and output."""
    if reference is not None and not re.fullmatch(NAME_PATTERN, reference):
        raise SordinoError("--reference can never be erased, so it takes only an id: letters, digits, dots and dashes.")
    refuse_credentials(reference, "--reference")
    with existing_log(signing=True) as log, log.locked():  # The lock keeps the run from being resumed meanwhile.
        name = find_run(log, run)
        require(log, "administer", [name])
        if is_live(log, name):
            raise SordinoError(f"run {name} is still going. Erase its content once it has ended.")
        chosen = chosen_digests(list(log.view().records_of(name)), task or [], digest or [])
        count = erase(log, name, chosen or None, reference)
        copiers = log.view().runs_that_copied(name)
        signer = log.signer
    notes = _update_sinks(signer)
    for other in copiers:
        notes.append(f"run {other} took replies or suggestions from it, and keeps its own copy. Erase that too")
    lines = [
        f"erased {plural(count, 'text')} of run {name}",
        "Earlier packs, backups, artifacts and git commits are not touched.",
        *(f"note: {note}" for note in notes),
    ]
    facts = {"run": name, "erased": count}
    answer(as_json, {**facts, "notes": notes} if notes else facts, lines)


def _update_sinks(signer: Signer) -> list[str]:
    """Send an erasure to the site's sinks. Return a note for each place where the text may still be."""
    try:
        profile = site_profile()
        if profile.settings.sinks:
            check_firewall(profile)
    except SordinoError as error:
        return [f"no sink was told of this: {error} Then run: sordino ship"]
    with closing(Streams(profile, state_folder(), signer)) as streams:
        streams.start()
    locked = (name for name, sink in profile.settings.sinks.items() if sink.lock_content)
    return [*streams.notes, *(f"the sink {name} has `lock_content`, so the text stays there." for name in locked)]
