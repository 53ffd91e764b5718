"""Writing to the terminal. Whatever came from a user or an agent stays text."""

import errno
import io
import json
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from sordino._verify.records import Record
from sordino._verify.text import printable
from sordino.home import state_folder

_FULL = 1 << 20


class Progress(io.TextIOBase):
    """A stream that may go away, as a terminal or `head` does. A run must not die of that: the log has it all."""

    def __init__(self, stream: TextIO, survives: type[OSError] = OSError) -> None:
        self._stream, self._survives = stream, survives

    def write(self, text: str) -> int:
        encoding = self._stream.encoding
        try:
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if not isinstance(error, self._survives):
                raise
        return len(text)

    def isatty(self) -> bool:
        return self._stream.isatty()


def say(lines: Iterable[str], stream: TextIO | Progress | None = None) -> None:
    """A command's answer goes to standard output, where only the reader's leaving is no fault."""
    target = Progress(stream) if stream is sys.stderr else stream or Progress(sys.stdout, BrokenPipeError)
    target.write("".join(printable(line) + "\n" for line in lines))


def answer(as_json: bool, facts: Record, lines: Iterable[str]) -> None:
    say([json.dumps(facts)] if as_json else lines)


def _where_room_is_lacking(error: OSError) -> str:
    """A failed write names no file, so then look for the disk that is full."""
    if isinstance(error.filename, str | Path):
        return f"on the disk that holds {error.filename}"
    for folder in (state_folder(), Path()):
        with suppress(OSError):
            if shutil.disk_usage(folder).free < _FULL:
                return f"on the disk that holds {folder.absolute()}"
    return "for the state folder, the repository and the output"


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"{error.strerror}. Make room {_where_room_is_lacking(error)}."
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. Check the path and its permissions."
    return str(error)


def complain(error: Exception) -> str:
    message = describe(error)
    say(f"sordino: {message}".split("\n"), sys.stderr)
    return message


def confirm(question: str) -> bool:
    """Nothing prompts off a terminal."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    say(question.split("\n"), sys.stderr)
    print("Allow this? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
