"""One line of the log: strict JSON, its link to the line before, and its MAC."""

import json
import re
from collections.abc import Iterable
from hashlib import sha256
from operator import add
from typing import Any, NoReturn

from ..errors import CRLF, Failure
from .tree import digests

JsonObject = dict[str, Any]

FORMAT = 1
MAX_LINE = 4 << 20
MAX_DEPTH = 16
MAX_VALUES = 300_000  # Counted by the commas between them, before anything is built.
NO_LEAF = bytes(32)
LINK_BYTES = 8
MAC_SUFFIX = len(',"mac":""}') + 64

_START = re.compile(rb'\{"seq":[0-9]+,"time":"[^"]*","type":"')
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_END = re.compile(rb',"mac":"[0-9a-f]{64}"\}')


class Mac:
    """HMAC-SHA256 (RFC 2104) with the padded key hashed once, which halves the cost per record."""

    def __init__(self, key: bytes) -> None:
        block = (sha256(key).digest() if len(key) > 64 else key).ljust(64, b"\0")
        self._inner, self._outer = (sha256(bytes(byte ^ pad for byte in block)).copy for pad in (0x36, 0x5C))

    def of(self, previous_leaf: bytes, body: bytes) -> str:
        inner, outer = self._inner(), self._outer()
        inner.update(previous_leaf + body)
        outer.update(inner.digest())
        return outer.hexdigest()

    def of_each(self, previous_leaves: Iterable[bytes], bodies: Iterable[bytes]) -> str:
        return b"".join(digests(self._outer, digests(self._inner, map(add, previous_leaves, bodies)))).hex()


def _refuse_number(text: str) -> NoReturn:
    raise ValueError(f"{text[:20]} is not an integer")


def _unique(pairs: list[tuple[str, Any]]) -> JsonObject:
    result = dict(pairs)
    if len(result) != len(pairs):
        raise ValueError("a key appears twice")
    return result


_decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_refuse_number, parse_constant=_refuse_number)


def strict_object(data: bytes, most: int = MAX_VALUES) -> JsonObject:
    """Parse one JSON object, with no float, repeated key or deep nesting. Raises ValueError."""
    if data.count(b",") > most and _STRING.sub(b"", data).count(b",") > most:
        raise ValueError(f"it has too many values: the limit is {most}")
    try:
        value = _decoder.decode(data.decode())
    except RecursionError:
        raise ValueError(f"it nests deeper than {MAX_DEPTH} levels") from None
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH:
        level: list[Any] = [value]
        for _ in range(MAX_DEPTH):
            children = (part.values() if type(part) is dict else part for part in level)
            level = [child for group in children for child in group if type(child) in (dict, list)]
        if level:
            raise ValueError(f"it nests deeper than {MAX_DEPTH} levels")
    return value


def parse_record(line: bytes, seq: int | None = None) -> JsonObject:
    """Parse a line without its LF. `seq` only names the place in a failure."""
    if line.endswith(b"\r"):
        raise Failure("chain", CRLF, seq)
    try:
        record = strict_object(line)
    except ValueError as error:
        raise Failure("chain", f"the line is not strict JSON: {error}", seq) from None
    if not (_START.match(line) and _END.fullmatch(line[-MAC_SUFFIX:])):
        raise Failure("chain", "the line does not start with seq, time and type and end with mac", seq)
    return record
