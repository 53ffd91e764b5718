"""Answers questions across runs without reading the log, from `catalog.sqlite`. That can be deleted at any time."""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from sordino._verify.core.tree import leaf_hash
from sordino.errors import SordinoError
from sordino.log.scan import parse_line
from sordino.log.writer import Log

from .catalog_tables import TABLES, VERSION, Batch

Rows = list[tuple[Any, ...]]
Query = tuple[str, Sequence[object]]
_BATCH = 16 << 20  # Bytes of the log in one transaction, so that a rebuild that is cut off keeps its work.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class _Stale(Exception):
    """The catalog is of another log, or of another version."""


def _place(database: sqlite3.Connection, file: IO[bytes]) -> int:
    """Return how many bytes of the log the catalog has taken in. Raises _Stale if they are not of this log.

    Each line has a MAC that covers the line before, so a last line that still fits stands for all that was read.
    """
    if database.execute("PRAGMA user_version").fetchone()[0] != VERSION:
        raise _Stale
    end, length, leaf = database.execute("SELECT * FROM place").fetchone()
    if end and leaf_hash(os.pread(file.fileno(), length, end - length)) != leaf:
        raise _Stale
    return int(end)


def _take_in(database: sqlite3.Connection, path: Path, end: int, most: int | None) -> None:
    """Add the log up to the offset `end` to the catalog, but no more than `most` bytes of it."""
    with path.open("rb") as file:
        offset = _place(database, file)
        file.seek(offset)
        end = end if most is None else min(end, offset + most)
        while offset < end:
            batch, line = Batch(database), b""
            stop = min(end, offset + _BATCH)
            while offset < stop:
                line = file.readline()
                try:
                    batch.feed(parse_line(line))
                except (ValueError, LookupError, TypeError):
                    raise SordinoError(
                        f"{path} cannot be read at byte {offset}. To find the damage, run: sordino audit verify"
                    ) from None
                offset += len(line)
            with database:
                batch.store()
                database.execute("UPDATE place SET end = ?, length = ?, leaf = ?", (offset, len(line), leaf_hash(line)))


def _answer(home: Path, end: int, queries: Iterable[Query], most: int | None, create: bool = False) -> list[Rows]:
    # The caller's lock on the file does the work of SQLite's own, which give up after a while.
    with closing(sqlite3.connect((home / "catalog.sqlite").absolute().as_uri() + "?nolock=1", uri=True)) as database:
        if create:
            database.executescript(f"BEGIN; {TABLES} COMMIT;")
        _take_in(database, home / "log.jsonl", end, most)
        return [database.execute(*each).fetchall() for each in queries]


def _update_and_query(log: Log, queries: Sequence[Query], most: int | None = None) -> list[Rows]:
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
        return _answer(log.home, end, queries, most, create=True)


def query(log: Log, *queries: Query) -> list[Rows]:
    """Return the rows of each query, all as of one moment. catalog_tables.py has the tables."""
    return _update_and_query(log, queries)


def catch_up(log: Log) -> None:
    """Add recent records to the catalog, at the end of a run.

    It waits neither for a whole rebuild nor for another's.
    """
    try:
        _update_and_query(log, (), 4 * _BATCH)
    except BlockingIOError:
        return  # Whoever holds it is catching up, and the next question takes in the rest.


def landed(log: Log, objects: Iterable[str]) -> dict[str, list[int]]:
    """Return, for each git id, the numbers of the records that landed that commit or blob."""
    names = list(objects)
    found = query(log, *(("SELECT seq FROM landed WHERE object = ?", (bytes.fromhex(name),)) for name in names))
    return {name: [seq for (seq,) in rows] for name, rows in zip(names, found, strict=True)}
