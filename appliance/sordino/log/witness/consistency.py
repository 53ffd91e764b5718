"""Consistency proofs (RFC 6962, section 2.1.2): that one tree is the start of another."""

from collections.abc import Sequence

from sordino._verify.core.tree import node_hash


def proof_ranges(old: int, new: int) -> list[tuple[int, int]]:
    """Return the ranges of leaves whose hashes make up the proof, in its order."""
    start, end, ranges = 0, new, []
    while old != end:
        split = start + (1 << (end - start - 1).bit_length() - 1)
        if old <= split:
            ranges.append((split, end))
            end = split
        else:
            ranges.append((start, split))
            start = split
    if start:  # Otherwise the old tree is itself a node of the new one, and the checker has its hash.
        ranges.append((start, end))
    return ranges[::-1]


def is_consistent(old: int, old_root: bytes, new: int, new_root: bytes, proof: Sequence[bytes]) -> bool:
    """Return whether the proof shows that the tree of size `old` is the start of that of size `new`."""
    if not 0 < old <= new:
        return False
    ranges = proof_ranges(old, new)
    if len(ranges) != len(proof):
        return False
    first = second = old_root
    for (_, end), digest in zip(ranges, proof, strict=True):
        if len(digest) != 32:
            return False
        if end == old:
            first = second = digest
        elif end < old:
            first, second = node_hash(digest, first), node_hash(digest, second)
        else:
            second = node_hash(second, digest)
    return (first, second) == (old_root, new_root)
