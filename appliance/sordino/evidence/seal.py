"""Says on the record what a pack will show, and fixes all that the pack will be made from."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sordino._verify.core.notes import Checkpoint
from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.log.details import set_aside
from sordino.log.index import CONTROL, STARTS, Index, run_and_step
from sordino.log.keys import Signer
from sordino.log.writer import Log

from .group import with_members
from .receipts import receipt_maker
from .withholding import Withheld, Withholding

Actor = Callable[[list[str]], dict[str, str]]  # Gives the fields that say who exports these runs.


@dataclass(frozen=True)
class Scope:
    """One run with its group, the runs that have a record in a span of time, or with neither the whole log."""

    run: str | None = None
    start: str | None = None
    end: str | None = None
    withhold: bool = False
    since: Checkpoint | None = None  # An auditor's earlier checkpoint, which no stub may span.
    with_secrets: bool = False

    def runs(self, index: Index) -> list[str]:
        if self.run:
            return with_members(index, self.run)
        runs = [run_and_step(line)[0] for _, line in index.lines_of({STARTS})]
        if self.start or self.end:
            active = index.runs_active(self.start, self.end)
            return [run for run in runs if run in active]
        return runs


class Selection(NamedTuple):
    """What a pack takes of one run's content."""

    frames: int  # How many were searched. A live run may have added more since.
    withheld: set[str]
    described: list[Withheld]


@dataclass(frozen=True)
class Sealed:
    """Other processes may go on to add records, and even to rotate the key."""

    record: Record
    checkpoint: Checkpoint
    signer: Signer
    receipt: Callable[[int], bytes]
    cosigned: dict[str, bytes]
    selections: dict[str, Selection]  # By run. It is empty where all texts are withheld.
    warnings: list[str] = field(default_factory=list)  # Of what the pack gives away, once it is written.

    @property
    def withheld(self) -> list[Withheld]:
        return [each for selection in self.selections.values() for each in selection.described]


class _Selector:
    """Searches runs for what to withhold. A second search of a run reads only what is new."""

    def __init__(self, log: Log, with_secrets: bool) -> None:
        self._log, self._with_secrets = log, with_secrets
        self._finished: dict[str, Selection] = {}
        self._open: dict[str, tuple[Withholding, int]] = {}

    def select(self, index: Index, run: str) -> Selection:
        if run in self._finished:
            return self._finished[run]
        withholding, start = self._open.get(run) or (Withholding(self._log.home, run, self._with_secrets), 0)
        finished = False
        for seq, line in index.lines_of({run}, start):
            if seq >= start:
                withholding.feed(record := json.loads(line))
                finished = record["type"] == "run.finished"
        reasons: dict[str, str] = {}
        with suppress(FileNotFoundError), withholding.screen.path.open("rb") as file:  # The pack reports that.
            reasons = withholding.update(file)
        selection = Selection(len(withholding.screen.frames), set(reasons), withholding.described(reasons))
        if finished:
            self._finished[run] = selection
            self._open.pop(run, None)
        else:
            self._open[run] = (withholding, index.size)
        return selection


def seal(log: Log, scope: Scope, actor: Actor) -> Sealed:
    selector = _Selector(log, scope.with_secrets)
    if not scope.withhold:
        for run in scope.runs(index := log.view()):  # The long part comes before the lock, which would hold up runs.
            selector.select(index, run)
    with log.locked():
        index, since = log.view(), scope.since
        if since and (since.size > index.size or index.root(since.size) != since.root):
            raise SordinoError("this log does not go on from the checkpoint given to --since. Check whose it is.")
        kind, runs = "runs" if scope.run else "range" if scope.start or scope.end else "all", scope.runs(index)
        selections = {} if scope.withhold else {run: selector.select(index, run) for run in runs}
        flagged = sum(len(selection.withheld) for selection in selections.values())
        who = actor(runs)  # Before the count of control records, since it may put a new site policy on the record.
        public = {
            "scope": kind,
            "from": scope.start,
            "until": scope.end,
            **({"selects": "active"} if kind == "range" else {}),
            "withheld": scope.withhold or bool(flagged),
            "controls": sum(1 for _ in log.view().lines_of({CONTROL})),
            "runs": {run: index.last_step(run) for run in runs},
        }
        whole = {"type": "seal", **public, "flagged": flagged, **who}
        log.append(record := set_aside(log.home, whole, *public))
        checkpoint = log.checkpoint()
        return Sealed(
            whole | record, checkpoint, log.signer, receipt_maker(log, checkpoint), log.cosigned(), selections
        )
