"""`sordino status`, `sordino export` and `sordino erase`."""

import re
import sys
from functools import cache, partial
from pathlib import Path

from sordino._verify.shapes import NAME_PATTERN
from sordino._verify.text import plural
from sordino.engine.approvals.rejections import note_rejections
from sordino.errors import SordinoError
from sordino.evidence import erase as erasure
from sordino.evidence.group import group_of
from sordino.evidence.status import RunStatus
from sordino.evidence.withholding import TRIPPED, in_words
from sordino.log.credentials.records import masked_record, refuse_credentials
from sordino.log.ledger_reader import require
from sordino.log.screen import CREDENTIAL, stored_text
from sordino.repo.run_directory import is_live

from . import group, narrate
from .output import answer, say
from .state import existing_log, find_run


def status(wanted: str | None, as_json: bool) -> None:
    with existing_log() as log:
        run = find_run(log, wanted)
        if group_of(log.view(), run):
            answer(as_json, *group.report(log, run, details=True))
            return
        live = is_live(log, run)
        records = log.view().records_of(run)  # An approver's reason is the only free text that is shown of them.
        state = RunStatus.of(masked_record(each) if each["type"] == "approval.signed" else each for each in records)
        note_rejections(log, state)
        if not live:
            state.halt()
        read = cache(partial(stored_text, log.home, run))
        answer(as_json, state.as_json(read, live), [*narrate.details(state, read), *narrate.closing(state, read, live)])


def export(
    wanted: str | None,
    path: Path,
    span: tuple[str | None, str | None],
    withhold: bool,
    since: str | None,
    with_secrets: bool,
    as_json: bool,
) -> int:
    from sordino._verify.io.trust_files import read_checkpoint
    from sordino.evidence.seal import Scope
    from sordino.ops.export import export, span_of

    start, end = span_of(wanted, *span)
    with existing_log(signing=True) as log:
        run = None if wanted is None else find_run(log, wanted)
        scope = Scope(run, start, end, withhold, read_checkpoint(since) if since else None, with_secrets)
        sealed, failure = export(log, scope, path)
    runs = list(sealed.record["runs"])
    if failure:
        say([f"sordino: {path} was written, and does not verify: {failure}"], sys.stderr)
    shown = (
        f"run {run}" if runs == [run] else plural(len(runs), "run") + ", the whole log" * (not (run or start or end))
    )
    lines = [f"wrote {path}: {shown}", "Give the auditor the key from `sordino keys public` by another route."]
    if withheld := sealed.withheld:
        lines += [f"withheld {plural(len(withheld), 'text')}:", *(f"  {line}" for line in in_words(withheld))]
        if any(each.reason in (CREDENTIAL, TRIPPED) for each in withheld):
            lines.append("--with-secrets includes them, except those that hold a value of env.")
    say([f"warning: {warning}." for warning in sealed.warnings], sys.stderr)
    facts = {"pack": str(path), "scope": sealed.record["scope"], "runs": runs, "key": str(sealed.signer.public)}
    facts |= {"withheld": [each._asdict() for each in withheld], "warnings": sealed.warnings}
    answer(as_json, facts | {"verified": not failure}, [] if failure else lines)
    return 1 if failure else 0


def erase(wanted: str, tasks: list[str], digests: list[str], reference: str | None, as_json: bool) -> None:
    if reference is not None and not re.fullmatch(NAME_PATTERN, reference):
        raise SordinoError("--reference can never be erased, so it takes only an id: letters, digits, dots and dashes.")
    refuse_credentials(reference, "--reference")
    with existing_log(signing=True) as log, log.locked():  # The lock keeps the run from being resumed meanwhile.
        run = find_run(log, wanted)
        require(log, "administer", [run])
        if is_live(log, run):
            raise SordinoError(f"run {run} is still going. Erase its content once it has ended.")
        records, chosen = list(log.view().records_of(run)), {digest.lower() for digest in digests}
        known = {digest for record in records for digest in erasure.referred_to(record)}
        for digest in sorted(chosen - known):
            raise SordinoError(f"no record of run {run} refers to {digest}. Give a whole digest from the log.")
        for task in tasks:
            if not (found := erasure.digests_of(records, task)):
                raise SordinoError(f"run {run} has no task `{task}`. See: sordino status {run}")
            chosen |= found
        count = erasure.erase(log, run, chosen or None, reference)
        copiers, signer = erasure.copiers(log, run), log.signer
    lines = [
        f"erased {plural(count, 'text')} of run {run}",
        "Earlier packs, backups, artifacts and git commits are not touched.",
    ]
    from .sinks import after_erasure

    copies = [
        f"run {name} took replies or suggestions from it, and keeps its own copy. Erase that too" for name in copiers
    ]
    notes = [*after_erasure(signer), *copies]
    answer(
        as_json,
        {"run": run, "erased": count} | ({"notes": notes} if notes else {}),
        [*lines, *(f"note: {note}" for note in notes)],
    )
