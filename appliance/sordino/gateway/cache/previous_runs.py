"""A repository's earlier runs, and an index of each that can be deleted at any time."""

import json
import os
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from sordino._verify.content.frames import SALT_LINE
from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.home import make_folder, write_file
from sordino.log.content import content_path, recall_folder, text_places
from sordino.log.index import CONTROL, STARTS_IN
from sordino.log.screen import screen_of
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout

MAX_RUNS = 100  # Of one repository, so that looking back has a bound however long the log is.
_FORMAT = 1
_AT_REST = ("run.finished", "run.paused", "run.stopped")
Place = tuple[str, int, int]  # A text's digest, length and offset.


class PreviousRuns:
    """An earlier run, with its content as it was when this was made."""

    def __init__(self, log: Log, started: Record, step: int, erasures: list[Record]) -> None:
        self._log, self.started, self.run = log, started, started["run"]
        self._path = content_path(log.home, self.run)
        self._content = _stamp(self._path.stat())
        self._erased = [record["digests"] for record in erasures if record["of"] == self.run]
        self._stamp = [_FORMAT, step, len(self._erased), *self._content]

    def read(self, place: Place) -> bytes | None:
        """With its salt. None if the run's content has changed since, as it does by erasure."""
        name, length, offset = place
        with self._path.open("rb") as file:
            if _stamp(os.fstat(file.fileno())) != self._content:
                return None
            body = os.pread(file.fileno(), length + SALT_LINE, offset - SALT_LINE)
        if sha256(body).hexdigest() != name:
            raise SordinoError(f"{self._path} is damaged. Restore it from a backup.")
        return body

    def text(self, place: Place | None) -> bytes | None:
        body = place and self.read(place)
        return body[SALT_LINE:] if body else None

    def masked_text(self, place: Place) -> bytes:
        """Return a text to show to a person or to another run's agent."""
        return screen_of(self._log.home, self.run).read(place[0], quick=True)

    def index(self, name: str, build: Callable[[list[Record], dict[str, Place]], list[Any]]) -> list[Any]:
        """`build` gets the run's records, and the place of each text that is not erased."""
        log, path = self._log, recall_folder(self._log.home, self.run) / name
        try:
            seal, _, data = path.read_bytes().partition(b"\n")
        except FileNotFoundError:
            seal = data = b""
        if seal == self._seal(data):
            return list(json.loads(data))
        with log.locked():
            records = list(log.view().records_of(self.run))
            if self._has_changed():
                return []
            stored = {} if None in self._erased else text_places(log.home, self.run)
        # By the record, since an erasure that was cut off leaves the texts in the file.
        places = {digest: (digest, *stored[digest]) for digest in set(stored).difference(*filter(None, self._erased))}
        data = json.dumps(build(records, places)).encode()
        with log.locked():  # Erasure holds the lock too, so nothing that it removed is written back.
            if self._has_changed():
                return []
            make_folder(path.parent)
            write_file(path, self._seal(data) + b"\n" + data)
        return list(json.loads(data))

    def _has_changed(self) -> bool:
        return _stamp(self._path.stat()) != self._content

    def _seal(self, data: bytes) -> bytes:
        return sha256(json.dumps(self._stamp).encode() + data).hexdigest().encode()


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def earlier_runs(log: Log, repo: str, checkout: Checkout | None) -> list[PreviousRuns]:
    """Newest first. Another repository may have stood at the same path, so each run's base must be in this one."""
    found = []
    with log.locked():
        index = log.view()
        erasures = [json.loads(line) for _, line in index.lines_of({CONTROL}) if b'"content.erased"' in line[:100]]
        for started in map(json.loads, reversed(index.latest(STARTS_IN + repo, b'"step":0,', index.size, MAX_RUNS))):
            if (started["repo"], started["plain"]) == (repo, checkout is None):
                [last] = map(json.loads, index.latest(started["run"], started["run"].encode(), index.size, 1))
                found += [PreviousRuns(log, started, last["step"], erasures)] if last["type"] in _AT_REST else []
    if checkout is None:
        return found
    bases = "".join(f"{base}\n" for base in {past.started["base"] for past in found}).encode()
    said = checkout.git.run("cat-file", "--batch-check", feed=bases)[1].decode()
    return [past for past in found if f"{past.started['base']} commit " in said]
