"""Splits a program's output into text and whole escape sequences. The result does not depend on how reads cut it."""

import codecs
import re

ESC = "\x1b"
_LONGEST_STRING = 64  # Of an unfinished control string, only this is held. Each one that is allowed is shorter.
_C1 = re.compile("[\x80-\x9f]")
_PIECE = re.compile(
    r"(?P<text>[^\x00-\x06\x0e-\x1f\x7f]+)"  # It may hold the controls from the bell to the carriage return.
    r"|(?P<shift>[\x0e\x0f])"
    r"|\x1b\[[0-?]{0,256}[ -/]{0,2}(?P<csi>[@-~])?"
    r"|(?P<body>\x1b[]PX^_][^\x07\x18\x1a\x1b]*)(?:(?P<string>\x07|\x1b\\)|(?P<cut>\x1b\Z))?"
    r"|\x1b[ -/]{0,2}(?P<escape>[0-~])?"
)


class Splitter:
    """Drops what is neither text nor a well-formed sequence, so that no two pieces can join into another sequence."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""

    def split(self, data: bytes) -> list[str]:
        """Return the pieces that this data completes. A sequence starts with ESC, and no text holds one."""
        decoded = _C1.sub(lambda found: ESC + chr(ord(found[0]) - 0x40), self._decoder.decode(data))
        text, self._unfinished = self._unfinished + decoded, ""
        pieces = []
        for found in _PIECE.finditer(text):
            if found.lastgroup in ("text", "shift", "csi", "string", "escape"):
                pieces.append(found[0])
            elif found.end() == len(text) and found["body"]:
                self._unfinished = found["body"][:_LONGEST_STRING] + (found["cut"] or "")
            elif found.end() == len(text):
                self._unfinished = found[0]
        return pieces
