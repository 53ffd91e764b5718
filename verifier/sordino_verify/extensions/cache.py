"""What a run may take from earlier ones: replies to identical requests, and suggestions. The runner asks this code."""

from typing import NamedTuple

from ..errors import broken
from ..policy.decisions import digest
from ..records import Record
from ..result import Result
from ..text import plural

KINDS = (
    "attempt.started",
    "model.request",
    "model.reply",
    "door.tripped",
    "candidate.proposed",
    "policy.decided",
    "landed",
)


class Exchange(NamedTuple):
    task: str
    step: int  # Its reply's.
    # Of its repository, endpoint, model and stored request. A hit keeps its source's salts, so the two are equal.
    identity: str
    base: str | None  # That of the request which it is stored as a change to.
    request: str
    reply: str


class Flagged:
    """The tasks of a run that tripped the secret gate."""

    def __init__(self) -> None:
        self.tasks: set[str | None] = set()
        self._owners: dict[int, str | None] = {}

    def feed(self, record: Record) -> None:
        kind = record["type"]
        if kind == "candidate.proposed":
            self._owners[record["candidate"]] = record["task"]
        elif kind == "policy.decided" and record["secrets"]:
            self.tasks.add(self._owners[record["candidate"]])
        elif kind == "door.tripped" and record["rule"] == "secrets.requests":
            self.tasks.add(record["task"])


def asking(started: Record, agent: str) -> list[str]:
    """All that two requests must share, besides their bytes."""
    endpoint = started["endpoints"].get(started["agents"][agent]["endpoint"], {})
    return [started["repo"], endpoint.get("url", ""), endpoint.get("model", "")]


class Exchanges:
    """Follows a run, and keeps the exchanges that may answer a later one."""

    def __init__(self, started: Record) -> None:
        self.started, self._flagged = started, Flagged()
        self.sound: dict[int, Exchange] = {}  # By step.
        self._agents: dict[str, str] = {}
        self._asked: dict[str, dict[int, Exchange]] = {}
        self._answered: dict[str, list[Exchange]] = {}

    def asked(self, reply: Record) -> Exchange:
        return self._asked[reply["task"]][reply["call"]]

    def feed(self, record: Record) -> None:
        kind, task = record["type"], record.get("task", "")
        self._flagged.feed(record)
        if kind == "attempt.started":
            self._agents[task], self._asked[task], self._answered[task] = record["agent"], {}, []
        elif kind == "model.request":
            number, *lengths = record["shares"] or [0]
            base = earlier.identity if (earlier := self._asked[task].get(number)) else None
            stored = [record["route"], record["betas"], record["request"], base, lengths]
            identity = digest([asking(self.started, self._agents[task]), stored])
            self._asked[task][record["call"]] = Exchange(task, 0, identity, base, record["request"], "")
        elif kind == "model.reply" and record["outcome"] == "complete" and "cached" not in record:
            self._answered[task].append(self.asked(record)._replace(step=record["step"], reply=record["reply"]))
        elif kind == "landed":
            answered, _ = self._answered.pop(task), self._asked.pop(task)
            self.sound |= {each.step: each for each in answered if task not in self._flagged.tasks}


class Reuse:
    """Holds each hit against the run that it names."""

    def __init__(self) -> None:
        self._repos: dict[str, str] = {}
        self._runs: dict[str, Exchanges] = {}
        self._erasures: dict[str, list[tuple[int, set[str] | None]]] = {}
        self._doubtful: set[str] = set()  # Runs whose sources a stub may hide.
        self._hits = self._unchecked = 0

    def begin(self, started: Record, hidden: bool) -> None:
        self._repos[started["run"]] = started["repo"]
        if "cache" in started:
            self._runs[started["run"]] = Exchanges(started)
            self._doubtful |= {started["run"]} if hidden else set()

    def erased(self, record: Record) -> None:
        digests = None if record["digests"] is None else set(record["digests"])
        self._erasures.setdefault(record["of"], []).append((record["seq"], digests))

    def _is_shown(self, hit: Record, run: str) -> bool:
        self._hits += 1
        if hit["run"] not in self._repos and run in self._doubtful:
            self._unchecked += 1
            return False
        if self._repos.get(hit["run"]) != self._repos[run]:
            raise broken("cache", f"run {hit['run']} is no earlier run of this repository")
        return True

    def feed(self, record: Record) -> None:
        run, kind = record["run"], record["type"]
        own = self._runs[run]
        if own.started["cache"]["replies"]:
            own.feed(record)
        for hit in record["similar"]["found"] if kind == "attempt.started" and "similar" in record else ():
            self._is_shown(hit, run)
        if kind == "model.reply" and (hit := record.get("cached")) and self._is_shown(hit, run):
            source = self._runs[hit["run"]].sound.get(hit["step"]) if hit["run"] in self._runs else None
            if source is None or source.task != hit["task"]:
                raise broken("cache", "the reply is from no whole exchange of an attempt that landed, free of secrets")
            if (source.identity, source.reply) != (own.asked(record).identity, record["reply"]):
                raise broken("cache", "the reply's source has another endpoint, model, request or reply")
            for seq, digests in self._erasures.get(hit["run"], ()):
                if seq < own.started["seq"] and (digests is None or {source.request, source.reply} & digests):
                    raise broken("cache", "the reply's source had been erased")

    def report(self, result: Result) -> None:
        if self._hits:
            sound = f"each reply or suggestion taken from the record fits its source: {plural(self._hits, 'hit')}"
            doubt = f"this pack hides the sources of {plural(self._unchecked, 'hit')}. A pack of the whole log has them"
            result.note("cache", not self._unchecked, sound, doubt)
