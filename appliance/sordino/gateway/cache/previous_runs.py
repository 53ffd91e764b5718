"""A repository's earlier runs, and a cached index of each that can be deleted at any time."""

import json
import os
from collections.abc import Callable
from hashlib import sha256
from typing import TypeVar

from sordino._verify.content.frames import SALT_LINE
from sordino._verify.records import ContentErased, RunRecord, RunStarted
from sordino.errors import SordinoError
from sordino.home import make_folder, write_file
from sordino.log.content import cache_folder, content_path, text_places
from sordino.log.masking import masker_of
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout

MAX_RUNS = 100  # Of one repository, so that the search is bounded however long the log is.
_FORMAT = 1
_NOT_RUNNING = frozenset({"run.finished", "run.paused", "run.stopped"})
TextLocation = tuple[str, int, int]  # A text's digest, length and offset in the run's content file.
Item = TypeVar("Item")


class PreviousRun:
    """One earlier run, with its content as it was when this object was made."""

    def __init__(self, log: Log, started: RunStarted, last_step: int, erasures: list[ContentErased]) -> None:
        self._log = log
        self.started = started
        self.run = started["run"]
        self._path = content_path(log.home, self.run)
        self._content_stamp = _stamp(self._path.stat())
        self._erased = [erasure["digests"] for erasure in erasures if erasure["of"] == self.run]
        self._version = [_FORMAT, last_step, len(self._erased), *self._content_stamp]

    def read(self, place: TextLocation) -> bytes | None:
        """Return a text with its salt, or None if the run's content has changed since, as it does on erasure."""
        digest, length, offset = place
        with self._path.open("rb") as file:
            if _stamp(os.fstat(file.fileno())) != self._content_stamp:
                return None
            body = os.pread(file.fileno(), length + SALT_LINE, offset - SALT_LINE)
        if sha256(body).hexdigest() != digest:
            raise SordinoError(f"{self._path} is damaged. Restore it from a backup.")
        return body

    def text(self, place: TextLocation | None) -> bytes | None:
        """Return a text without its salt, or None if it is no longer there."""
        body = self.read(place) if place else None
        return body[SALT_LINE:] if body else None

    def masked_text(self, place: TextLocation) -> bytes:
        """Return a text with its credentials masked, to show to a person or to another run's agent."""
        return masker_of(self._log.home, self.run).read(place[0], quick=True)

    def index(self, name: str, build: Callable[[list[RunRecord], dict[str, TextLocation]], list[Item]]) -> list[Item]:
        """Return the index of this name, from its file if that is current, or else from `build`.

        `build` gets the run's records and the place of each text that is not erased. Its result must be JSON.
        """
        path = cache_folder(self._log.home, self.run) / name
        try:
            checksum, _, data = path.read_bytes().partition(b"\n")
        except FileNotFoundError:
            checksum = data = b""
        if checksum == self._checksum(data):
            return list(json.loads(data))
        with self._log.locked():
            records = list(self._log.view().records_of(self.run))
            if self._has_changed():
                return []
            places = self._places()
        data = json.dumps(build(records, places)).encode()
        with self._log.locked():  # Erasure holds the lock too, so nothing that it removed is written back.
            if self._has_changed():
                return []
            make_folder(path.parent)
            write_file(path, self._checksum(data) + b"\n" + data)
        return list(json.loads(data))

    def _places(self) -> dict[str, TextLocation]:
        """Return the places of the texts that no record erases. An interrupted erasure leaves texts in the file."""
        erased: set[str] = set()
        for digests in self._erased:
            if digests is None:  # The whole run was erased.
                return {}
            erased.update(digests)
        stored = text_places(self._log.home, self.run)
        return {digest: (digest, *position) for digest, position in stored.items() if digest not in erased}

    def _has_changed(self) -> bool:
        return _stamp(self._path.stat()) != self._content_stamp

    def _checksum(self, data: bytes) -> bytes:
        return sha256(json.dumps(self._version).encode() + data).hexdigest().encode()


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def earlier_runs(log: Log, repo: str, checkout: Checkout | None) -> list[PreviousRun]:
    """Return the repository's runs that are not running, newest first.

    Another repository may once have had the same path, so a run counts only if this one has its base commit.
    """
    found = []
    with log.locked():
        index = log.view()
        erasures = list(index.controls(ContentErased))
        for started in reversed(index.latest_starts(repo, MAX_RUNS)):
            if started["repo"] != repo or started["plain"] != (checkout is None):
                continue
            last = index.last_record(started["run"])
            if last is not None and last["type"] in _NOT_RUNNING:
                found.append(PreviousRun(log, started, last["step"], erasures))
    if checkout is None:
        return found
    bases = "".join(f"{base}\n" for base in {previous.started["base"] for previous in found}).encode()
    objects = checkout.git.run("cat-file", "--batch-check", feed=bases)[1].decode()
    return [previous for previous in found if f"{previous.started['base']} commit " in objects]
