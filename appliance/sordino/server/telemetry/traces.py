"""A run as a trace, named by OpenTelemetry's conventions for generative AI.

Ids and times come from the log alone, so a span that is sent twice is the same span.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import takewhile

from sordino._verify.records import Record
from sordino.evidence.views.reading import records_of
from sordino.gateway.destination import host_and_port
from sordino.gateway.protocols import ROUTES
from sordino.log.writer import Log

Attributes = dict[str, str | int | bool | None]
_Key = tuple[object, ...]
_RUN: _Key = ("run",)
_ENDINGS = ("run.finished", "run.paused", "run.stopped")
_ROUTES = {route.name: route for route in ROUTES.values()}


@dataclass
class Span:
    trace: bytes
    id: bytes
    parent: bytes
    name: str
    attributes: Attributes
    start: int  # In nanoseconds.
    end: int = 0
    client: bool = False


def _nanoseconds(record: Record) -> int:
    return (datetime.fromisoformat(record["time"]) - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000


def _ours(record: Record, *names: str) -> Attributes:
    return {f"sordino.{name}": record.get(name) for name in names}


def _call(record: Record) -> _Key:
    return ("call", *(record.get(name) for name in ("task", "attempt", "candidate", "gate", "call")))


class _Trace:
    """One run. A span is given out by the record that ends it."""

    def __init__(self, origin: str, run: str) -> None:
        self.step, self._seed = -1, f"{origin} {run}"
        self._open: dict[_Key, Span] = {}
        self._ids: dict[_Key, bytes] = {}  # These outlive their spans: a gate may end after its attempt.
        self._agents: dict[str, str] = {}
        self._proposers: dict[int, Record] = {}
        self._setup: Record = {}

    def _begin(self, key: _Key, record: Record, name: str, parent: _Key, attributes: Attributes) -> Span:
        trace, own = (sha256(seed.encode()).digest() for seed in (self._seed, f"{self._seed} {record['step']}"))
        attributes = _ours(record, "run", "seq", "task", "attempt") | attributes
        span = Span(trace[:16], own[:8], self._ids.get(parent, b""), name, attributes, _nanoseconds(record))
        self._open[key] = span
        if key[0] != "call":
            self._ids[key] = span.id
        return span

    def _end(self, key: _Key, record: Record, error: str | None, attributes: Attributes) -> list[Span]:
        if (span := self._open.pop(key, None)) is None:
            return []
        span.end = max(span.start, _nanoseconds(record))
        span.attributes |= attributes | {"error.type": error}
        return [span]

    def _begin_run(self, record: Record) -> None:
        """Each resumption is a span under the first, since a run that stops may never be finished."""
        attributes: Attributes = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "sordino"}
        span = self._begin(_RUN, record, "invoke_workflow sordino", ("first",), attributes)
        self._ids.setdefault(("first",), span.id)

    def _model(self, agent: str) -> Attributes:
        endpoint = self._setup["endpoints"].get(self._setup["agents"][agent]["endpoint"])
        if endpoint is None:
            return {}
        host, port = host_and_port(endpoint["url"])
        return {"gen_ai.request.model": endpoint["model"], "server.address": host, "server.port": port}

    def _begin_attempt(self, record: Record) -> None:
        agent = self._agents[record["task"]] = record["agent"]
        attributes: Attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": "sordino",
            "gen_ai.agent.name": agent,
            "gen_ai.request.model": self._model(agent).get("gen_ai.request.model"),
        }
        self._begin(("attempt", record["task"], record["attempt"]), record, f"invoke_agent {agent}", _RUN, attributes)

    def _begin_call(self, record: Record, parent: _Key) -> None:
        route, agent = _ROUTES[record["route"]], record.get("agent") or self._agents[record["task"]]
        operation = "chat" if route.generates else route.name
        attributes = self._model(agent) | {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": "anthropic" if route.anthropic else "openai",  # Whose protocol it is.
            "gen_ai.agent.name": agent,
        }
        name = f"{operation} {attributes['gen_ai.request.model']}"
        self._begin(_call(record), record, name, parent, attributes).client = True

    def _end_call(self, record: Record) -> list[Span]:
        failed = str(record["status"]) if (record["status"] or 0) >= 400 else record["outcome"]
        usage = {
            "gen_ai.usage.input_tokens": record["tokens_in"],
            "gen_ai.usage.output_tokens": record["tokens_out"],
            "sordino.cost_millionths": record["cost"],
            **_ours(record, "estimated"),
        }
        return self._end(_call(record), record, None if record["outcome"] == "complete" else failed, usage)

    def feed(self, record: Record) -> list[Span]:
        self.step, kind = record["step"], record["type"]
        attempt = ("attempt", record.get("task"), record.get("attempt"))
        gate, wait = ("gate", record.get("candidate"), record.get("gate")), ("wait", record.get("task"))
        match kind:
            case "run.started" | "run.resumed":
                cut = [key for key in self._open if key[0] in ("run", "call")]
                ended = [span for key in cut for span in self._end(key, record, "interrupted", {})]
                self._setup = record
                self._begin_run(record)
                return ended
            case _ if kind in _ENDINGS:
                error = record.get("cause") or ("failed" if record.get("status") == "failed" else None)
                return self._end(_RUN, record, error, {"sordino.ending": kind.removeprefix("run.")})
            case "attempt.started":
                self._begin_attempt(record)
            case "attempt.failed" | "landed":
                return self._end(attempt, record, record.get("cause"), _ours(record, "commit"))
            case "model.request" | "review.request":
                self._begin_call(record, gate if "gate" in record else attempt)
            case "model.reply" | "review.reply":
                return self._end_call(record)
            case "candidate.proposed":
                self._proposers[record["candidate"]] = record
            case "gate.started":
                by = self._proposers.get(record["candidate"], {})
                parent = ("attempt", by["task"], by["attempt"]) if by.get("task") else _RUN
                self._begin(gate, record, f"gate {record['gate']}", parent, _ours(by | record, "task", "gate", "tree"))
            case "gate.finished":
                error = None if record["result"] in ("passed", "cancelled") else record["result"]
                return self._end(gate, record, error, _ours(record, "result", "exit"))
            case "approval.requested":
                self._begin(wait, record, "approval", attempt, {})
            case "approval.settled":
                return self._end(wait, record, None, _ours(record, "outcome"))
        return []


class Tracer:
    """Takes records from any point of the log, and any number of times."""

    def __init__(self) -> None:
        self._traces: dict[str, _Trace] = {}

    def spans(self, log: Log, record: Record) -> list[Span]:
        if (run := record.get("run")) is None:
            return []
        trace = self._traces.pop(run, None)
        if trace is None or trace.step != record["step"] - 1:
            trace = _Trace(log.signer.public.name, run)
            before = records_of(log, run) if record["step"] else ()
            for earlier in takewhile(lambda each: each["seq"] < record["seq"], before):
                trace.feed(earlier)
        if record["type"] not in _ENDINGS:
            self._traces[run] = trace
        return trace.feed(record)
