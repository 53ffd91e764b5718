"""Answers a request with the reply that an identical one got, if the last attempt that made it landed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import TypedDict

from sordino._verify.extensions.cache import Exchange, Exchanges, asking
from sordino._verify.policy.decisions import digest
from sordino._verify.records import ModelReply, ModelRequest, RunRecord
from sordino.gateway.connection import Hit
from sordino.gateway.request_delta import rebuilt

from .previous_runs import Place, PreviousRuns

MAX_REQUESTS = 50_000  # Once this many are known, no older run is read.


class _Entry(TypedDict):
    """An `Exchange` as the index stores it."""

    task: str
    step: int
    identity: str
    base: str | None
    request: Place
    reply: Place
    lengths: list[int]  # Of the prefix and the suffix that the request shares with its base.


_Entries = dict[str, list[_Entry]]  # By the request's key. An empty list means that the request must not be answered.


@dataclass
class _AttemptCalls:
    """The model calls of one attempt."""

    task: str
    agent: str
    requests: list[ModelRequest] = field(default_factory=list)
    replies: dict[int, ModelReply] = field(default_factory=dict)  # By call number.
    landed: bool = False


def _key(context: list[str], route: str, betas: str | None, body: bytes) -> str:
    """Return a request's cache key. It has no salt, so it must stay out of the log."""
    return digest([context, route, betas, sha256(body).hexdigest()])


def _ended_attempts(records: list[RunRecord]) -> Iterator[_AttemptCalls]:
    """Yield the calls of each attempt that ended, in the order in which they ended."""
    running: dict[str, _AttemptCalls] = {}
    for record in records:
        match record["type"]:
            case "attempt.started":
                running[record["task"]] = _AttemptCalls(record["task"], record["agent"])
            case "model.request":
                running[record["task"]].requests.append(record)
            case "model.reply":
                running[record["task"]].replies[record["call"]] = record
            case "attempt.failed" | "landed":
                attempt = running.pop(record["task"])
                attempt.landed = record["type"] == "landed"
                yield attempt


def _entries(
    previous: PreviousRuns, attempt: _AttemptCalls, places: dict[str, Place], reusable: dict[int, Exchange] | None
) -> _Entries:
    """Return an attempt's entries. `reusable` is None if the attempt failed.

    An attempt that failed, or that had a call erased, blocks its requests and gives no reply.
    """
    context = asking(previous.started, attempt.agent)
    bodies: dict[int, bytes] = {}
    entries: _Entries = {}
    for request in attempt.requests:
        reply = attempt.replies[request["call"]]
        delta = previous.text(places.get(request["request"]))
        if delta is None or reply["reply"] not in places:
            return {key: [] for key in entries}
        body = rebuilt(delta, request["shares"], bodies)
        bodies[request["call"]] = body
        key = _key(context, request["route"], request["betas"], body)
        if reusable is None:
            entries[key] = []
        elif exchange := reusable.get(reply["step"]):
            entry: _Entry = {
                "task": exchange.task,
                "step": exchange.step,
                "identity": exchange.identity,
                "base": exchange.base,
                "request": places[exchange.request],
                "reply": places[exchange.reply],
                "lengths": (request["shares"] or [])[1:],
            }
            entries.setdefault(key, []).append(entry)
    return entries


def _build_index(
    previous: PreviousRuns, records: list[RunRecord], places: dict[str, Place]
) -> list[tuple[str, list[_Entry]]]:
    exchanges = Exchanges(previous.started)
    for record in records:
        exchanges.feed(record)
    planner_of = {record["task"]: record["by"] for record in records if record["type"] == "task.planned"}
    failed_planners = {planner_of[record["task"]] for record in records if record["type"] == "task.failed"}
    entries: _Entries = {}
    for attempt in _ended_attempts(records):
        succeeded = attempt.landed and attempt.task not in failed_planners
        entries |= _entries(previous, attempt, places, exchanges.sound if succeeded else None)
    return list(entries.items())


class Replies:
    """The reusable replies of these runs. For each request, the newest run that made it decides."""

    def __init__(self, runs: Iterable[PreviousRuns]) -> None:
        self._known: dict[str, tuple[PreviousRuns, list[_Entry]]] = {}
        for previous in runs:
            settings = previous.started.get("cache")
            if settings and settings["replies"] and len(self._known) < MAX_REQUESTS:
                for key, entries in previous.index("replies", partial(_build_index, previous)):
                    self._known.setdefault(key, (previous, entries))

    def find(
        self, context: list[str], route: str, betas: str | None, body: bytes, used: Mapping[str, int]
    ) -> Hit | None:
        """Return a cached exchange for this request, or None.

        `used` has the attempt's earlier hits. An exchange answers only once in an attempt, and only after the exchange
        that its request is stored as a difference from.
        """
        known = self._known.get(_key(context, route, betas, body))
        if known is None:
            return None
        previous, entries = known
        for entry in entries:
            base = entry["base"]
            if entry["identity"] in used or (base is not None and base not in used):
                continue
            request = previous.read(entry["request"])
            reply = previous.read(entry["reply"])
            if request and reply:
                return Hit(
                    source={"run": previous.run, "task": entry["task"], "step": entry["step"]},
                    identity=entry["identity"],
                    shares=[used[base], *entry["lengths"]] if base else None,
                    request=request,
                    reply=reply,
                )
        return None
