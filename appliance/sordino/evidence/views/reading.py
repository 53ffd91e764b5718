"""A run's records and texts, for a viewer that must never hold up a run."""

import json
from collections.abc import Iterator
from itertools import islice

from sordino._verify.records import Record
from sordino.errors import NotFound
from sordino.log.index import TILE, run_and_step
from sordino.log.screen import screen_of
from sordino.log.writer import Log

ERASED = b"[erased]"
MAX_SHOWN = 2 << 20
_BATCH = 4 * TILE  # Lines read each time that the lock is taken.


def last_step(log: Log, run: str) -> int:
    with log.locked():
        step = log.view().last_step(run) if run else None
    if step is None:
        raise NotFound(f"the log has no run `{run[:100]}`. See: sordino log")
    return step


def _batch(log: Log, run: str, start: int, most: int) -> list[tuple[int, bytes]]:
    with log.locked():
        return list(islice((found for found in log.view().lines_of({run}, start) if found[0] >= start), most))


def _start_of(log: Log, run: str, step: int) -> int:
    """A record's number at or before that step's. It looks back from the end, where a follower is."""
    with log.locked():
        size, back = log.view().size, TILE
    while step and back < size:
        if any(run_and_step(line)[1] <= step for _, line in _batch(log, run, size - back, 1)):
            return size - back
        back *= 2
    return 0


def records_of(log: Log, run: str, after_step: int = -1) -> Iterator[Record]:
    if last_step(log, run) <= after_step:
        return
    start = _start_of(log, run, max(0, after_step + 1))
    while batch := _batch(log, run, start, _BATCH):
        yield from (json.loads(line) for _, line in batch if run_and_step(line)[1] > after_step)
        start = batch[-1][0] + 1


def record_at(log: Log, seq: int) -> Record:
    with log.locked():
        line = log.view().line(seq)
    return dict(json.loads(line))


class Texts:
    """A run's texts for display, with their credentials masked."""

    def __init__(self, log: Log, run: str) -> None:
        self.screen = screen_of(log.home, run)

    def read(self, digest: str) -> bytes:
        return self.screen.read(digest)

    def text(self, digest: str, quick: bool = False) -> str:
        """Return as much of a text as a viewer can take. For `quick`, see `Screen.read`."""
        data = self.screen.read(digest, quick)
        text = data[:MAX_SHOWN].decode(errors="replace")
        if len(data) > MAX_SHOWN:
            text += f"\n[{len(data) - MAX_SHOWN:,} more bytes are in the log's content]"
        return text


def pick(record: Record, *names: str) -> Record:
    return {name: record[name] for name in names}


def model_of(setup: Record, agent: str) -> str | None:
    """`setup` is the record that began the run, or that last resumed it."""
    endpoint = setup["agents"].get(agent, {}).get("endpoint")
    return setup["endpoints"][endpoint]["model"] if endpoint else None
