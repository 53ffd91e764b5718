"""Answers across runs without reading the log: `catalog.sqlite`, which can be deleted at any time."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from sordino._verify.core.tree import leaf_hash
from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.log.writer import Log

from .rollup import TABLES, VERSION, Rollup

Rows = list[tuple[Any, ...]]
Query = tuple[str, Sequence[object]]
_BATCH = 16 << 20  # Bytes of the log in one transaction, so that a rebuild that is cut off keeps its work.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class _Stale(Exception):
    """The catalog is of another log, or of another version."""


def _place(database: sqlite3.Connection, file: IO[bytes]) -> int:
    """Each line carries a MAC of the one before, so a last line that still fits stands for all that was read."""
    if database.execute("PRAGMA user_version").fetchone()[0] != VERSION:
        raise _Stale
    end, length, leaf = database.execute("SELECT * FROM place").fetchone()
    if end and leaf_hash(os.pread(file.fileno(), length, end - length)) != leaf:
        raise _Stale
    return int(end)


def _take_in(database: sqlite3.Connection, path: Path, end: int, most: int | None) -> None:
    with path.open("rb") as file:
        file.seek(offset := _place(database, file))
        end = end if most is None else min(end, offset + most)
        while offset < end:
            rollup, stop, line = Rollup(database), min(end, offset + _BATCH), b""
            while offset < stop:
                line = file.readline()
                try:
                    rollup.feed(json.loads(line))
                except (ValueError, LookupError, TypeError):
                    raise SordinoError(f"{path} cannot be read at byte {offset}. Run: sordino verify") from None
                offset += len(line)
            with database:
                rollup.store()
                database.execute("UPDATE place SET end = ?, length = ?, leaf = ?", (offset, len(line), leaf_hash(line)))


def _answer(home: Path, end: int, queries: Iterable[Query], most: int | None, anew: bool = False) -> list[Rows]:
    # The caller's lock on the file does the work of SQLite's own, which give up after a while.
    with closing(sqlite3.connect((home / "catalog.sqlite").absolute().as_uri() + "?nolock=1", uri=True)) as database:
        if anew:
            database.executescript(f"BEGIN; {TABLES} COMMIT;")
        _take_in(database, home / "log.jsonl", end, most)
        return [database.execute(*query).fetchall() for query in queries]


def _ask(log: Log, queries: Sequence[Query], most: int | None = None) -> list[Rows]:
    with log.locked():
        end = (log.home / "log.jsonl").stat().st_size
    with open(os.open(log.home / "catalog.sqlite", os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if most else 0))
        try:
            return _answer(log.home, end, queries, most)
        except (_Stale, sqlite3.DatabaseError) as error:
            if isinstance(error, sqlite3.DatabaseError) and error.sqlite_errorcode & 0xFF not in _DAMAGE:
                raise
        file.truncate(0)
        return _answer(log.home, end, queries, most, anew=True)


def ask(log: Log, *queries: Query) -> list[Rows]:
    """The rows of each query, all as of one moment. See rollup.py for the tables."""
    return _ask(log, queries)


def keep_up(log: Log) -> None:
    """For the end of a run, which should wait neither for a whole rebuild nor for someone else's."""
    try:
        _ask(log, (), 4 * _BATCH)
    except BlockingIOError:
        return  # Whoever holds it is catching up, and the next question takes in the rest.


def counters(log: Log) -> list[Record]:
    """How many records of each type there are, by cause, result or the like, and the time that they report."""
    [rows] = ask(log, ("SELECT type, label, sum(count), sum(ms) FROM counters GROUP BY type, label", ()))
    return [dict(zip(("type", "label", "count", "ms"), row, strict=True)) for row in rows]


def landed(log: Log, objects: Iterable[str]) -> dict[str, list[int]]:
    """For each git id, the records that landed that commit or that blob."""
    names = list(objects)
    found = ask(log, *(("SELECT seq FROM landed WHERE object = ?", (bytes.fromhex(name),)) for name in names))
    return {name: [seq for (seq,) in rows] for name, rows in zip(names, found, strict=True)}
