"""Scans a changed file for secrets a piece at a time, since the scanner takes many times a text's size in memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sordino.repo import large
from sordino.repo.store import Store

if TYPE_CHECKING:
    from . import Scanner

PIECE = 1 << 20
OVERLAP = 64 << 10  # More than the longest private key, so that some piece holds all of each secret.
MAX_FINDINGS = 1000


def added_secrets(scanner: "Scanner", store: Store, path: str, old: str | None, new: str) -> list[tuple[int, str]]:
    """Return the line and kind of each secret that the blob `new` has and the blob `old` does not."""
    if max(store.size(name) for name in (old, new) if name) <= 2 * PIECE:
        findings = scanner.added(path, store.read(old) if old else b"", store.read(new))
        return [(finding.line, finding.kind) for finding in findings]
    found: set[tuple[int, str]] = set()
    for lines_before, piece in _pieces(store, new):
        findings = scanner.added(path, b"", piece)
        if findings and old:
            findings = scanner.added(path, _lines_in_common(store, old, piece), piece)
        found.update((lines_before + finding.line, finding.kind) for finding in findings)
        if len(found) >= MAX_FINDINGS:
            break
    return sorted(found)


def _pieces(store: Store, name: str) -> Iterator[tuple[int, bytes]]:
    """Yield overlapping pieces, each with the number of lines before it. They are cut at line ends where possible."""
    lines_before = 0
    overlap = b""
    with large.opened(store.git, store.blob(("100644", name))) as stream:
        while block := stream.read(PIECE):
            piece = overlap + block + stream.readline(OVERLAP)
            yield lines_before, piece
            start = max(0, len(piece) - OVERLAP)
            line_end = piece.rfind(b"\n", max(0, start - OVERLAP), start)
            if line_end >= 0:
                start = line_end + 1
            lines_before += piece.count(b"\n", 0, start)
            overlap = piece[start:]


def _lines_in_common(store: Store, old: str, piece: bytes) -> bytes:
    """Return the old blob's lines that the piece has too, in the old order."""
    wanted = set(piece.split(b"\n"))
    missing = set(wanted)
    common = bytearray()
    for _, old_piece in _pieces(store, old):
        lines = [line for line in old_piece.split(b"\n") if line in wanted]
        if len(common) > PIECE:  # Repeats keep a key's lines together, but must not add up without bound.
            lines = [line for line in lines if line in missing]
        missing.difference_update(lines)
        common += b"\n".join([*lines, b""])
    return bytes(common)
