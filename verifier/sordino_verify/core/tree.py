"""The Merkle tree of RFC 6962, section 2.1."""

from collections.abc import Sequence
from hashlib import sha256

from ..errors import Failure


def leaf_hash(entry: bytes) -> bytes:
    """Return the hash of a leaf. Its first byte keeps a leaf from passing for an inner node."""
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    """Return the hash of an inner node."""
    return sha256(b"\x01" + left + right).digest()


def fold(peaks: Sequence[bytes]) -> bytes:
    """Return the root over adjacent perfect subtrees, given largest first."""
    if not peaks:
        return sha256().digest()
    root = peaks[-1]
    for peak in reversed(peaks[:-1]):
        root = node_hash(peak, root)
    return root


class Frontier:
    """A growing tree, in logarithmic memory. It keeps only `peaks`: the roots of its largest perfect subtrees."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        self.size = size
        self.peaks = list(peaks)

    def push(self, digest: bytes, width: int = 1) -> None:
        """Add a leaf's hash, or that of an aligned subtree of `width` leaves."""
        # As in binary addition, each trailing 1 of the size is a subtree of the same width to merge with.
        carry = self.size // width
        while carry & 1:
            digest = node_hash(self.peaks.pop(), digest)
            carry >>= 1
        self.peaks.append(digest)
        self.size += width

    def root(self) -> bytes:
        """Return the root of the tree so far."""
        return fold(self.peaks)


def root_from_proof(leaf: bytes, index: int, size: int, proof: Sequence[bytes]) -> bytes:
    """Return the root that an inclusion proof leads to. The caller compares it with a signed one."""
    sibling_is_left = []
    for level in range((size - 1).bit_length()):
        position = index >> level
        if (position ^ 1) << level < size:  # On the tree's right edge, some levels have no sibling.
            sibling_is_left.append(position % 2 == 1)
    if not 0 <= index < size or len(proof) != len(sibling_is_left):
        raise Failure("receipts", f"the proof does not fit leaf {index} of {size}")
    if {len(leaf), *map(len, proof)} != {32}:
        raise Failure("receipts", "the proof holds a hash that is not 32 bytes long")
    digest = leaf
    for is_left, sibling in zip(sibling_is_left, proof, strict=True):
        digest = node_hash(sibling, digest) if is_left else node_hash(digest, sibling)
    return digest
