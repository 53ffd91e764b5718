"""Checks the log as bytes, in one pass and constant memory: order, links, MACs, keys, stubs and the tree.

This is step 1 of SPEC.md, section 8.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from ..errors import Failure
from .keys import KeyHistory
from .lines import FORMAT, LINK_BYTES, MAC_SUFFIX, MAX_LINE, NO_LEAF, JsonObject, Mac, parse_record
from .notes import Checkpoint
from .tree import Frontier, leaf_hash

R = TypeVar("R")
# Takes a parsed line and its number. It raises Failure unless the line has the fields of its type.
ShapeCheck = Callable[[JsonObject, int | None], R]

_STUB = re.compile(rb'\{"skip":([1-9][0-9]{0,18}),"hash":"([0-9a-f]{64})"\}')


class Chain(Generic[R]):
    """Nothing that `records` yields is tied to the checkpoint until it has ended without raising."""

    keys: KeyHistory  # It is set by the genesis.

    def __init__(self, checkpoint: Checkpoint, hmac_keys: Sequence[bytes], check_shape: ShapeCheck[R]) -> None:
        self.checkpoint = checkpoint
        self.tree = Frontier()
        self.hidden = 0  # How many records stubs stand for.
        self.torn = False  # The log ends in half a line.
        self.last_time = ""
        self.roots: dict[int, bytes] = {}  # At each size that `watch` was given, unless a stub spans it.
        self._later_macs = map(Mac, hmac_keys)
        self.mac = next(self._later_macs, None)  # At the end this is None, unless every record's MAC was checked.
        self._check_shape = check_shape
        self._watched = {checkpoint.size}
        self._last_leaf: bytes | None = NO_LEAF  # None after a stub of several records.

    def watch(self, size: int) -> None:
        """Keep the root at this size in `roots`. Call it before `records`."""
        self._watched.add(size)

    def records(self, blocks: Iterable[bytes]) -> Iterator[tuple[R, bytes]]:
        """Yield each record that is shown, with its line. Every block but the last must end at the end of a line."""
        lines = (line for block in blocks for line in self._whole_lines(block))
        for line in lines:
            yield from self._take_line(line, lines)
        self._finish()

    def root(self, size: int) -> bytes:
        """Return the root just before, or just after, the record that was yielded last."""
        tree = Frontier(self.tree.size, self.tree.peaks)
        if size > tree.size and self._last_leaf:
            tree.push(self._last_leaf)
        return tree.root()

    def _whole_lines(self, block: bytes) -> Iterator[bytes]:
        *lines, rest = block.split(b"\n")
        yield from lines
        self._take_rest(rest)

    def _take_rest(self, rest: bytes) -> None:
        """Take what follows a block's last line end."""
        if len(rest) > MAX_LINE:
            raise Failure("chain", f"a line is longer than the limit of {MAX_LINE} bytes", self.tree.size)
        self.torn = bool(rest)

    def _take_line(self, line: bytes, later_lines: Iterator[bytes]) -> Iterator[tuple[R, bytes]]:
        if line.startswith(b'{"skip"'):
            self._take_stub(line)
            return
        record = self._check_record(line, later_lines)
        self._last_leaf = leaf = leaf_hash(line)
        yield record, line
        self._push(leaf)

    def _push(self, digest: bytes, width: int = 1) -> None:
        self.tree.push(digest, width)
        if self.tree.size in self._watched:
            self.roots[self.tree.size] = self.tree.root()

    def _take_stub(self, line: bytes) -> None:
        seq = self.tree.size
        found = _STUB.fullmatch(line)
        if not found or seq == 0 or int(found[1]).bit_count() != 1 or seq % int(found[1]):
            raise Failure("chain", "the stub is malformed, or does not stand for an aligned subtree", seq)
        width = int(found[1])
        digest = bytes.fromhex(found[2].decode())
        self._push(digest, width)
        self.hidden += width
        self._last_leaf = digest if width == 1 else None

    def _check_record(self, line: bytes, later_lines: Iterator[bytes]) -> R:
        seq = self.tree.size
        fields = parse_record(line, seq)
        if fields["seq"] != seq:
            reason = f"record {fields['seq']} is in its place, so records were removed, added or moved"
            raise Failure("chain", reason, seq)
        if self._last_leaf is None:
            raise Failure("chain", "the stub before this record must hide a single record", seq)
        if self.mac and self.mac.of(self._last_leaf, line[:-MAC_SUFFIX]) != fields["mac"]:
            raise Failure("mac", "the MAC is wrong: the record was changed, or you gave the wrong HMAC key", seq)
        if "prev" in fields and fields["prev"] != self._last_leaf[:LINK_BYTES].hex():
            raise _broken_link(seq, line, next(later_lines, b""))
        if (seq == 0) != (fields["type"] == "genesis"):
            raise Failure("chain", "the first record, and no other, must be the genesis", seq)
        if seq == 0 and fields.get("format") != FORMAT:
            raise Failure("chain", f"the log is not of format {FORMAT}. Use a newer verifier", 0)
        record = self._check_shape(fields, seq)
        self._follow_keys(fields)
        self.last_time = fields["time"]
        return record

    def _follow_keys(self, fields: JsonObject) -> None:
        if fields["type"] == "genesis":
            self.keys = KeyHistory(fields["key"])
            if fields["origin"] != self.keys.origin:
                raise Failure("chain", "the name of the log's key is not the log's origin", 0)
        elif fields["type"] == "key.rotated":
            if fields["root"] != self.tree.root().hex():
                raise Failure("signature", "the key rotation was signed for another history", fields["seq"])
            self.keys.rotate(fields)
        elif fields["type"] == "hmac.rotated":
            self.mac = next(self._later_macs, None)

    def _finish(self) -> None:
        """Check that the checkpoint is signed by the log's key, and that the records give its root."""
        size = self.tree.size
        signed = self.checkpoint.size
        if size < signed or size == 0:
            reason = f"the log ends here, but the checkpoint covers {signed} records: its end was cut off"
            raise Failure("tree", reason, size)
        self.keys.check(self.checkpoint)
        if self.roots.get(signed) != self.checkpoint.root:
            reason = f"the first {signed} records do not match the checkpoint's root"
            raise Failure("tree", f"{reason}: this record, or an earlier one, was changed", max(signed - 1, 0))


def _broken_link(seq: int, line: bytes, following: bytes) -> Failure:
    """Return the failure for a wrong `prev`. Either the record before was changed, or this one was.

    If the following line does not link to this one either, it was this one.
    """
    link_to_this = b'"prev":"%s"' % leaf_hash(line)[:LINK_BYTES].hex().encode()
    this_was_changed = seq == 0 or (b'"prev":"' in following and link_to_this not in following)
    changed = seq if this_was_changed else seq - 1
    return Failure("chain", "the record was changed: its hash is not the one that the next record has for it", changed)
