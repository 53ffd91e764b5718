"""The optional fast path: checks ordinary lines in batches, which about halves the time for a long log.

An auditor need not read this file. The verifier works without it, `--no-fast-path` turns it off, and a property test
holds it equal to the plain path. It can only accept lines: any line that it does not accept goes to the plain path,
which alone says what is wrong.

A line is ordinary if it matches one pattern, built from the classes in records.py: a run's record, spelt exactly as the
appliance writes it. Such a line, if it is JSON at all, is strict JSON of the right shape.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from hashlib import sha256
from itertools import chain, islice
from operator import add
from typing import Any

from .core.chain import Chain
from .core.lines import LINK_BYTES
from .core.tree import Frontier
from .records import RUN_TYPES, Count, Name, Record, Time, layout_of
from .shapes import members_pattern, shape_of

Row = tuple[bytes, ...]  # As `split_lines` returns it.
NewHasher = Callable[[], Any]

# Copying a hasher is quicker than making one.
_new_leaf = sha256(b"\x00").copy
_new_node = sha256(b"\x01").copy


def _type_pattern(kind: str) -> str:
    layout = layout_of(kind)
    fields = members_pattern({"run": shape_of(Name), "step": shape_of(Count)} | layout.required)
    for name in ("named_model", "environment"):  # Nearly every record that may have one of these does.
        if name in layout.occasional:
            fields += f"(?:,{members_pattern({name: layout.occasional[name]})}|)"
    return f'{re.escape(kind)}",{fields}'


@cache  # It takes long to compile.
def _line_pattern() -> re.Pattern[bytes]:
    header = members_pattern({"seq": shape_of(Count), "time": shape_of(Time)})
    kinds = "|".join(_type_pattern(kind) for kind in RUN_TYPES if layout_of(kind).required)
    # With a third range, `re` looks a digit up in a table, which is much quicker. The byte FF is never UTF-8.
    fields = rf'\{{{header},"type":"(?:{kinds})'.replace("[0-9a-f]", r"[0-9a-f\xff]")
    return re.compile(rf'((({fields}),"prev":"(.{{16}}+)"),"mac":"(.{{64}}+)"\}}|.*)\n'.encode())


def split_lines(block: bytes, *span: int) -> list[Row]:
    """Return every line, as (line, what its MAC covers, its fields up to `prev`, prev, mac).

    The last four are empty unless the line is ordinary. Even then, prev and mac may be any bytes.
    """
    return _line_pattern().findall(block, *span)


def digests(new_hasher: NewHasher, messages: Iterable[bytes]) -> list[bytes]:
    """Return the digest of each message."""
    found = []
    for message in messages:
        hasher = new_hasher()
        hasher.update(message)
        found.append(hasher.digest())
    return found


def leaf_hashes(entries: Iterable[bytes]) -> list[bytes]:
    """Return what `leaf_hash` would for each entry."""
    return digests(_new_leaf, entries)


@lru_cache(4)
def _hmac_hashers(key: bytes) -> tuple[NewHasher, NewHasher]:
    """Return HMAC's inner and outer hasher (RFC 2104). Hashing the padded key only once halves the cost of a line."""
    block = (sha256(key).digest() if len(key) > 64 else key).ljust(64, b"\0")
    return sha256(bytes(byte ^ 0x36 for byte in block)).copy, sha256(bytes(byte ^ 0x5C for byte in block)).copy


def macs_of(key: bytes, previous_leaves: Iterable[bytes], bodies: Iterable[bytes]) -> str:
    """Return what `Mac.of` would for each line, joined."""
    inner, outer = _hmac_hashers(key)
    return b"".join(digests(outer, digests(inner, map(add, previous_leaves, bodies)))).hex()


def extend(tree: Frontier, leaves: list[bytes]) -> None:
    """Do what pushing each leaf would, but a level at a time."""
    level, carry = leaves, tree.size
    peaks = []
    while level:
        if carry & 1:
            level = [tree.peaks.pop(), *level]
        if len(level) & 1:
            peaks.append(level[-1])
        level = digests(_new_node, map(add, level[::2], level[1::2]))
        carry >>= 1
    tree.peaks += reversed(peaks)
    tree.size += len(leaves)


class FastChain(Chain[Record]):
    """It gives what `Chain` gives, except that a record other than `landed` may lack its `prev` and `mac`."""

    def records(self, blocks: Iterable[bytes]) -> Iterator[tuple[Record, bytes]]:
        self._pending: list[bytes] = []  # Leaves that are checked, and not yet in the tree.
        self._stops = sorted(self._watched)
        return chain.from_iterable(self._batches(blocks))

    def root(self, size: int) -> bytes:
        if not self._pending:
            return super().root(size)
        self._grow(size)
        return self.tree.root()

    def _grow(self, size: int) -> None:
        """Move pending leaves into the tree until it has this size, keeping the root at each watched size."""
        tree = self.tree
        stops = self._stops[bisect_right(self._stops, tree.size) : bisect_right(self._stops, size)]
        for stop in [*stops, size]:
            count = stop - tree.size
            extend(tree, self._pending[:count])
            del self._pending[:count]
            if stop in stops:
                self.roots[stop] = tree.root()

    def _rows(self, blocks: Iterable[bytes]) -> Iterator[list[Row]]:
        for block in blocks:
            end = block.rfind(b"\n") + 1
            yield split_lines(block, 0, end)
            self._take_rest(block[end:])

    def _batches(self, blocks: Iterable[bytes]) -> Iterator[Iterable[tuple[Record, bytes]]]:
        rows_by_block = self._rows(blocks)
        for rows in rows_by_block:
            fields = [row[2] for row in rows] + [b""]
            start = 0
            while start < len(rows):
                end = max(fields.index(b"", start), start + 1)  # All the ordinary lines from here, or one other.
                if fields[start] and (accepted := self._accept(rows[start:end])):
                    yield accepted
                    self._grow(self.tree.size + len(self._pending))
                else:
                    for at in range(start, end):
                        later = chain(islice(rows, at + 1, None), chain.from_iterable(rows_by_block))
                        yield self._take_line(rows[at][0], (row[0] for row in later))
                start = end
        self._finish()

    def _accept(self, rows: list[Row]) -> Iterable[tuple[Record, bytes]] | None:
        """Return all of these ordinary lines as records, or None if anything about one of them is wrong."""
        lines, bodies, fields, links, macs = zip(*rows, strict=True)
        seq = self.tree.size
        if seq == 0 or self._last_leaf is None:
            return None
        try:
            records = json.loads(f"[{b'},'.join(fields).decode()}}}]")
        except ValueError:
            return None
        leaves = leaf_hashes(lines)
        previous = [self._last_leaf, *leaves[:-1]]
        if [record["seq"] for record in records] != list(range(seq, seq + len(lines))):
            return None
        if b"".join(links) != b"".join([leaf[:LINK_BYTES] for leaf in previous]).hex().encode():
            return None
        claimed = b"".join(macs)
        if self.mac and claimed != macs_of(self.mac.key, previous, bodies).encode():
            return None
        if not self.mac and claimed.translate(None, b"0123456789abcdef"):
            return None
        for record in records:
            if record["type"] == "landed":  # The summary shows it whole.
                at = record["seq"] - seq
                record |= {"prev": links[at].decode(), "mac": macs[at].decode()}
        self._pending = leaves
        self._last_leaf = leaves[-1]
        self.last_time = records[-1]["time"]
        return zip(records, lines, strict=True)
