"""Checks what is stored beside the log, one ended run at a time: its content, git objects and receipts."""

from typing import NamedTuple

from ..core.notes import VerifierKey
from ..core.receipts import MAX_RECEIPT, Receipt
from ..errors import Failure
from ..io.sources import ZIP_ERRORS, Source
from ..records import Record
from .digests import Landing, Sections, check_content
from .withholding import declared_withheld

_FAULTS = (Failure, OSError, *ZIP_ERRORS)


class EndedRun(NamedTuple):
    name: str
    finished: bool
    keys: list[VerifierKey]  # The log's so far, oldest first.
    wanted: dict[str, int]  # Each content digest, with the first record that names it.
    shown: set[str]  # Those whose text the summary shows.
    landings: list[Landing]
    receipts: list[tuple[str, int, bytes]]  # Each one's name, and its record's number and line.
    checkpoint: tuple[int, bytes]  # The size and root that they must prove.


class ContentChecks:
    def __init__(self, source: Source) -> None:
        self._source, self._sections = source, Sections(source)
        self._failure: Exception | None = None  # The first. It is held back, because a fault in the log says more.
        self.receipts = self.withheld = 0
        self.withheld_by_run: dict[str, set[str]] = {}  # Only for a state folder.
        self.erased: dict[str, set[str]] = {}
        self.absent_commits: dict[str, set[str]] = {}
        self.texts: dict[str, str] = {}

    def add(self, run: EndedRun) -> None:
        try:
            if self._failure is None:
                frames = self._sections.of(run.name, run.finished)
                texts, withheld, erased, commits = check_content(frames, run.wanted, run.landings, run.shown, run.keys)
                self.texts |= texts
                self.withheld += len(withheld)
                if withheld and not self._source.is_pack:
                    self.withheld_by_run[run.name] = withheld
                self.erased |= {run.name: erased} if erased else {}
                if commits:
                    self.absent_commits[run.name] = commits
                for name, seq, line in run.receipts:
                    self._check_receipt(run, name, seq, line)
        except _FAULTS as failure:
            self._failure = failure

    def _check_receipt(self, run: EndedRun, name: str, seq: int, line: bytes) -> None:
        try:
            receipt = Receipt(self._source.read(name, MAX_RECEIPT, "receipts"))
        except Failure as failure:
            raise Failure("receipts", f"{name}: {failure.reason.removeprefix(name + ' is ')}", seq) from None
        if (receipt.line, receipt.seq, receipt.keys.keys[0]) != (line, seq, run.keys[0]):
            raise Failure("receipts", f"{name} is not a receipt for this record of this log", seq)
        if (receipt.checkpoint.size, receipt.checkpoint.root) != run.checkpoint:
            raise Failure("receipts", f"{name} has a checkpoint that is not this log's, where it belongs", seq)
        self.receipts += 1

    def finish(self) -> None:
        if self._failure:
            raise self._failure
        self._sections.require_end()

    def check_withheld(self, seal: Record | None, keys: list[VerifierKey]) -> None:
        """In a pack, the seal must say that texts are withheld. In a state folder, a signed list must name each."""
        if self.withheld and self._source.is_pack and not (seal and seal["withheld"]):
            raise Failure("content", "content is marked withheld, and no seal says so")
        for run, digests in self.withheld_by_run.items():
            if digests - declared_withheld(self._source, run, keys):
                raise Failure("content", f"content of run {run} is marked withheld, and no signed list says so")

    def close(self) -> None:
        self._sections.close()
