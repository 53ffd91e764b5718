"""Converts text: files that people save, paths in records, and words for a terminal."""

import json
import re
from collections.abc import Sequence
from urllib.parse import unquote_to_bytes

_NEEDS_ESCAPE = re.compile("[%\udc80-\udcff]")


def decode_saved(data: bytes) -> str:
    """Decode a text file as editors save it, with LF line ends. Raises UnicodeDecodeError."""
    return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")


def encode_path(path: bytes) -> str:
    """Percent-encode `%` and every byte that is not UTF-8, and nothing else."""
    text = path.decode("utf-8", "surrogateescape")
    return _NEEDS_ESCAPE.sub(lambda found: f"%{ord(found[0]) & 0xFF:02X}", text)


def decode_path(text: str) -> bytes:
    """Return the bytes of a path that `encode_path` wrote."""
    return unquote_to_bytes(text.encode("utf-8", "surrogatepass"))


def printable(text: str) -> str:
    """Spell out whatever could move a cursor, start a line or reorder the text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def plural(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 run" or "2 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 10) -> str:
    """List the first few names, and count the rest."""
    listed = ", ".join(names[:most])
    return f"{listed}, and {len(names) - most:,} more" if len(names) > most else listed


def money(millionths: int | None) -> str:
    """Return an amount with six decimals, so that nothing is rounded."""
    return "unknown" if millionths is None else f"{millionths // 10**6:,}.{millionths % 10**6:06}"
