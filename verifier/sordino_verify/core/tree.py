"""The Merkle tree of RFC 6962, section 2.1."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from operator import add
from typing import Any

from ..errors import Failure

_new_leaf, _new_node = sha256(b"\x00").copy, sha256(b"\x01").copy  # Copying a hasher is quicker than making one.


def digests(new_hasher: Callable[[], Any], messages: Iterable[bytes]) -> list[bytes]:
    found = []
    for message in messages:
        hasher = new_hasher()
        hasher.update(message)
        found.append(hasher.digest())
    return found


def leaf_hashes(entries: Iterable[bytes]) -> list[bytes]:
    return digests(_new_leaf, entries)


def leaf_hash(entry: bytes) -> bytes:
    return digests(_new_leaf, [entry])[0]


def node_hash(left: bytes, right: bytes) -> bytes:
    hasher = _new_node()
    hasher.update(left + right)
    return hasher.digest()


def fold(peaks: Sequence[bytes]) -> bytes:
    """The root over adjacent perfect subtrees, given largest first."""
    if not peaks:
        return sha256().digest()
    root = peaks[-1]
    for peak in peaks[-2::-1]:
        root = node_hash(peak, root)
    return root


def subtrees(start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cover the leaves from start up to end with the fewest aligned subtrees, as (start, width)."""
    while start < end:
        width = 1 << (end - start).bit_length() - 1
        if start:
            width = min(width, start & -start)
        yield start, width
        start += width


class Frontier:
    """A growing tree, in logarithmic memory: only its right edge is kept."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        self.size = size
        self.peaks = list(peaks)

    def push(self, digest: bytes, width: int = 1) -> None:
        """Add a leaf's hash, or that of an aligned subtree of `width` leaves."""
        carry = self.size // width
        while carry & 1:
            digest = node_hash(self.peaks.pop(), digest)
            carry >>= 1
        self.peaks.append(digest)
        self.size += width

    def extend(self, leaves: list[bytes]) -> None:
        """The same as pushing each, but a level at a time, which is quicker."""
        level, carry, peaks = leaves, self.size, []
        while level:
            if carry & 1:
                level = [self.peaks.pop(), *level]
            if len(level) & 1:
                peaks.append(level[-1])
            level = digests(_new_node, map(add, level[::2], level[1::2]))
            carry >>= 1
        self.peaks += reversed(peaks)
        self.size += len(leaves)

    def root(self) -> bytes:
        return fold(self.peaks)


def root_from_proof(leaf: bytes, index: int, size: int, proof: Sequence[bytes]) -> bytes:
    """The root that an inclusion proof leads to. The caller compares it with a signed one."""
    # Whether each sibling lies to the left. On the tree's right edge, some levels have none.
    sides = [index >> level & 1 for level in range((size - 1).bit_length()) if (index >> level ^ 1) << level < size]
    if not 0 <= index < size or len(proof) != len(sides):
        raise Failure("receipts", f"the proof does not fit leaf {index} of {size}")
    if {len(leaf), *map(len, proof)} != {32}:
        raise Failure("receipts", "the proof holds a hash that is not 32 bytes long")
    for left, digest in zip(sides, proof, strict=True):
        leaf = node_hash(digest, leaf) if left else node_hash(leaf, digest)
    return leaf
