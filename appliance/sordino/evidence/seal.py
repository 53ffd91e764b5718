"""Says on the record what a pack will show, and fixes all that the pack will be made from."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from .._verify.note import Checkpoint
from .._verify.records import Record
from .._verify.reuse import Flagged
from .._verify.seals import in_range
from ..errors import SordinoError
from ..home import actor
from ..log.index import CONTROL, STARTS, Index, run_and_step
from ..log.keys import Signer
from ..log.writer import Log
from .erase import digests_of
from .group import with_members
from .receipts import receipt_maker

_TRIP = re.compile(rb'"secrets":[1-9]|"rule":"secrets\.')


@dataclass(frozen=True)
class Scope:
    """One run with its group, the runs begun in a span of time, or with neither the whole log."""

    run: str | None = None
    start: str | None = None
    end: str | None = None
    withhold: bool = False
    since: Checkpoint | None = None  # An auditor's earlier checkpoint, which no stub may span.
    with_secrets: bool = False

    def runs(self, index: Index) -> list[str]:
        if self.run:
            return with_members(index, self.run)
        starts = (json.loads(line) for _, line in index.lines_of({STARTS}))
        return [started["run"] for started in starts if in_range(started["time"], self.start, self.end)]


@dataclass(frozen=True)
class Sealed:
    """Other processes may go on to add records, and even to rotate the key."""

    record: Record
    checkpoint: Checkpoint
    signer: Signer
    receipt: Callable[[int], bytes]
    cosigned: dict[str, bytes]
    flagged: dict[str, set[str]]  # By run, the texts that are withheld because they may hold a secret.


def _flagged(index: Index, runs: list[str]) -> dict[str, set[str]]:
    """All the texts of a task that tripped the secret gate: a stream may hold the value in pieces."""
    tripped = {run_and_step(line)[0] for _, line in index.lines_of(set(runs)) if _TRIP.search(line)}
    flagged: dict[str, set[str]] = {}
    for run in tripped:
        records, found = list(index.records_of(run)), Flagged()
        for record in records:
            found.feed(record)
        places = {r["detail"] for r in records if r["type"] == "candidate.built"}  # These never repeat the value.
        flagged[run] = {digest for task in found.tasks if task for digest in digests_of(records, task)} - places
    return flagged


def seal(log: Log, scope: Scope) -> Sealed:
    with log.locked():
        index, since = log.view(), scope.since
        if since and (since.size > index.size or index.root(since.size) != since.root):
            raise SordinoError("this log does not go on from the checkpoint given to --since. Check whose it is.")
        kind, runs = "runs" if scope.run else "range" if scope.start or scope.end else "all", scope.runs(index)
        flagged = {} if scope.withhold or scope.with_secrets else _flagged(index, runs)
        record = {
            "type": "seal",
            "scope": kind,
            "from": scope.start,
            "until": scope.end,
            "withheld": scope.withhold or bool(flagged),
            "flagged": sum(map(len, flagged.values())),
            "controls": sum(1 for _ in index.lines_of({CONTROL})),
            "runs": {run: index.last_step(run) for run in runs},
            **actor(),
        }
        log.append(record)
        checkpoint = log.checkpoint()
        return Sealed(record, checkpoint, log.signer, receipt_maker(log, checkpoint), log.cosigned(), flagged)
