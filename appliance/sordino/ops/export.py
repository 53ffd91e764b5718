"""Exports a pack for whoever may, and checks it as its auditor will."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path

from sordino._verify.core.seals import instant
from sordino._verify.errors import Failure
from sordino._verify.trust import Trust
from sordino._verify.verify import verify
from sordino.errors import SordinoError
from sordino.evidence import pack
from sordino.evidence.seal import Scope, Sealed
from sordino.log.actors import recorded_actor
from sordino.log.ledger_reader import require
from sordino.log.writer import Log


def _moment(option: str, text: str | None) -> str | None:
    """A day given to --until counts whole. A time without a zone is UTC, as the log's are."""
    if text is None:
        return None
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            text = str(date.fromisoformat(text) + timedelta(days=option == "--until"))
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise SordinoError(f"{option} {text}: write a day as 2026-03-31, or a time as 2026-03-31T17:00Z.") from None
    return moment.replace(tzinfo=None).isoformat() + "Z"


def span_of(run: str | None, first: str | None, last: str | None) -> tuple[str | None, str | None]:
    start, end = _moment("--from", first), _moment("--until", last)
    if run is not None and (start or end):
        raise SordinoError("give a run or a range of dates, not both.")
    if start and end and instant(start) >= instant(end):
        raise SordinoError("--from is later than --until. Swap them.")
    return start, end


def export(log: Log, scope: Scope, path: Path) -> tuple[Sealed, Failure | None]:
    """Better that the operator hears of damage now than from the auditor."""
    log.signer.file.unlock()
    # A pack of an empty period still says something about every run: that it did nothing then.
    require(log, "export", scope.runs(log.view()) or Scope().runs(log.view()))
    sealed = pack.export(log, scope, path, partial(recorded_actor, log, "export"))
    return sealed, verify(path, Trust([sealed.signer.public])).failure
