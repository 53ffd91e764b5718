"""Exports an evidence pack, after checking the user's rights, and verifies it as an auditor will."""

import re
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from sordino._verify.core.seals import instant
from sordino._verify.errors import Failure
from sordino._verify.trust import Trust
from sordino._verify.verify import verify
from sordino.errors import SordinoError
from sordino.evidence.pack import writer
from sordino.evidence.pack.seal import Scope, Sealed
from sordino.log.actors import recorded_actor
from sordino.log.ledger_reader import require
from sordino.log.writer import Log


def _moment(option: str, text: str | None) -> str | None:
    """Convert a day or time to the log's form. A day given to --until is included whole. The default zone is UTC."""
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
        if option == "--until" and re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            moment += timedelta(days=1)
        if moment.tzinfo:
            moment = moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise SordinoError(f"{option} {text}: write a day as 2026-03-31, or a time as 2026-03-31T17:00Z.") from None
    return moment.replace(tzinfo=None).isoformat() + "Z"


def span_of(run: str | None, first: str | None, last: str | None) -> tuple[str | None, str | None]:
    """Check the values of --from and --until, and return them as times."""
    start = _moment("--from", first)
    end = _moment("--until", last)
    if run is not None and (start or end):
        raise SordinoError("give a run or a range of dates, not both.")
    if start and end and instant(start) >= instant(end):
        raise SordinoError("--from is later than --until. Swap them.")
    return start, end


def export(log: Log, scope: Scope, path: Path) -> tuple[Sealed, Failure | None]:
    """Write a pack, and return it with the verifier's failure, if any. The operator then learns of damage first."""
    log.signer.file.unlock()
    # A pack of an empty period still says something about every run: that it did nothing then.
    require(log, "export", scope.runs(log.view()) or Scope().runs(log.view()))
    sealed = writer.export(log, scope, path, partial(recorded_actor, log, "export"))
    return sealed, verify(path, Trust([sealed.signer.public])).failure
