"""Text at the edges: files that people save, paths in records, and words bound for a terminal."""

import codecs
import re
from collections.abc import Sequence
from urllib.parse import unquote_to_bytes

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NEEDS_ESCAPE = re.compile("[%\udc80-\udcff]")


def decode_saved(data: bytes) -> str:
    """Decode a text file as editors save it, with LF line ends. Raises UnicodeDecodeError."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")


def encode_path(path: bytes) -> str:
    """Percent-encode `%` and every byte that is not UTF-8, and nothing else."""
    text = path.decode("utf-8", "surrogateescape")
    return _NEEDS_ESCAPE.sub(lambda found: f"%{ord(found[0]) & 0xFF:02X}", text)


def decode_path(text: str) -> bytes:
    return unquote_to_bytes(text.encode("utf-8", "surrogatepass"))


def printable(text: str) -> str:
    """Spell out whatever could move a cursor, start a line or reorder the text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 10) -> str:
    """List the first few names, and count the rest."""
    return ", ".join(names[:most]) + (f", and {len(names) - most:,} more" if len(names) > most else "")


def money(millionths: int | None) -> str:
    return "unknown" if millionths is None else f"{millionths // 10**6:,}.{millionths % 10**6:06}"
