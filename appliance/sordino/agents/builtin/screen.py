"""Prints text from the model and from commands, which must not control the terminal."""

import re

_ESCAPE_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_CONTROL_CHARACTER = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"  # The last two reorder a line.
_UNSAFE = re.compile(f"{_ESCAPE_SEQUENCE}|{_CONTROL_CHARACTER}")


def plain(text: str) -> str:
    """Return the text with no control characters but tabs and line feeds."""
    return _UNSAFE.sub("", text)


def show(text: str) -> None:
    if text.strip():
        print(plain(text).rstrip("\n"), flush=True)
