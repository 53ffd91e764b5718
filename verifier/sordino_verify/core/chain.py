"""The log as bytes: order, links, MACs, keys, stubs and the tree, read once in constant memory."""

import json
import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO

from ..errors import Failure
from ..fast import split_lines
from ..records import Record, check_shape
from .keys import KeyHistory
from .lines import FORMAT, LINK_BYTES, MAC_SUFFIX, MAX_LINE, NO_LEAF, Mac, parse_record
from .notes import Checkpoint
from .tree import Frontier, leaf_hash, leaf_hashes

_STUB = re.compile(rb'\{"skip":([1-9][0-9]{0,18}),"hash":"([0-9a-f]{64})"\}')
_BLOCK = 1 << 15

_Row = tuple[bytes, ...]  # As `split_lines` gives it.


class Chain:
    keys: KeyHistory  # From the genesis on.

    def __init__(self, checkpoint: Checkpoint, hmac_keys: Sequence[bytes]) -> None:
        self.checkpoint = checkpoint
        self.tree = Frontier()
        self.hidden = 0
        self.torn = False
        self.last_time = ""
        self.roots: dict[int, bytes] = {}  # At each size that `watch` was given, unless a stub spans it.
        self._macs = map(Mac, hmac_keys)
        self.mac = next(self._macs, None)  # None at the end, unless every record's MAC was checked.
        self._watched: list[int] = []
        self._previous: bytes | None = NO_LEAF  # None after a stub of several records.
        self._leaves: list[bytes] = []  # Checked, and not yet in the tree.
        self.watch(checkpoint.size)

    def watch(self, size: int) -> None:
        if size:
            insort(self._watched, size)

    def records(self, log: IO[bytes]) -> Iterator[tuple[Record, bytes]]:
        """Each shown record, with its line. A record may come without its `prev` and `mac`."""
        return chain.from_iterable(self._stretches(log))

    def root(self, size: int) -> bytes:
        """The root just before or just after the record that was handed out last."""
        self._grow(size)
        return self.tree.root()

    def _grow(self, size: int | None = None) -> None:
        tree, watched = self.tree, self._watched
        size = tree.size + len(self._leaves) if size is None else size
        stops = watched[bisect_left(watched, tree.size) : bisect_right(watched, size)]
        for stop in [*stops, size]:
            count = stop - tree.size
            tree.extend(self._leaves[:count])
            del self._leaves[:count]
            if stop in stops:
                self.roots[stop] = tree.root()

    def _blocks(self, log: IO[bytes]) -> Iterator[list[_Row]]:
        while not self.torn and (block := log.read(_BLOCK)):
            block += log.readline(MAX_LINE + 1 - len(block.rpartition(b"\n")[2]))
            whole = block.rfind(b"\n") + 1
            yield split_lines(block, 0, whole)
            if len(block) - whole > MAX_LINE:
                raise Failure("chain", f"a line is longer than the limit of {MAX_LINE} bytes", self.tree.size)
            self.torn = whole < len(block)

    def _stretches(self, log: IO[bytes]) -> Iterator[Iterable[tuple[Record, bytes]]]:
        for rows in (blocks := self._blocks(log)):
            start, fields = 0, [row[2] for row in rows] + [b""]
            while start < len(rows):
                end = max(fields.index(b"", start), start + 1)  # All the usual lines from here, or one other.
                if fields[start] and (passed := self._quick(rows[start:end])):
                    yield passed
                    self._grow()
                else:
                    for at in range(start, end):
                        yield self._full(rows[at][0], chain(islice(rows, at + 1, None), chain.from_iterable(blocks)))
                        self._grow()
                start = end
        self._finish()

    def _quick(self, rows: list[_Row]) -> Iterable[tuple[Record, bytes]] | None:
        """Pass all of these usual lines at once, or none. Only the full check says what is wrong."""
        lines, bodies, fields, links, macs = zip(*rows, strict=True)
        seq, mac, claimed = self.tree.size, self.mac, b"".join(macs)
        if seq == 0 or self._previous is None:
            return None
        try:
            records = json.loads(f"[{b'},'.join(fields).decode()}}}]")
        except ValueError:
            return None
        leaves = leaf_hashes(lines)
        previous = [self._previous, *leaves[:-1]]
        if [record["seq"] for record in records] != list(range(seq, seq + len(lines))):
            return None
        if b"".join(links) != b"".join([leaf[:LINK_BYTES] for leaf in previous]).hex().encode():
            return None
        if mac and claimed != mac.of_each(previous, bodies).encode():
            return None
        if not mac and claimed.translate(None, b"0123456789abcdef"):
            return None
        self._leaves, self._previous, self.last_time = leaves, leaves[-1], records[-1]["time"]
        return zip(records, lines, strict=True)

    def _full(self, line: bytes, later: Iterator[_Row]) -> list[tuple[Record, bytes]]:
        seq, previous = self.tree.size, self._previous
        if line.startswith(b'{"skip"'):
            self._previous = self._stub(line)
            return []
        record = parse_record(line, seq)
        if record["seq"] != seq:
            reason = f"record {record['seq']} stands in its place: records were removed, added or moved"
            raise Failure("chain", reason, seq)
        if previous is None:
            raise Failure("chain", "the stub before this record must hide a single record", seq)
        if self.mac and self.mac.of(previous, line[:-MAC_SUFFIX]) != record["mac"]:
            raise Failure("mac", "the MAC is wrong: the record was changed, or the HMAC key is another", seq)
        if "prev" in record and record["prev"] != previous[:LINK_BYTES].hex():
            raise _broken_link(seq, line, next(later, [b""])[0])
        self._admit(record)
        self._previous, self.last_time = leaf_hash(line), record["time"]
        self._leaves = [self._previous]
        return [(record, line)]

    def _stub(self, line: bytes) -> bytes | None:
        """Return the hidden leaf's hash, where the stub hides just one."""
        seq, found = self.tree.size, _STUB.fullmatch(line)
        width = int(found[1]) if found else 0
        if not found or seq == 0 or width & (width - 1) or seq % width:
            raise Failure("chain", "the stub is malformed, or does not stand for an aligned subtree", seq)
        digest = bytes.fromhex(found[2].decode())
        self.tree.push(digest, width)
        self.hidden += width
        return digest if width == 1 else None

    def _admit(self, record: Record) -> None:
        seq, kind = record["seq"], record["type"]
        if (seq == 0) != (kind == "genesis"):
            raise Failure("chain", "the first record, and no other, must be the genesis", seq)
        if seq == 0 and record.get("format") != FORMAT:
            raise Failure("chain", f"the log is not of format {FORMAT}. Use a newer verifier", 0)
        check_shape(record, seq)
        if kind == "genesis":
            self.keys = KeyHistory(record["key"])
            if record["origin"] != self.keys.origin:
                raise Failure("chain", "the log's key is not named for the log's origin", 0)
        elif kind == "key.rotated":
            if record["root"] != self.tree.root().hex():
                raise Failure("signature", "the key rotation was signed for another history", seq)
            self.keys.rotate(record)
        elif kind == "hmac.rotated":
            self.mac = next(self._macs, None)

    def _finish(self) -> None:
        size, signed = self.tree.size, self.checkpoint.size
        if size < signed or size == 0:
            reason = f"the log ends here, but the checkpoint covers {signed} records: its end was cut off"
            raise Failure("tree", reason, size)
        self.keys.check(self.checkpoint)
        if self.roots.get(signed) != self.checkpoint.root:
            reason = (
                f"the first {signed} records do not give the checkpoint's root: this one, or one before, was changed"
            )
            raise Failure("tree", reason, max(signed - 1, 0))


def _broken_link(seq: int, line: bytes, following: bytes) -> Failure:
    """The link in the following line tells a changed record from a changed link to it."""
    own = b'"prev":"%s"' % leaf_hash(line)[:LINK_BYTES].hex().encode()
    culprit = seq if seq == 0 or (b'"prev":"' in following and own not in following) else seq - 1
    return Failure("chain", "the record was changed: the next one links to other bytes", culprit)
