"""The records that close what a stop or a crash left open."""

from collections.abc import Iterator

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import BASELINE
from sordino._verify.usage import price_of
from sordino.gateway.meter import BYTES_PER_TOKEN
from sordino.log.content import Content

from .scheduler.state import State

_HOLDERS = {"model": ("task", "attempt", "call"), "review": ("task", "candidate", "gate", "agent", "call")}


def replies(records: list[Record], content: Content) -> Iterator[Record]:
    """The server may have been paid for a call whose reply was lost, so its prompt counts, as an estimate."""
    started, agents, unanswered = records[0], {}, {}
    for record in records:
        family, _, side = record["type"].partition(".")
        if record["type"] == "attempt.started":
            agents[record["task"]] = record["agent"]
        elif family in _HOLDERS and side in ("request", "reply"):
            key = (family, *(record[name] for name in _HOLDERS[family]))
            if side == "request":
                unanswered[key] = record
            else:
                del unanswered[key]
    for (family, *_), request in unanswered.items():
        endpoint = started["endpoints"][started["agents"][request.get("agent") or agents[request["task"]]]["endpoint"]]
        size = len(content.get(request["request"])) + sum((request["shares"] or [])[1:])
        tokens = -(-size // BYTES_PER_TOKEN) * (request["route"] != "count_tokens")
        usage = {
            "tokens_in": tokens,
            "tokens_out": 0,
            "estimated": True,
            "cost": price_of(endpoint["price"], tokens, 0),
        }
        rest = {"outcome": "abandoned", "ms": 0, "waits": 0, "reply": content.put(b"")}
        yield {"type": f"{family}.reply", **{name: request[name] for name in _HOLDERS[family]}, **usage, **rest}


def answer(job: Record, state: State, content: Content) -> Record | None:
    """None for a job that is to be done again."""
    kind, number = job["type"], job.get("candidate")
    if kind != "attempt.started" and (number in (None, BASELINE) or number in state.candidates):
        return None
    if kind == "candidate.proposed":
        return {"type": "candidate.built", "candidate": number, "tree": None, "waits": False, "cause": "stopped"}
    process = {"exit": None, "ms": 0, "output": content.put(b""), "output_bytes": 0, "cut": False}
    if kind == "gate.started":
        return {"type": "gate.finished", "candidate": number, "gate": job["gate"], "result": "cancelled", **process}
    attempt = {"task": job["task"], "attempt": job["attempt"], "refused": 0, "tree": None, "cause": "stopped"}
    return {"type": "agent.finished", **attempt, **process}
