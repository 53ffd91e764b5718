"""Decides whether an attempt differs from its agent's earlier ones, or spends too fast. Scores are exact integers."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isqrt
from typing import Final, Literal

from .. import records as r
from ..errors import broken
from ..records import Sample
from ..rules.reviews import model_of
from .budgets import timestamp
from .decisions import digest

Signal = Literal["tokens", "time", "files", "refused"]

WINDOW = 50  # How many of an agent's latest attempts make its history.
# Added before the logarithm is taken, so that a few more of something small are not unusual.
OFFSETS: dict[Signal, int] = {"tokens": 1000, "time": 10_000, "files": 2, "refused": 1}
# Two more findings, besides the signals: the run spent too fast, and the agent has too short a history.
BURN: Final = "burn"
NEW: Final = "new"
STEPS = 64  # Levels to each doubling.
_LEAST_SPREAD = 16  # About 19%, for a history that has never varied.


def level(signal: Signal, value: int) -> int:
    """Return a value's logarithm, in steps. Sizes vary by factors, so that is how they are compared."""
    return int((value + OFFSETS[signal]) ** STEPS).bit_length() - 1


def baseline(samples: Sequence[Sample]) -> r.Baseline:
    """Return the mean and the spread of each signal's level."""
    count = len(samples)

    def mean_and_spread(signal: Signal) -> list[int]:
        levels = [level(signal, sample[signal]) for sample in samples]
        total = sum(levels)
        squares = sum(each * each for each in levels)
        spread = isqrt((count * squares - total * total) // max(1, count * (count - 1)))
        return [total // max(1, count), max(spread, _LEAST_SPREAD)]

    return {
        "attempts": count,
        "tokens": mean_and_spread("tokens"),
        "time": mean_and_spread("time"),
        "files": mean_and_spread("files"),
        "refused": mean_and_spread("refused"),
    }


def scores(rules: r.AnomalyRules, usual: r.Baseline, sample: Sample) -> Sample | None:
    """Return each z-score in hundredths, and 0 below the mean. Return None while the history is too short."""
    if usual["attempts"] < rules["history"]:
        return None

    def score(signal: Signal) -> int:
        mean, spread = usual[signal]
        return 100 * max(0, level(signal, sample[signal]) - mean) // max(spread, _LEAST_SPREAD)

    return {"tokens": score("tokens"), "time": score("time"), "files": score("files"), "refused": score("refused")}


def _needing_approval(rules: r.AnomalyRules) -> list[str]:
    return rules["approval"]["signals"] if rules["approval"] else []


def findings(rules: r.AnomalyRules, usual: r.Baseline, sample: Sample, burned: bool) -> list[str]:
    """Return what is unusual about an attempt."""
    z = scores(rules, usual, sample)
    found: list[str] = [signal for signal in OFFSETS if z and z[signal] >= rules["z"]]
    if burned:
        found.append(BURN)
    if z is None and NEW in _needing_approval(rules):
        found.append(NEW)
    return found


def history_id(started: r.RunStartedBody, agent: str, is_steered: bool = False) -> str:
    """Return the digest that says whose history it is. Another repository, adapter or model starts a new one.

    The attempts that a person steers have a history of their own.
    """
    subject = [started["repo"], agent, started["agents"][agent]["adapter"], model_of(started, agent)]
    return digest([*subject, "steered"] if is_steered else subject)


@dataclass(slots=True)
class _Attempt:
    agent: str
    tokens: int = 0
    refusals: int = 0
    cached: bool = False  # Then its tokens and time are not those of such work.
    burned: bool = False
    warned: bool = False
    measured: r.Measured | None = None


@dataclass(slots=True)
class _RecentSpending:
    """What a run has spent within the seconds of one `burn` limit."""

    limit: r.BurnLimit
    replies: deque[tuple[float, int]] = field(default_factory=deque)  # Each one's time and cost.
    total: int = 0

    def add(self, now: float, cost: int) -> None:
        self.replies.append((now, cost))
        self.total += cost
        while self.replies and now - self.replies[0][0] >= self.limit["within"]:
            self.total -= self.replies.popleft()[1]


class Anomalies:
    """Measures the attempts of one run whose policy has `anomalies`, and checks what its records say about them."""

    def __init__(self, started: r.RunStartedBody) -> None:
        self._started = started
        self._rules = started["policy"]["anomalies"]
        self._attempts: dict[str, _Attempt] = {}  # Each task's latest.
        self._steered: set[str] = set()  # Tasks.
        self._spending = [_RecentSpending(limit) for limit in self._rules["burn"]]

    def is_burning(self, task: str) -> bool:
        """Return whether the run spent too fast at one of this attempt's replies."""
        return self._attempts[task].burned

    def measured(self, task: str) -> r.Measured | None:
        """Return the recorded measurements of a task's latest attempt."""
        return self._attempts[task].measured

    def measure(self, finished: r.AgentFinishedBody, files: int, usual: r.Baseline) -> r.Measured:
        """Return what an `agent.finished` must have as `measured`."""
        attempt = self._attempts[finished["task"]]
        refused = max(finished["refused"], attempt.refusals)
        is_steered = finished["task"] in self._steered
        time = 0 if is_steered else finished["ms"]  # A person may take as long as they like.
        sample: Sample = {"tokens": attempt.tokens, "time": time, "files": files, "refused": refused}
        return {
            "of": history_id(self._started, attempt.agent, is_steered),
            "learned": finished["cause"] is None and not attempt.cached,
            "sample": sample,
            "usual": usual,
            "z": scores(self._rules, usual, sample),
            "found": findings(self._rules, usual, sample, attempt.burned),
        }

    def rules_that_hold_back(self, measured: r.Measured, files: int, unusual_before: Sequence[str]) -> list[str]:
        """Return the rules that make a change wait. Its own count of files replaces a lower one in `measured`.

        What was unusual about the attempts that it builds on counts too.
        """
        sample: Sample = {**measured["sample"], "files": max(files, measured["sample"]["files"])}
        found = findings(self._rules, measured["usual"], sample, BURN in measured["found"])
        signals = dict.fromkeys([*found, *unusual_before])
        return [f"anomalies.{signal}" for signal in signals if signal in _needing_approval(self._rules)]

    def feed(self, record: r.RunRecord) -> None:
        """Take the run's next record."""
        match record["type"]:
            case "model.reply":
                attempt = self._attempts[record["task"]]
                attempt.tokens += record["tokens_in"] + record["tokens_out"]
                if self._spends_too_fast(record):
                    attempt.burned = True
                if "cached" in record:
                    attempt.cached = True
            case "task.planned":
                if "steered" in record:
                    self._steered.add(record["task"])
            case "attempt.started":
                self._attempts[record["task"]] = _Attempt(record["agent"])
            case "agent.finished":
                self._agent_finished(record)
            case "review.reply":
                self._spends_too_fast(record)  # It counts towards the run's spending, but is no attempt's finding.
            case "door.refused":
                if record["task"] is not None:
                    self._attempts[record["task"]].refusals += 1
            case "door.warned":
                if record["reason"] == BURN:
                    attempt = self._attempts[record["task"]]
                    if not attempt.burned:
                        raise broken(
                            "anomalies", "there is a warning of spending too fast, but no `burn` limit was reached"
                        )
                    attempt.warned = True

    def _spends_too_fast(self, reply: r.ModelReply | r.ReviewReply) -> bool:
        """Count a reply's cost, and return whether the run has reached a `burn` limit with it."""
        if not reply["cost"]:
            return False
        now = timestamp(reply["time"])
        for recent in self._spending:
            recent.add(now, reply["cost"])
        return any(recent.total >= recent.limit["cost"] for recent in self._spending)

    def _agent_finished(self, record: r.AgentFinished) -> None:
        if record["cause"] is not None and "measured" not in record:
            return
        attempt = self._attempts[record["task"]]
        said = attempt.measured = record.get("measured")
        if not said or said != self.measure(record, said["sample"]["files"], said["usual"]):
            raise broken("anomalies", "the attempt is not measured, or the finding does not follow from its records")
        if attempt.burned and not attempt.warned:
            raise broken("anomalies", "the run spent too fast, and no warning says so")
