"""Answers the auditor's own questions, --repo, --file and --summary, from the same pass over the log."""

from pathlib import Path

from ..core.chain import Chain
from ..errors import Failure
from ..records import Record
from ..report.summary import Summary
from ..result import Result
from .authorship import Authorship
from .repository import Repository


class Answers:
    """Made before the log is read, so that the chain knows at which sizes to keep its root."""

    def __init__(
        self, chain: Chain[Record], file: Path | None, repo: Path | None, span: str | None, summary: bool
    ) -> None:
        self._summary = Summary() if summary else None
        self._authorship = Authorship(file) if file else None
        self._repository = Repository(repo, span, chain) if repo else None
        self.readers = [reader for reader in (self._authorship, self._repository, self._summary) if reader]
        self.texts = self._summary.texts if self._summary else {}
        if self._repository:
            try:
                self._repository.watch_trailers()
            except BaseException:
                self.close()
                raise

    def feed(self, record: Record) -> None:
        """Take a record that has passed the rules."""
        for reader in self.readers:
            reader.feed(record)

    def check_repository(self, unknown: str | None, is_pack: bool, result: Result) -> None:
        """Answer --repo. No question can be answered if something in the log was `unknown`."""
        if self.readers and unknown:
            raise Failure("vocabulary", f"{unknown}, so the questions cannot be answered. Use a newer verifier")
        if self._repository:
            self._repository.check(is_pack, result)

    def add_summary_and_file(self, result: Result) -> None:
        """Answer --summary and --file."""
        if self._summary:
            result.facts["summary"] = self._summary.as_json()
        if self._authorship:
            self._authorship.check(result)

    def close(self) -> None:
        if self._repository:
            self._repository.close()
