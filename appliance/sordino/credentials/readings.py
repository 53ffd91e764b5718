"""Stored bytes as a person would read them: without JSON's escapes, and with a stream's pieces put together."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .patterns import compiled

_ESCAPE = r"""\\++(?:u([0-9a-fA-F]{4})|([nrt"/]))?"""
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "/": "/"}
# The fields in which the chat, messages and responses protocols send a text piece by piece.
_PIECES = {"content", "text", "thinking", "reasoning", "reasoning_content", "refusal", "arguments", "partial_json"}
_POSITIONS = ("index", "output_index", "content_index")


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else _ESCAPED.get(match[2], "\\")


def unescaped(text: str) -> str:
    """Undo JSON's escapes, however often they were applied. A tool call's arguments are JSON inside JSON."""
    return compiled(_ESCAPE).sub(_unescape, text) if "\\" in text else text


def _pieces(value: Any, place: tuple[object, ...]) -> Iterator[tuple[tuple[object, ...], str]]:
    if isinstance(value, list):
        for item in value:
            yield from _pieces(item, place)
    elif isinstance(value, dict):
        place = (*place, *(str(value[name]) for name in _POSITIONS if name in value))
        for name, part in value.items():
            if not isinstance(part, str):
                yield from _pieces(part, (*place, name))
            elif name in _PIECES or name == "delta":
                yield (*place, name), part


def streamed(text: str) -> str:
    """Return the texts that a stream of events carries, each whole and on lines of its own."""
    if '"delta"' not in text:
        return ""
    texts: defaultdict[tuple[object, ...], list[str]] = defaultdict(list)
    for line in text.split("\n"):
        if '"delta"' in line:
            try:
                pieces = list(_pieces(json.loads(line[line.find("{") :]), ()))
            except (ValueError, RecursionError):
                continue  # The line is still searched as it stands.
            for place, piece in pieces:
                texts[place].append(piece)
    return "\n".join("".join(pieces) for pieces in texts.values())


def reading(data: bytes) -> str:
    """Return all that these bytes say, as one text to search."""
    text = data.decode(errors="replace")
    return unescaped(f"{text}\n{streamed(text)}")
