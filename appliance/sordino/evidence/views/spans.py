"""A run's time, as spans: each agent at work, each gate, and each wait for approval."""

from collections import defaultdict

from sordino._verify.records import Record


class Spans:
    def __init__(self) -> None:
        self.of: defaultdict[str | None, list[Record]] = defaultdict(list)  # By task. None is the run itself.
        self._open: dict[tuple[object, ...], Record] = {}
        self._proposed: dict[int, Record] = {}

    def owner(self, candidate: int) -> str | None:
        return self._proposed.get(candidate, {}).get("task")

    def _begin(self, key: tuple[object, ...], record: Record, name: str, owner: Record) -> None:
        self._end(key, record, "stopped")
        span = {"kind": key[0], "name": name, "attempt": owner.get("attempt"), "start": record["time"]}
        self._open[key] = span | {"end": None, "result": None}
        self.of[owner.get("task")].append(self._open[key])

    def _end(self, key: tuple[object, ...], record: Record, result: str) -> None:
        self._open.pop(key, {}).update(end=record["time"], result=result)

    def feed(self, record: Record) -> None:
        kind, task = record["type"], record.get("task")
        if kind == "attempt.started":
            self._begin(("attempt", task), record, record["agent"], record)
        elif kind == "agent.finished":
            self._end(("attempt", task), record, record["cause"] or "submitted")
        elif kind == "candidate.proposed":
            self._proposed[record["candidate"]] = record
        elif kind == "gate.started":
            owner = self._proposed.get(record["candidate"], {})
            self._begin(("gate", record["candidate"], record["gate"]), record, record["gate"], owner)
        elif kind == "gate.finished":
            self._end(("gate", record["candidate"], record["gate"]), record, record["result"])
        elif kind == "approval.requested":
            self._begin(("wait", task), record, "approval", record)
        elif kind == "approval.settled":
            self._end(("wait", task), record, record["outcome"])
