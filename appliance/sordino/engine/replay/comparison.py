"""Where two runs part. They are compared task by task, since the order of independent tasks means nothing."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any

from sordino._verify.policy.cards import card_digest
from sordino._verify.records import Record
from sordino.engine.scheduler.journal import graph_digest
from sordino.evidence.status import Read, RunStatus
from sordino.log.credentials.records import masked_value

from .calls import Call, calls_of, parting

_SETUP = ("base", "tree", "gates", "reviews", "policy_digest", "version")
_PLAN = ("kind", "role", "agent", "escalation", "needs", "owns", "when", "attempts", "exists", "checks", "skills")


class Side:
    def __init__(self, records: list[Record], read: Read, mask: Callable[[str], str]) -> None:
        """Texts are compared as `read` gives them, and shown as `mask` leaves them."""
        self.status, self.read, self.mask = RunStatus(), read, mask
        self.attempts: dict[str, list[list[Record]]] = {}
        for record in records:
            self.status.feed(record)
            if record["type"] == "attempt.started":
                self.attempts.setdefault(record["task"], []).append([])
            if record.get("task") in self.attempts:
                self.attempts[record["task"]][-1].append(record)
        self.graph = graph_digest([task.plan for task in self.status.tasks.values()])

    def setup(self) -> Record:
        started = self.status.started
        cards = {f"card of {name}": card_digest(agent["card"]) for name, agent in started["agents"].items()}
        return {name: started[name] for name in _SETUP} | {"task graph": self.graph} | cards

    def story(self, name: str) -> Iterator[tuple[str, int | None, Any]]:
        """What became of a task, in order, each with its step."""
        if (task := self.status.tasks.get(name)) is None:
            return
        yield from ((key, task.plan["step"], task.plan[key]) for key in _PLAN)
        yield "prompt", task.plan["step"], self.read(task.plan["prompt"]).decode(errors="replace")
        for number, records in enumerate(self.attempts.get(name, ()), 1):
            for call in calls_of(records, self.read):
                what = f"attempt {number}, call {call.asked['call']}"
                yield f"{what}, request", call.asked["step"], call.request.normal
                yield f"{what}, status and tokens of the reply", call.answered["step"], _answer(call)
            if failed := next((record for record in records if record["type"] == "attempt.failed"), None):
                yield f"attempt {number} failed", failed["step"], [failed["cause"], failed["gate"]]
        for file in task.landed["files"] if task.landed else ():
            yield (
                f"file {file['path']}",
                (task.landed or {})["step"],
                [file["sha256"], file["new"] and file["new"]["mode"]],
            )
        yield "outcome", None, task.state


def _answer(call: Call) -> list[object]:
    return [call.answered[name] for name in ("status", "outcome", "tokens_out")]


def differences(first: Side, second: Side) -> Iterator[Record]:
    """Each difference of set-up, and then the first for each task."""
    ours, theirs = first.setup(), second.setup()
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            yield {
                "task": None,
                "a": {"what": name, "value": masked_value(ours.get(name))},
                "b": {"what": name, "value": masked_value(theirs.get(name))},
            }
    for name in first.status.tasks | second.status.tasks:
        for a, b in zip_longest(first.story(name), second.story(name), fillvalue=("no such task", None, None)):
            if (a[0], a[2]) != (b[0], b[2]):
                if type(a[2]) is type(b[2]) is str:
                    values = parting(*(first.mask(second.mask(text)) for text in (a[2], b[2])))
                else:
                    values = (masked_value(a[2]), masked_value(b[2]))
                sides = (
                    {"what": side[0], "step": side[1], "value": value}
                    for side, value in zip((a, b), values, strict=True)
                )
                yield {"task": name, **dict(zip("ab", sides, strict=True))}
                break
