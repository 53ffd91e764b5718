"""One attempt's or gate's access to the gateway, and the records of what went through it."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sordino._verify.content.frames import SALT_LINE
from sordino._verify.records import Record
from sordino._verify.usage import price_of
from sordino.log.recorder import Recorder
from sordino.log.writer import now

from .admission import Admitted, Refused
from .budget_limiter import BudgetLimiter
from .destination import Destination
from .meter import Meter, read_recorded
from .protocols import Route
from .request_delta import shared_ends
from .token import Token

MAX_REFUSALS = 1000  # Later ones are refused and counted, so that an agent cannot fill the disk with them.
MAX_REACHED = 100_000
LOCAL_HOSTS = ("127.0.0.1", "localhost")
MAX_FAILURES = 12  # In a row, where the policy sets no bound. Some agents retry for ever.
_REMEMBERED = 4  # An agent may hold several conversations at once.


@dataclass(frozen=True)
class Upstream:
    to: Destination
    model: str
    price: Record | None
    credential: str | None = field(repr=False)
    max_concurrent: int | None = None
    allow: tuple[str, ...] = ()  # The fields and tools that it takes beyond the gateway's lists.

    def describe(self) -> Record:
        """Return its entry in a run's `endpoints`."""
        allowance = {"allow": list(self.allow)} if self.allow else {}
        return {**self.to.describe(), "model": self.model, "price": self.price, **allowance}

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.credential}"} if self.credential else {}


@dataclass(frozen=True)
class Hit:
    """An earlier exchange. Its texts are as stored, with their salts."""

    source: Record
    identity: str
    shares: list[int] | None
    request: bytes
    reply: bytes


# Takes a route, betas, a body, and by identity the number of each call that was answered so.
Recall = Callable[[str, str | None, bytes, Mapping[str, int]], Hit | None]


def _as_read(meter: Meter) -> Record:
    """Return the fields that only some replies' records have."""
    found = {"named_model": meter.named_model(), "ending": meter.flaw}
    return {name: value for name, value in found.items() if value}


class GatewayConnection:
    def __init__(
        self,
        recorder: Recorder,
        limiter: BudgetLimiter,
        holder: Record,
        upstream: Upstream | None,
        mirrors: Mapping[str, Destination],
        seconds: float,
    ) -> None:
        """`holder` is a task and its attempt, or a candidate and its gate."""
        self.recorder, self.limiter, self.upstream, self.mirrors = recorder, limiter, upstream, mirrors
        self.task: str = holder.get("task", "")
        scope = {"aud": upstream.to.url, "model": upstream.model} if upstream else {}
        self.token = Token({"sub": "/".join(map(str, [recorder.run, *holder.values()])), **scope}, seconds)
        self.refusals = 0
        self.last_error: str | None = None  # Why the latest call failed, if it did.
        self.halt = threading.Event()
        self.tripped_by: str | None = None
        self.recall: Recall | None = None
        self._recalled: dict[str, int] = {}
        self._holder = holder
        self._calls = self._reached = self._failures = 0
        self._unfinished: str | None = None  # What was wrong with the latest reply to a request that offered tools.
        self._concluded = False  # Whether that reply was a final answer.
        self._takes_tools = False
        self._warned: set[str] = set()
        self._recent: deque[tuple[int, bytes]] = deque(maxlen=_REMEMBERED)

    @property
    def local_mirrors(self) -> dict[int, str]:
        """By port, those on the host's own loopback, which programs do not ask a proxy for."""
        return {to.dialled[1]: name for name, to in self.mirrors.items() if to.dialled[0] in LOCAL_HOSTS}

    def trip(self, rule: str, more: str = "") -> Refused:
        """Ends the sandbox. Returns what to answer, should the agent still be there to hear it."""
        if self.tripped_by is None:
            last = f"; {self.last_error}" if rule == "breaker.endpoint_failures" else ""
            self.tripped_by, self.last_error = rule, f"the limit {rule} was reached{more}{last}"
            if "attempt" in self._holder:
                self.recorder.submit({"type": "door.tripped", **self._holder, "rule": rule})
            self.halt.set()
        return Refused(403, "stopped", str(self.last_error))

    def restart(self, brief: str) -> None:
        self.recorder.submit({"type": "agent.restarted", **self._holder, "brief": brief})
        self.tripped_by = self.last_error = self._unfinished = None
        self._concluded = False
        self.halt.clear()

    def record_mirror_request(self, mirror: str, target: str) -> None:
        self._reached += 1
        if self._reached > MAX_REACHED:
            raise Refused(429, "too_many", f"more than {MAX_REACHED} requests to mirrors")
        stored = self.recorder.content.put(target)
        self.recorder.submit({"type": "mirror.reached", **self._holder, "mirror": mirror, "target": stored})

    def warn(self, call: int, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            self.recorder.submit({"type": "door.warned", **self._holder, "call": call, "reason": reason})

    def refuse(self, reason: str, target: str) -> None:
        self.refusals += 1
        if self.refusals <= MAX_REFUSALS:
            stored = self.recorder.content.put(target[:1000])
            self.recorder.submit({"type": "door.refused", **self._holder, "reason": reason, "target": stored})
        if "attempt" in self._holder and (rule := self.limiter.conduct.meters.flooded(self.task)):
            self.trip(rule)

    def note_refused_call(self, why: str, offers_tools: bool) -> None:
        """Count a refused request as a failed call, since an agent may exit 0 on it with its work half done."""
        if not self.tripped_by:
            self.last_error, self._concluded = f"the gateway refused the request: {why}", False
            if offers_tools:
                self._unfinished = self.last_error

    def _note_outcome(self, meter: Meter) -> None:
        """Keep `last_error` true of the agent's work.

        Beside the conversation that has their tools, agents make calls without any, as for a title. A good reply to
        one of those does not finish the work, and a title that is cut short does not undo finished work.
        """
        complaint = None if meter.ended_well else meter.complaint()
        is_abandoned = meter.outcome == "abandoned"
        if is_abandoned and complaint and (self._concluded or not meter.tools):
            return  # An agent that is done does not wait for a title, or for notes that it has asked for.
        if meter.tools:
            self._takes_tools |= meter.outcome != "error"  # Where a server has none, an agent may go on without.
            self._unfinished = complaint if self._takes_tools else None
            self._concluded = complaint is None and not meter.calls_a_tool
        if meter.tools or not (meter.flaw and self._concluded):
            self.last_error = complaint or self._unfinished
        if not is_abandoned:
            # Some agents run a call that is left as text, so a row of those does not show that the endpoint is down.
            self._failures = 0 if complaint is None or meter.flaw == "call_as_text" else self._failures + 1

    def _heading(self, kind: str) -> Record:
        return {"type": f"model.{kind}", **self._holder}

    def _forbids(self, request: Record) -> str | None:
        failing = self._failures >= self.limiter.conduct.policy.get("breaker", {}).get(
            "endpoint_failures", MAX_FAILURES
        )
        return self.limiter.conduct.meters.forbids(request) or ("breaker.endpoint_failures" if failing else None)

    def request(self, route: str, betas: str | None, body: bytes, usage_asked: bool) -> int:
        """Record a request as what it adds to an earlier one, and return its number."""
        options = ([call, *shared_ends(earlier, body)] for call, earlier in reversed(self._recent))
        shares = max(options, key=lambda option: option[1] + option[2], default=None)
        own = body[shares[1] : len(body) - shares[2]] if shares else body
        fields = {"request": self.recorder.content.put(own), "shares": shares, "usage_asked": usage_asked}
        return self._ask(fields | {"route": route, "betas": betas}, body)

    def cached_reply(self, route: Route, betas: str | None, body: bytes, admitted: Admitted) -> bytes | None:
        """The reply to an identical request of an earlier run, if there is one. Both are on the record by then."""
        if not (self.upstream and self.recall and (hit := self.recall(route.name, betas, body, self._recalled))):
            return None
        meter = read_recorded(route, admitted.request, hit.reply[SALT_LINE:])
        if meter.outcome != "complete":  # Earlier versions recorded a reply with a bad ending as complete.
            return None
        content = self.recorder.content
        fields = {"request": content.put_salted(hit.request), "shares": hit.shares, "usage_asked": admitted.usage_asked}
        call = self._recalled[hit.identity] = self._ask(fields | {"route": route.name, "betas": betas}, body)
        usage = {"tokens_in": 0, "tokens_out": 0, "estimated": False, "cost": price_of(self.upstream.price, 0, 0)}
        answer = {"status": 200, "outcome": "complete", "ms": 0, "waits": 0, "reply": content.put_salted(hit.reply)}
        answer |= _as_read(meter)
        self.recorder.submit({**self._heading("reply"), "call": call, **usage, **answer, "cached": hit.source})
        if route.generates:
            self._note_outcome(meter)
        return hit.reply[SALT_LINE:]

    def _ask(self, fields: Record, body: bytes) -> int:
        with self.limiter.alone():
            record = {**self._heading("request"), "time": now(), "call": self._calls + 1, **fields}
            if rule := self._forbids(record):
                raise self.trip(rule)
            self.recorder.submit(record)
        self._calls += 1
        self._recent.append((self._calls, body))
        return self._calls

    def reply(self, call: int, meter: Meter) -> None:
        assert self.upstream
        outcome = meter.outcome
        tokens_in, tokens_out, estimated = meter.usage()
        if meter.route.generates and not self.tripped_by:
            self._note_outcome(meter)
        self.recorder.submit(
            {
                **self._heading("reply"),
                "call": call,
                "status": meter.status,
                "outcome": outcome,
                "tokens_in": tokens_in,
                "tokens_out": tokens_out,
                "estimated": estimated,
                "cost": price_of(self.upstream.price, tokens_in, tokens_out),
                "ms": meter.elapsed_ms(),
                "waits": meter.waits,
                "reply": self.recorder.content.put(bytes(meter.body) or meter.fault or b""),
                **_as_read(meter),
            }
        )
        if tokens_in >= self.limiter.conduct.policy.get("growth", {}).get("warn", 1 << 63):
            self.warn(call, "growth")
        if (anomalies := self.limiter.conduct.anomalies) and anomalies.is_burning(self.task):
            self.warn(call, "burn")
        if meter.prompt_was_cut():
            self.warn(call, "prompt_cut")


class ReviewConnection(GatewayConnection):
    """A gate's door to a model. `review` holds the fields that each of its records starts with."""

    def __init__(
        self, recorder: Recorder, limiter: BudgetLimiter, review: Record, upstream: Upstream, seconds: float
    ) -> None:
        super().__init__(
            recorder, limiter, {name: review[name] for name in ("candidate", "gate")}, upstream, {}, seconds
        )
        self.task, self._review = review["task"], review

    def _heading(self, kind: str) -> Record:
        return {"type": f"review.{kind}", **self._review}

    def _forbids(self, request: Record) -> str | None:
        return self.limiter.conduct.meters.stops_review(self.task)

    def warn(self, call: int, reason: str) -> None:
        if reason == "prompt_cut":
            self.last_error = "the server cut the prompt, so the model has not read the whole diff"
