"""Checks what is stored beside the log, one ended run at a time: its texts, git objects and receipts."""

from typing import NamedTuple

from ..core.notes import VerifierKey
from ..core.receipts import MAX_RECEIPT, Receipt
from ..errors import Failure
from ..io.sources import ZIP_ERRORS, Source
from ..records import ContentErased, ContentLost, Seal, check_shape
from .digests import Landing, Sections, check_content
from .withholding import declared_withheld

_FAULTS = (Failure, OSError, *ZIP_ERRORS)


class StoredReceipt(NamedTuple):
    """Where a landing's receipt must be, and the record that it must prove."""

    name: str
    seq: int
    line: bytes


class EndedRun(NamedTuple):
    """What a run's records say must be stored."""

    name: str
    finished: bool
    keys: list[VerifierKey]  # The log's so far, oldest first.
    wanted: dict[str, int]  # Each content digest, with the first record that names it.
    shown: set[str]  # Those whose text the summary shows.
    landings: list[Landing]
    receipts: list[StoredReceipt]
    receipts_at: tuple[int, bytes] | None  # The size and root that they must prove. None if there are none yet.


class ContentChecks:
    """A failure is held back until `finish`, because a fault in the log itself says more."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._sections = Sections(source)
        self._failure: Exception | None = None
        # What the content marks as absent, by run.
        self._marked_withheld: dict[str, set[str]] = {}  # Only for a state folder.
        self._marked_erased: dict[str, set[str]] = {}
        self._absent_commits: dict[str, set[str]] = {}
        # What control records allow to be absent, by run.
        self._wholly_erased: set[str] = set()
        self._erasures: dict[str, set[str]] = {}
        self._losses: dict[str, set[str]] = {}
        self.texts: dict[str, str] = {}
        self.receipts = 0
        self.withheld = 0
        self.erased = 0
        self.lost_texts = 0
        self.lost_commits = 0

    def allow_erasure(self, record: ContentErased) -> None:
        if record["digests"] is None:
            self._wholly_erased.add(record["of"])
        else:
            self._erasures.setdefault(record["of"], set()).update(record["digests"])

    def allow_loss(self, record: ContentLost) -> None:
        self._losses.setdefault(record["of"], set()).update(record["digests"], record["commits"])

    def add(self, run: EndedRun) -> None:
        """Check a run that has no more records in this evidence."""
        if self._failure is None:
            try:
                self._check_run(run)
            except _FAULTS as failure:
                self._failure = failure

    def _check_run(self, run: EndedRun) -> None:
        frames = self._sections.of(run.name, run.finished)
        found = check_content(frames, run.wanted, run.landings, run.shown, run.keys)
        self.texts |= found.texts
        self.withheld += len(found.withheld)
        if found.withheld and not self._source.is_pack:
            self._marked_withheld[run.name] = found.withheld
        if found.erased:
            self._marked_erased[run.name] = found.erased
        if found.absent_commits:
            self._absent_commits[run.name] = found.absent_commits
        if run.receipts_at:
            for receipt in run.receipts:
                self._check_receipt(run, receipt)

    def _check_receipt(self, run: EndedRun, expected: StoredReceipt) -> None:
        name, seq, line = expected
        if not self._source.has(name):
            raise Failure("receipts", f"{name}: missing", seq)
        try:
            receipt = Receipt(self._source.read(name, MAX_RECEIPT, "receipts"), check_shape)
        except Failure as failure:
            raise Failure("receipts", f"{name}: {failure.reason}", seq) from None
        if (receipt.line, receipt.seq, receipt.keys.keys[0]) != (line, seq, run.keys[0]):
            raise Failure("receipts", f"{name} is not a receipt for this record of this log", seq)
        if (receipt.checkpoint.size, receipt.checkpoint.root) != run.receipts_at:
            raise Failure("receipts", f"{name} has another checkpoint than this log has at that place", seq)
        self.receipts += 1

    def finish(self, seal: Seal | None, keys: list[VerifierKey]) -> None:
        """Raise the first failure, if there was one. Then check that all that is absent is allowed to be."""
        if self._failure:
            raise self._failure
        self._sections.require_end()
        self._check_lost_commits()
        self._check_erased()
        self._check_withheld(seal, keys)

    def _check_lost_commits(self) -> None:
        for run, commits in self._absent_commits.items():
            if commits - self._losses.get(run, set()):
                reason = f"a commit of run {run} is marked as gone, and no record says that it was lost"
                raise Failure("lineage", reason)
            self.lost_commits += len(commits)

    def _check_erased(self) -> None:
        for run, absent in self._marked_erased.items():
            erased = absent - self._losses.get(run, set())
            self.lost_texts += len(absent) - len(erased)
            self.erased += len(erased)
            if run not in self._wholly_erased and erased - self._erasures.get(run, set()):
                raise Failure("content", f"content of run {run} is marked erased, and no record erases it")

    def _check_withheld(self, seal: Seal | None, keys: list[VerifierKey]) -> None:
        """In a pack, the seal must say that texts are withheld. In a state folder, a signed list must name each."""
        if self.withheld and self._source.is_pack and not (seal and seal["withheld"]):
            raise Failure("content", "content is marked withheld, and no seal says so")
        for run, digests in self._marked_withheld.items():
            if digests - declared_withheld(self._source, run, keys):
                raise Failure("content", f"content of run {run} is marked withheld, and no signed list says so")

    def close(self) -> None:
        self._sections.close()
