"""Answers a request with the reply that an identical one got, if the last attempt to make it landed."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from hashlib import sha256

from sordino._verify.extensions.cache import Exchange, Exchanges, asking
from sordino._verify.policy.decisions import digest
from sordino._verify.records import Record
from sordino.gateway.connection import Hit
from sordino.gateway.request_delta import rebuilt

from .previous_runs import Place, PreviousRuns

MAX_REQUESTS = 50_000  # No older run is looked at once this many are known.
_Entries = dict[str, list[Record]]  # By key. One with no exchange is not to be answered.


def _key(context: list[str], route: str, betas: str | None, body: bytes) -> str:
    """Unsalted, so it stays out of the log."""
    return digest([context, route, betas, sha256(body).hexdigest()])


def _attempts(records: list[Record]) -> Iterator[list[Record]]:
    """The records of each attempt that ended, in the order in which they ended."""
    going: dict[str, list[Record]] = {}
    for record in records:
        if record["type"] in ("attempt.started", "model.request", "model.reply", "attempt.failed", "landed"):
            going.setdefault(record["task"], []).append(record)
            if record["type"] in ("attempt.failed", "landed"):
                yield going.pop(record["task"])


def _entries(
    past: PreviousRuns, own: list[Record], places: dict[str, Place], sound: dict[int, Exchange] | None
) -> _Entries:
    """`sound` is None for an attempt that came to nothing. One with a call erased gives no reply at all."""
    context, bodies, found = asking(past.started, own[0]["agent"]), dict[int, bytes](), _Entries()
    replies = {record["call"]: record for record in own if record["type"] == "model.reply"}
    for asked in (record for record in own if record["type"] == "model.request"):
        reply, piece = replies[asked["call"]], past.text(places.get(asked["request"]))
        if piece is None or reply["reply"] not in places:
            return {key: [] for key in found}
        body = bodies[asked["call"]] = rebuilt(piece, asked["shares"], bodies)
        key = _key(context, asked["route"], asked["betas"], body)
        if sound is None:
            found[key] = []
        elif each := sound.get(reply["step"]):
            texts = {"request": places[each.request], "reply": places[each.reply]}
            found.setdefault(key, []).append(each._asdict() | texts | {"lengths": (asked["shares"] or [])[1:]})
    return found


def _build(past: PreviousRuns, records: list[Record], places: dict[str, Place]) -> list[tuple[str, list[Record]]]:
    exchanges, found = Exchanges(past.started), _Entries()
    for record in records:
        exchanges.feed(record)
    planners = {record["task"]: record["by"] for record in records if record["type"] == "task.planned"}
    bad_plans = {planners[record["task"]] for record in records if record["type"] == "task.failed"}
    for own in _attempts(records):
        good = own[-1]["type"] == "landed" and own[-1]["task"] not in bad_plans
        found |= _entries(past, own, places, exchanges.sound if good else None)
    return list(found.items())


class Replies:
    def __init__(self, runs: Iterable[PreviousRuns]) -> None:
        self._known: dict[str, tuple[PreviousRuns, list[Record]]] = {}
        for past in runs:
            if past.started.get("cache", {}).get("replies") and len(self._known) < MAX_REQUESTS:
                for key, exchanges in past.index("replies", partial(_build, past)):
                    self._known.setdefault(key, (past, exchanges))

    def find(
        self, context: list[str], route: str, betas: str | None, body: bytes, taken: Mapping[str, int]
    ) -> Hit | None:
        """Each exchange answers once in an attempt, and only after the one that its request is stored against."""
        past, exchanges = self._known.get(_key(context, route, betas, body), (None, []))
        for each in exchanges:
            if past and each["identity"] not in taken and (each["base"] is None or each["base"] in taken):
                request, reply = past.read(each["request"]), past.read(each["reply"])
                if request and reply:
                    shares = [taken[each["base"]], *each["lengths"]] if each["base"] else None
                    source = {"run": past.run, "task": each["task"], "step": each["step"]}
                    return Hit(source, each["identity"], shares, request, reply)
        return None
