"""Checks a request for a model, and prepares the body that is sent on."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from sordino._verify.records import RefusalReason

from .allowed import BETAS
from .allowlist import ObjectWithDuplicateKey, Violation, check_fields
from .protocols import CHAT, Json, Route, offered_tools

_MAX_VIOLATIONS_SHOWN = 5
_MAX_NAME_LENGTH = 100
_DATE_SUFFIX = re.compile(r"-[0-9]{4}-?[0-9]{2}-?[0-9]{2}$")


class Refused(Exception):
    """The gateway refuses a request. The sandbox gets `status` and the message, and the log gets `reason`."""

    def __init__(self, status: int, reason: RefusalReason, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason


class Admitted(NamedTuple):
    """A request that may be sent: parsed, and as the bytes to send."""

    request: Json
    outgoing: bytes
    usage_asked: bool  # Whether the gateway added a request for the usage.


class NotAllowed(Refused):
    """A request names the right model, but holds a field or tool that the gateway does not pass on."""

    def __init__(self, violations: list[Violation], offers_tools: bool) -> None:
        self.offers_tools = offers_tools
        problems = []
        names = []
        for violation in violations[:_MAX_VIOLATIONS_SHOWN]:
            if violation.name:
                name = violation.name[:_MAX_NAME_LENGTH]
                names.append(name)
                problems.append(f"`{name}` {violation.problem}")
            else:
                problems.append(violation.problem)
        remedy = "Have the agent send its request without that"
        if names:
            remedy += f", or add `allow: [{', '.join(names)}]` to the endpoint"
        reason = violations[0].reason
        super().__init__(400 if reason == "malformed" else 403, reason, f"{'; '.join(problems)}. {remedy}")


def _make_object(pairs: list[tuple[str, Any]]) -> Json:
    built = dict(pairs)
    return built if len(built) == len(pairs) else ObjectWithDuplicateKey(built)


def _parse(body: bytes) -> Json:
    try:
        request = json.loads(body.decode(), object_pairs_hook=_make_object)
    except (ValueError, RecursionError):
        request = None
    # Keys that differ only in case count as duplicates, because servers disagree on which one wins.
    if type(request) is not dict or len({key.casefold() for key in request}) != len(request):
        raise Refused(400, "malformed", "the request must be one JSON object in UTF-8, with no key twice")
    return request


def _unknown_betas(betas: str, allowed: Collection[str]) -> list[Violation]:
    features = dict.fromkeys(_DATE_SUFFIX.sub("", beta) for beta in betas.split(",") if beta)
    names = [f"anthropic-beta.{feature}" for feature in features if feature not in BETAS]
    return [Violation("field", name, "is not a feature that is passed on") for name in names if name not in allowed]


def admit(route: Route, body: bytes, model: str, allowed: Collection[str] = (), betas: str = "") -> Admitted:
    """Return the request as it is to be sent, or raise `Refused`. `allowed` is what the endpoint adds to the lists."""
    request = _parse(body)
    if request.get("model") != model:
        raise Refused(403, "model", f"this agent may use {model} only, and asked for {str(request.get('model'))[:200]}")
    if request.get("background"):
        raise Refused(403, "route", "a reply that is made in the background could not be recorded")
    checked = check_fields(request, route.fields, allowed)
    if violations := checked.violations + _unknown_betas(betas, allowed):
        raise NotAllowed(violations, bool(offered_tools(request)))
    if checked.is_changed:
        body = json.dumps(request).encode()
    options = request.get("stream_options")
    asks_for_usage = isinstance(options, dict) and options.get("include_usage") is True
    if route is not CHAT or request.get("stream") is not True or asks_for_usage:
        return Admitted(request, body, usage_asked=False)
    if "stream_options" not in request:
        return Admitted(request, body.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}', usage_asked=True)
    request["stream_options"] = {**(options if isinstance(options, dict) else {}), "include_usage": True}
    return Admitted(request, json.dumps(request).encode(), usage_asked=True)
