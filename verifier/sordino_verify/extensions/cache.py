"""What a run may take from earlier ones: replies to identical requests, and suggestions. The runner asks this code."""

from typing import NamedTuple

from .. import records as r
from ..errors import broken
from ..policy.decisions import digest
from ..result import Result
from ..rules.reviews import endpoint_of
from ..text import plural
from .interface import Follower, Gaps


class Exchange(NamedTuple):
    """A request to a model, and its reply."""

    task: str
    step: int  # Its reply's.
    # A digest of its repository, endpoint, model and stored request. A cache hit has that of its source.
    identity: str
    base: str | None  # The identity of the request that it is stored as a change to.
    request: str
    reply: str


class TasksWithSecrets:
    """Collects the tasks of a run in which a secret was found."""

    def __init__(self) -> None:
        self.tasks: set[str | None] = set()
        self._owners: dict[int, str | None] = {}

    def feed(self, record: r.RunRecord) -> None:
        if record["type"] == "candidate.proposed":
            self._owners[record["candidate"]] = record["task"]
        elif record["type"] == "policy.decided" and record["secrets"]:
            self.tasks.add(self._owners[record["candidate"]])
        elif record["type"] == "door.tripped" and record["rule"] == "secrets.requests":
            self.tasks.add(record["task"])


def request_context(started: r.RunStartedBody, agent: str) -> list[str]:
    """Return all that two requests must share besides their bytes: the repository, the URL and the model."""
    endpoint = endpoint_of(started, agent)
    return [started["repo"], endpoint["url"], endpoint["model"]] if endpoint else [started["repo"], "", ""]


class Exchanges:
    """Follows a run, and keeps the exchanges that may answer a later one."""

    def __init__(self, started: r.RunStarted) -> None:
        self.started = started
        self.reusable: dict[int, Exchange] = {}  # Those of landed attempts with no secret, by step.
        self._flagged = TasksWithSecrets()
        # For each task's latest attempt:
        self._agents: dict[str, str] = {}
        self._asked: dict[str, dict[int, Exchange]] = {}
        self._answered: dict[str, list[Exchange]] = {}

    def asked(self, reply: r.ModelReply) -> Exchange:
        """Return the request that a reply answers."""
        return self._asked[reply["task"]][reply["call"]]

    def feed(self, record: r.RunRecord) -> None:
        self._flagged.feed(record)
        match record["type"]:
            case "attempt.started":
                self._agents[record["task"]] = record["agent"]
                self._asked[record["task"]] = {}
                self._answered[record["task"]] = []
            case "model.request":
                self._request(record)
            case "model.reply":
                if record["outcome"] == "complete" and "cached" not in record:
                    exchange = self.asked(record)._replace(step=record["step"], reply=record["reply"])
                    self._answered[record["task"]].append(exchange)
            case "landed":
                del self._asked[record["task"]]
                answered = self._answered.pop(record["task"])
                if record["task"] not in self._flagged.tasks:
                    self.reusable |= {exchange.step: exchange for exchange in answered}

    def _request(self, record: r.ModelRequest) -> None:
        task = record["task"]
        earlier_call, *lengths = record["shares"] or [0]
        earlier = self._asked[task].get(earlier_call)
        base = earlier.identity if earlier else None
        stored = [record["route"], record["betas"], record["request"], base, lengths]
        identity = digest([request_context(self.started, self._agents[task]), stored])
        self._asked[task][record["call"]] = Exchange(task, 0, identity, base, record["request"], "")


class CacheHits:
    """Checks each cached reply and each suggestion against the run that it names."""

    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._repos: dict[str, str] = {}  # By run.
        self._runs: dict[str, Exchanges] = {}
        self._erasures: dict[str, list[tuple[int, set[str] | None]]] = {}  # By run, each with its record's number.
        self._doubtful: set[str] = set()  # Runs whose sources a stub may hide.
        self._hits = 0
        self._unchecked = 0

    def start(self, started: r.RunStarted) -> Follower | None:
        self._repos[started["run"]] = started["repo"]
        if "cache" not in started:
            return None
        self._runs[started["run"]] = Exchanges(started)
        if self._gaps.has_stubs or self._gaps.has_unknown:
            self._doubtful.add(started["run"])
        return self._follow

    def control(self, record: r.ControlRecord) -> None:
        if record["type"] == "content.erased":
            digests = None if record["digests"] is None else set(record["digests"])
            self._erasures.setdefault(record["of"], []).append((record["seq"], digests))

    def _follow(self, record: r.RunRecord) -> None:
        own = self._runs[record["run"]]
        if own.started["cache"]["replies"]:
            own.feed(record)
        if record["type"] == "attempt.started" and "similar" in record:
            for suggestion in record["similar"]["found"]:
                self._count_hit(suggestion["run"], record["run"])
        elif record["type"] == "model.reply" and "cached" in record:
            source_is_shown = self._count_hit(record["cached"]["run"], record["run"])
            if source_is_shown:
                self._check_reply(own, record)

    def _count_hit(self, source: str, run: str) -> bool:
        """Return whether the evidence shows the source, which must be an earlier run of the same repository."""
        self._hits += 1
        if source not in self._repos and run in self._doubtful:
            self._unchecked += 1
            return False
        if self._repos.get(source) != self._repos[run]:
            raise broken("cache", f"run {source} is not an earlier run of this repository")
        return True

    def _check_reply(self, own: Exchanges, reply: r.ModelReply) -> None:
        hit = reply["cached"]
        source = self._runs[hit["run"]].reusable.get(hit["step"]) if hit["run"] in self._runs else None
        if source is None or source.task != hit["task"]:
            raise broken(
                "cache",
                "the cached reply's source is not a complete reply in an attempt that landed and held no secret",
            )
        if (source.identity, source.reply) != (own.asked(reply).identity, reply["reply"]):
            raise broken("cache", "the reply's source has another endpoint, model, request or reply")
        for seq, digests in self._erasures.get(hit["run"], ()):
            if seq < own.started["seq"] and (digests is None or {source.request, source.reply} & digests):
                raise broken("cache", "the reply's source had been erased")

    def report(self, result: Result) -> None:
        if self._unchecked:
            detail = f"This pack does not show the sources of {plural(self._unchecked, 'cache hit')}."
            result.not_checkable("cache", f"{detail} Ask for a pack of the whole log.")
        elif self._hits:
            detail = "Each reply or suggestion that was taken from an earlier run matches its source"
            result.proven("cache", f"{detail} ({plural(self._hits, 'cache hit')}).")
