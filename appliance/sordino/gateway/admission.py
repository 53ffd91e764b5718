"""Which requests for a model may pass."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from .allowed import BETAS
from .allowlist import Objection, Repeated, screen
from .protocols import CHAT, Json, Route, offered_tools

_MAX_NAMED = 5
_MAX_NAME = 100
_DATED = re.compile(r"-[0-9]{4}-?[0-9]{2}-?[0-9]{2}$")


class Refused(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Admitted(NamedTuple):
    request: Json
    outgoing: bytes
    usage_asked: bool  # Whether the gateway added a request for the usage.


class NotAllowed(Refused):
    """A request for the agent's own model holds something that is not passed on."""

    def __init__(self, found: list[Objection], offers_tools: bool) -> None:
        self.offers_tools = offers_tools
        shown = found[:_MAX_NAMED]
        problems = [f"`{each.name[:_MAX_NAME]}` {each.problem}" if each.name else each.problem for each in shown]
        remedy = "Have the agent send its request without that"
        if names := [each.name[:_MAX_NAME] for each in shown if each.name]:
            remedy += f", or add `allow: [{', '.join(names)}]` to the endpoint"
        reason = found[0].reason
        super().__init__(400 if reason == "malformed" else 403, reason, f"{'; '.join(problems)}. {remedy}")


def _object(pairs: list[tuple[str, Any]]) -> Json:
    built = dict(pairs)
    return built if len(built) == len(pairs) else Repeated(built)


def _parse(body: bytes) -> Json:
    try:
        request = json.loads(body.decode(), object_pairs_hook=_object)
    except (ValueError, RecursionError):
        request = None
    # Servers differ on which of two spellings counts.
    if type(request) is not dict or len({key.casefold() for key in request}) != len(request):
        raise Refused(400, "malformed", "the request must be one JSON object in UTF-8, with no key twice")
    return request


def _unknown_betas(betas: str, allowed: Collection[str]) -> list[Objection]:
    features = dict.fromkeys(_DATED.sub("", beta) for beta in betas.split(",") if beta)
    names = [f"anthropic-beta.{feature}" for feature in features if feature not in BETAS]
    return [Objection("field", name, "is not a feature that is passed on") for name in names if name not in allowed]


def admit(route: Route, body: bytes, model: str, allowed: Collection[str] = (), betas: str = "") -> Admitted:
    """Return the request as it is to be sent, or raise `Refused`. `allowed` is what the endpoint adds to the lists."""
    request = _parse(body)
    if request.get("model") != model:
        raise Refused(403, "model", f"this agent may use {model} only, and asked for {str(request.get('model'))[:200]}")
    if request.get("background"):
        raise Refused(403, "route", "a reply that is made in the background could not be recorded")
    verdict = screen(request, route.fields, allowed)
    if found := verdict.objections + _unknown_betas(betas, allowed):
        raise NotAllowed(found, bool(offered_tools(request)))
    if verdict.is_changed:
        body = json.dumps(request).encode()
    options = request.get("stream_options")
    has_asked = isinstance(options, dict) and options.get("include_usage") is True
    if route is not CHAT or request.get("stream") is not True or has_asked:
        return Admitted(request, body, False)
    if "stream_options" not in request:
        return Admitted(request, body.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}', True)
    request["stream_options"] = {**(options if isinstance(options, dict) else {}), "include_usage": True}
    return Admitted(request, json.dumps(request).encode(), True)
