"""An attempt's calls as a conversation. Each request repeats all that went before, which is shown once."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from sordino._verify.records import Record
from sordino._verify.usage import USAGE_FIELDS
from sordino.engine.replay.calls import Call

from . import wire
from .reading import ERASED, pick

_METERED = (*USAGE_FIELDS, "ms", "outcome")


def _parts(message: Record) -> set[tuple[str, str]]:
    """Agents hand a reply back split up, trimmed, or with its arguments spelled anew."""
    calls = {("call", call["id"] or call["name"]) for call in message["tool_calls"]}
    return calls | {("text", line.strip()) for line in message["text"].split("\n") if line.strip()}


def turns_of(calls: Iterable[Call]) -> Iterator[Record]:
    """Only a reply has tokens, a cost, a time in `ms` and an outcome. The others have null there."""
    shown: Counter[str] = Counter()
    replied: set[tuple[str, str]] = set()
    erased = False  # Later requests are stored as changes to an erased one, and cannot be put together either.
    for call in (call for call in calls if call.request.route != "count_tokens"):
        heading = {"call": call.asked["call"], "time": call.asked["time"]} | dict.fromkeys(_METERED)
        erased |= ERASED in call.request.body
        if (request := wire.parse(call.request.body)) is None:
            yield wire.message("user", ERASED.decode() if erased else "[this request cannot be read]") | heading
        # By count and not by place, since agents also rewrite or drop earlier messages.
        sent: Counter[str] = Counter()
        for message in wire.asked(request or {}):
            sent[key := json.dumps(message)] += 1
            if sent[key] > shown[key] and not (message["role"] == "assistant" and _parts(message) <= replied):
                yield message | heading
        shown |= sent
        reply = wire.answered(call.request.route, call.reply)
        replied |= _parts(reply)
        yield reply | heading | pick(call.answered, "time", *_METERED)


def masked_turn(turn: Record, mask: Callable[[str], str]) -> Record:
    """Return the turn with `mask` applied to all that the agent or the model wrote."""
    return turn | {
        "text": mask(turn["text"]),
        "thinking": mask(turn["thinking"]),
        "tool_calls": [call | {"arguments": mask(call["arguments"])} for call in turn["tool_calls"]],
        "tool_results": [result | {"text": mask(result["text"])} for result in turn["tool_results"]],
    }
