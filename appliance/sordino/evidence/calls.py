"""An attempt's recorded model calls, and how two requests may differ and still count as the same."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from sordino._verify.core.lines import JsonObject
from sordino._verify.records import ModelReply, ModelRequest, RunRecord
from sordino.gateway.request_delta import rebuild_request

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
# Agents put the date, timings and fresh ids in their prompts.
_VOLATILE = re.compile(
    "|".join(
        (
            r"\d{4}[-/]\d\d[-/]\d\d|\b\d\d?/\d\d?/\d{4}|\d\d?:\d\d(?::\d\d)?(?:\.\d+)?(?: ?[AP]M)?",
            rf"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?{_MONTH} +(?:\d{{4}}|\d\d?(?:,? \d{{4}})?)",
            r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b1\d{9}(?:\d{3})?\b",
            r"\b\d+(?:\.\d+)? ?(?:ms|s|seconds)\b",
        )
    )
)
_SESSION_KEYS = {"metadata", "client_metadata", "user", "prompt_cache_key", "safety_identifier"}


def _without_volatile(value: Any) -> Any:
    """Return a parsed request without its ids, and with dates and timings replaced by a mark."""
    if isinstance(value, dict):
        return {
            key: _without_volatile(part) for key, part in value.items() if not (key == "id" and isinstance(part, str))
        }
    if isinstance(value, list):
        return list(map(_without_volatile, value))
    return _VOLATILE.sub("~", value) if isinstance(value, str) else value


def first_difference(first: str, second: str) -> tuple[str, str]:
    """Return a short part of each text, around the first place where they differ."""
    at = next((at for at, pair in enumerate(zip_longest(first, second)) if pair[0] != pair[1]), 0)
    return first[max(0, at - 60) : at + 100], second[max(0, at - 60) : at + 100]


@dataclass
class RequestBody:
    """What an agent sent to its model."""

    route: str
    body: bytes

    @cached_property
    def _value(self) -> JsonObject:
        try:
            return dict(
                _without_volatile(
                    {key: part for key, part in json.loads(self.body).items() if key not in _SESSION_KEYS}
                )
            )
        except (ValueError, AttributeError, RecursionError):
            return {"unreadable": self.body.decode(errors="replace")}

    @cached_property
    def normal(self) -> str:
        """The request as text that is equal for requests that count as the same."""
        return self.route + json.dumps(self._value, sort_keys=True, ensure_ascii=False)

    @cached_property
    def conversation(self) -> str:
        """A key for the conversation that this request is part of.

        An agent may hold several at once, such as one for a title. Each has its own first message and tools.
        """
        value = self._value
        opening = [value.get("system"), value.get("instructions"), value.get("messages") or value.get("input")]
        return json.dumps([self.route, bool(value.get("tools")), json.dumps(opening)[:200]])


@dataclass
class Call:
    """A request and its reply: the two records, and what each refers to."""

    asked: ModelRequest
    request: RequestBody
    answered: ModelReply
    reply: bytes


def calls_of(records: Sequence[RunRecord], read: Callable[[str], bytes]) -> list[Call]:
    """Return each call that has ended, given one attempt's records."""
    bodies: dict[int, bytes] = {}
    replies = {record["call"]: record for record in records if record["type"] == "model.reply"}
    calls = []
    for asked in records:
        if asked["type"] != "model.request":
            continue
        body = bodies[asked["call"]] = rebuild_request(read(asked["request"]), asked["shares"], bodies)
        if answered := replies.get(asked["call"]):
            calls.append(Call(asked, RequestBody(asked["route"], body), answered, read(answered["reply"])))
    return calls
