"""Random access to the log, without reading all of it. Deleting the index loses nothing.

The log is cut into tiles of 256 records. For each whole tile the index keeps where it ends, which runs
appear in it, its earliest and latest time, and the subtree hashes that it completes. The last, partial tile is read
from the log.
"""

import json
import re
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from sordino._verify.core.seals import in_range
from sordino._verify.core.tree import fold, leaf_hash, node_hash, subtrees
from sordino._verify.records import Record

TILE = 256
# Lines are found by their run, or by one of these, which no run's name can be.
CONTROL, KEYS, STARTS, ERASURES = "#control", "#keys", "#starts", "#erasures"
REJECTIONS = "#rejections"  # Signed ones.
CONFIRMATIONS = "#confirmations"  # Decisions that were made with no key.
STARTS_IN = "#starts "  # Followed by a repository.
HISTORY = "#history "  # Followed by whose it is.
COPIES = "#copies "  # Followed by the run whose text was copied.
_HEAD = re.compile(rb'\{"seq":\d+,"time":"[^"]*","type":"([^"]*)"(?:,"run":"([^"]+)","step":(\d+))?')
_LEARNED = re.compile(rb'"measured":\{"of":"([0-9a-f]{64})","learned":true')
_SOURCE = re.compile(rb'\{"run":"([^"]+)"')
_REPO = re.compile(rb'"repo":("(?:[^"\\]|\\.)*+"),"plain":')
_VERSION = 4  # Of the labels and the tables.
_TABLES = """
CREATE TABLE IF NOT EXISTS tiles (tile INTEGER PRIMARY KEY, end INTEGER);
CREATE TABLE IF NOT EXISTS nodes (width INTEGER, start INTEGER, hash BLOB, PRIMARY KEY (width, start)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS members (run TEXT, tile INTEGER, PRIMARY KEY (run, tile)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS times (tile INTEGER PRIMARY KEY, earliest TEXT, latest TEXT);
"""
_CLEAR = "BEGIN; DELETE FROM tiles; DELETE FROM nodes; DELETE FROM members; DELETE FROM times; COMMIT;"


def run_and_step(line: bytes) -> tuple[str, int]:
    head = _HEAD.match(line)
    return (head[2].decode(), int(head[3])) if head and head[2] else (CONTROL, 0)


def _time(line: bytes) -> str:
    start = line.find(b'"time":"') + len(b'"time":"')
    return line[start : line.find(b'"', start)].decode(errors="replace")


def labels(line: bytes) -> tuple[str, ...]:
    head = _HEAD.match(line)
    if head and head[2]:
        if head[1] == b"agent.finished" and (learned := _LEARNED.search(line)):
            return head[2].decode(), HISTORY + learned[1].decode()
        if head[1] in (b"model.reply", b"attempt.started") and (b'"cached":' in line or b'"similar":' in line):
            return head[2].decode(), *(COPIES + run.decode() for run in _SOURCE.findall(line, head.end()))
        if head[1] == b"approval.signed" and b',"decision":"reject",' in line:
            return head[2].decode(), REJECTIONS
        if head[1] == b"confirmation.given":
            return head[2].decode(), CONFIRMATIONS
        if head[3] == b"0":
            return head[2].decode(), STARTS, *(STARTS_IN + json.loads(repo) for repo in _REPO.findall(line))
        return (head[2].decode(),)
    if head and head[1] == b"content.erased":
        return CONTROL, ERASURES
    return (CONTROL, KEYS) if head and head[1].startswith((b"key.", b"hmac.")) else (CONTROL,)


def _levels(lines: list[bytes]) -> dict[int, list[bytes]]:
    """Every whole subtree's hash within one tile, by width."""
    width, row = 1, [leaf_hash(line) for line in lines]
    levels = {}
    while row:
        levels[width] = row
        width, row = width * 2, [node_hash(*pair) for pair in zip(row[::2], row[1::2], strict=False)]
    return levels


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60, check_same_thread=False)
    database.executescript(_TABLES)
    return database


class Index:
    """Shows the log as it was at the last `update`."""

    def __init__(self, home: Path) -> None:
        self._log = home / "log.jsonl"
        self._path = home / "index.sqlite"
        try:
            self._db = _connect(self._path)
        except sqlite3.DatabaseError:  # It holds nothing that the log does not.
            self._path.unlink(missing_ok=True)
            self._db = _connect(self._path)
        self._tiles = self.size = 0
        self._tail: list[bytes] = []
        self._tile = lru_cache(8)(self._read_tile)
        self._hashes = lru_cache(8)(lambda tile, _size: _levels(self._lines(tile)))
        if self._db.execute("PRAGMA user_version").fetchone()[0] != _VERSION:
            self.clear()
            self._db.execute(f"PRAGMA user_version = {_VERSION}")

    def update(self, end: int) -> None:
        """Take in the log up to the byte offset `end`. The caller holds the log's lock."""
        last = self._db.execute("SELECT tile + 1, end FROM tiles ORDER BY tile DESC LIMIT 1").fetchone()
        self._tiles, offset = last or (0, 0)
        with self._db, self._log.open("rb") as log:
            log.seek(offset)
            lines: list[bytes] = []
            while offset < end and (line := log.readline()):
                offset += len(line)
                lines.append(line[:-1])
                if len(lines) == TILE:
                    self._add_tile(lines, offset)
                    lines = []
        self._tail = lines
        self.size = self._tiles * TILE + len(lines)

    def _add_tile(self, lines: list[bytes], end: int) -> None:
        tile = self._tiles
        self._db.execute("INSERT INTO tiles VALUES (?, ?)", (tile, end))
        runs = {label for line in lines for label in labels(line)}
        self._db.executemany("INSERT INTO members VALUES (?, ?)", [(run, tile) for run in runs])
        seconds = [_time(line)[:19] for line in lines]  # The clock may have been set back.
        self._db.execute("INSERT OR REPLACE INTO times VALUES (?, ?, ?)", (tile, min(seconds), max(seconds)))
        start, width, digest = tile * TILE, TILE, _levels(lines)[TILE][0]
        while True:
            self._db.execute("INSERT INTO nodes VALUES (?, ?, ?)", (width, start, digest))
            if not start & width:
                break
            start -= width
            digest, width = node_hash(self.subtree(start, width), digest), width * 2
        self._tiles += 1

    def _read_tile(self, tile: int) -> list[bytes]:
        before = self._db.execute("SELECT end FROM tiles WHERE tile = ?", (tile - 1,)).fetchone()
        with self._log.open("rb") as log:
            log.seek(before[0] if before else 0)
            return [line[:-1] for line in islice(log, TILE)]

    def _lines(self, tile: int) -> list[bytes]:
        return self._tile(tile) if tile < self._tiles else self._tail

    def line(self, seq: int) -> bytes:
        return self._lines(seq // TILE)[seq % TILE]

    def subtree(self, start: int, width: int) -> bytes:
        if width < TILE:
            tile = start // TILE
            return self._hashes(tile, min(self.size, (tile + 1) * TILE))[width][start % TILE // width]
        found = self._db.execute("SELECT hash FROM nodes WHERE width = ? AND start = ?", (width, start)).fetchone()
        if not found:
            raise sqlite3.DatabaseError("a subtree is missing from the index")
        return bytes(found[0])

    def peaks(self, start: int, end: int) -> list[bytes]:
        return [self.subtree(*part) for part in subtrees(start, end)]

    def root(self, size: int) -> bytes:
        return fold(self.peaks(0, size))

    def proof(self, seq: int, size: int) -> list[bytes]:
        """The hashes beside the path from a leaf to the root, nearest first."""
        siblings = (((seq >> level ^ 1) << level, 1 << level) for level in range((size - 1).bit_length()))
        return [fold(self.peaks(start, min(start + width, size))) for start, width in siblings if start < size]

    def lines_of(self, runs: set[str], near: int = 0) -> Iterator[tuple[int, bytes]]:
        """Each line of these runs with its number, in the log's order. It may skip those before `near`."""
        query = "SELECT tile FROM members WHERE run = ? AND tile >= ? AND tile < ?"
        tiles = {tile for run in runs for (tile,) in self._db.execute(query, (run, near // TILE, self._tiles))}
        for tile in [*sorted(tiles), self._tiles]:
            for seq, line in enumerate(self._lines(tile), tile * TILE):
                if not runs.isdisjoint(labels(line)):
                    yield seq, line

    def records_of(self, run: str) -> Iterator[Record]:
        return (json.loads(line) for _, line in self.lines_of({run}))

    def runs_active(self, start: str | None, end: str | None) -> set[str]:
        """Return the runs that have a record at or after `start` and before `end`."""
        query = "SELECT tile FROM times WHERE latest >= ? AND earliest <= ? AND tile < ?"
        tiles = [tile for (tile,) in self._db.execute(query, ((start or "0")[:19], (end or "9")[:19], self._tiles))]
        found = {CONTROL}
        for tile in [*tiles, self._tiles]:
            for line in self._lines(tile):
                run = run_and_step(line)[0]
                if run not in found and in_range(_time(line), start, end):
                    found.add(run)
        return found - {CONTROL}

    def latest(self, label: str, word: bytes, before: int, most: int) -> list[bytes]:
        """The last lines with this label, oldest first. Each holds `word`. It reads about a tile for each, at most."""
        query = "SELECT tile FROM members WHERE run = ? AND tile < ? ORDER BY tile DESC LIMIT ?"
        edge = min(before // TILE, self._tiles)
        tiles = [edge, *(tile for (tile,) in self._db.execute(query, (label, edge, most)))]
        lines = (line for tile in tiles for line in reversed(self._lines(tile)[: before - tile * TILE]))
        return list(islice((line for line in lines if word in line and label in labels(line)), most))[::-1]

    def _last_line(self, label: str) -> bytes | None:
        word = b'"step":0,' if label == STARTS else label.encode(errors="replace")
        return next(iter(self.latest(label, word, self.size, 1)), None)

    def last_step(self, run: str) -> int | None:
        line = self._last_line(run) if run.isascii() and not run.startswith("#") else None
        return run_and_step(line)[1] if line else None

    def latest_run(self) -> str | None:
        line = self._last_line(STARTS)
        return run_and_step(line)[0] if line else None

    def clear(self) -> None:
        try:
            self._db.executescript(_CLEAR)
        except sqlite3.DatabaseError:
            self._db.close()
            self._path.unlink(missing_ok=True)
            self._db = _connect(self._path)
        self._tile.cache_clear()
        self._hashes.cache_clear()

    def close(self) -> None:
        self._db.close()
