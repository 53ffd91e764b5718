"""Removes stored text, on the record. Its digests stay, so the chain, the receipts and the rules still hold."""

import os
from collections import deque
from collections.abc import Iterable
from hashlib import sha256

from sordino._verify.content.frames import encode_frame
from sordino._verify.records import CONTENT_FIELDS, Record
from sordino.home import user_name
from sordino.log import erasure
from sordino.log.content import whole_frames
from sordino.log.details import set_aside
from sordino.log.index import COPIES, run_and_step
from sordino.log.screen import memo
from sordino.log.writer import Log

from .withholding import Withholding

_PER_RECORD = 20_000


def referred_to(record: Record) -> set[str]:
    return {record[name] for name in CONTENT_FIELDS.get(record["type"], ()) if record.get(name)}


def digests_of(records: Iterable[Record], task: str) -> set[str]:
    """All that a task's records refer to, with the output of the gates that judged it."""
    digests, candidates = set(), set()
    for record in records:
        if record.get("task") == task or ("candidate" in record and record["candidate"] in candidates):
            candidates |= {record["candidate"]} if record["type"] == "candidate.proposed" else set()
            digests |= referred_to(record)
    return digests


def copiers(log: Log, run: str) -> list[str]:
    """The runs that took a reply or a suggestion from this one, and so hold a copy of some of its text."""
    return sorted({run_and_step(line)[0] for _, line in log.view().lines_of({COPIES + run})})


def _remember_copies(log: Log, run: str, digests: set[str]) -> None:
    """Keep withholding the texts that repeat a value which can be recognised only in a text that is to be erased."""
    before, after = Withholding(log.home, run), Withholding(log.home, run, ignored=digests)
    for record in log.view().records_of(run):
        before.feed(record)
        after.feed(record)
    with before.screen.path.open("r+b") as file:
        reasons = before.update(file)
        if not reasons:
            return
        still_found = after.update(file)
        copies = {name: why for name, why in reasons.items() if name not in digests and still_found.get(name) != why}
        if copies:
            body = memo({"withheld": copies})
            file.seek(before.screen.end)  # A killed run may end in half a frame, which would hide this one.
            file.truncate()
            file.write(encode_frame("text", sha256(body).hexdigest(), body))
            file.flush()
            os.fdatasync(file.fileno())


def erase(log: Log, run: str, digests: set[str] | None, reference: str | None) -> int:
    """Erase these texts of a run, or with no digests all of them, and return how many. The run must not be live."""
    with log.locked():
        if any(record["type"] == "run.finished" for record in log.view().records_of(run)):
            deque(whole_frames(log.home, run, finished=True), 0)  # Raises if the content is damaged.
        if digests is not None:
            _remember_copies(log, run, digests)
        # The draft comes before the record, so that a full disk leaves nothing on the record.
        if not (count := erasure.write_draft(log.home, run, digests)):
            return 0
        listed = sorted(digests or ())
        parts: list[list[str] | None] = [listed[at : at + _PER_RECORD] for at in range(0, len(listed), _PER_RECORD)]
        for part in parts or [None]:
            record = {"type": "content.erased", "of": run, "digests": part, "reference": reference, "user": user_name()}
            log.submit(set_aside(log.home, record, "of", "digests"))
        log.sync()
        log.checkpoint()
        erasure.carry_out(log.home, log.view(), run, digests)
        erasure.mark_finished(log.home, log.view())
    return count
