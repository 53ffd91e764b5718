"""Removes stored text, on the record. Its digests stay, so the chain, the receipts and the rules still hold."""

import os
from collections.abc import Iterable

from .._verify.frames import encode_frame
from .._verify.lifecycle import GOAL
from .._verify.records import Record
from .._verify.schema import CONTENT_FIELDS
from ..home import sync_folder, user_name
from ..log.content import content_path, recall_folder, whole_frames
from ..log.index import COPIES, run_and_step
from ..log.writer import Log
from ..repo.shelf import shelf_folder
from ..repo.workspace import remove_tree

_PER_RECORD = 20_000


def referred_to(record: Record) -> set[str]:
    return {record[name] for name in CONTENT_FIELDS.get(record["type"], ()) if record[name]}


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


def erase(log: Log, run: str, digests: set[str] | None, reference: str | None) -> int:
    """With no digests, all of the run's text. Returns how many texts went. The run must not be live."""
    path, count = content_path(log.home, run), 0
    draft = path.with_name(f".{run}.erasing")
    with log.locked():
        finished = any(record["type"] == "run.finished" for record in log.view().records_of(run))
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as copy:
            for kind, name, body in whole_frames(log.home, run, finished):
                doomed = kind == "text" and (digests is None or name in digests)
                copy.write(encode_frame("erased", name) if doomed else encode_frame(kind, name, body))
                count += doomed
            copy.flush()
            os.fdatasync(copy.fileno())
        if not count:
            draft.unlink()
            return 0
        if (indexes := recall_folder(log.home, run)).exists():  # First, so that no crash leaves them behind.
            remove_tree(indexes)
        listed = sorted(digests or ())
        parts: list[list[str] | None] = [listed[at : at + _PER_RECORD] for at in range(0, len(listed), _PER_RECORD)]
        for part in parts or [None]:
            log.submit(
                {"type": "content.erased", "of": run, "digests": part, "reference": reference, "user": user_name()}
            )
        log.sync()
        log.checkpoint()
        draft.replace(path)
        sync_folder(path.parent)
        plans = (r for r in log.view().records_of(run) if r["type"] == "task.planned" and r["kind"] == "plan")
        # A plan holds the prompts of its tasks, and the store holds each plan.
        names = [".store", GOAL, *(plan["task"] for plan in plans)] if digests is None else []
        for folder in (shelf_folder(log.home, run) / name for name in names):
            if folder.exists():
                remove_tree(folder)
    return count
