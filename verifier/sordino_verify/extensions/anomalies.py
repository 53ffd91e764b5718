"""Whether an attempt stands out from its agent's past, or spends too fast. The scores are exact integers."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isqrt

from ..errors import broken
from ..policy.budgets import moment_of
from ..policy.decisions import digest
from ..records import Record
from ..result import Result
from ..text import plural

WINDOW = 50  # The latest attempts, which make an agent's history.
# Added before the logarithm is taken, so that a few more of something small are no news.
OFFSETS = {"tokens": 1000, "time": 10_000, "files": 2, "refused": 1}
BURN, NEW = "burn", "new"
_STEPS = 64  # To each doubling.
_LEAST_SPREAD = 16  # About 19%, for a history that has never varied.
_NOUNS = {"tokens": "token", "time": "second", "files": "file", "refused": "refused connection"}
Sample = dict[str, int]


def level(signal: str, value: int) -> int:
    """Sizes vary by factors, so they are compared as logarithms."""
    return int((value + OFFSETS[signal]) ** _STEPS).bit_length() - 1


def baseline(samples: Sequence[Sample]) -> Record:
    count, found = len(samples), {}
    for signal in OFFSETS:
        levels = [level(signal, sample[signal]) for sample in samples]
        total, squares = sum(levels), sum(each * each for each in levels)
        spread = isqrt((count * squares - total * total) // max(1, count * (count - 1)))
        found[signal] = [total // max(1, count), max(spread, _LEAST_SPREAD)]
    return {"attempts": count, **found}


def scores(rules: Record, usual: Record, sample: Sample) -> Sample | None:
    """Each z-score in hundredths, and 0 below the mean. None while the history is too short."""
    if usual["attempts"] < rules["history"]:
        return None
    above = {signal: max(0, level(signal, sample[signal]) - usual[signal][0]) for signal in OFFSETS}
    return {signal: 100 * above[signal] // max(usual[signal][1], _LEAST_SPREAD) for signal in OFFSETS}


def findings(rules: Record, usual: Record, sample: Sample, burned: bool) -> list[str]:
    z = scores(rules, usual, sample)
    new = z is None and NEW in (rules["approval"] or {}).get("signals", ())
    return [signal for signal, score in (z or {}).items() if score >= rules["z"]] + [BURN] * burned + [NEW] * new


def subject(started: Record, agent: str) -> str:
    """Whose history it is. Another repository, adapter or model starts a new one."""
    cast = started["agents"][agent]
    return digest(
        [started["repo"], agent, cast["adapter"], started["endpoints"].get(cast["endpoint"], {}).get("model")]
    )


def described(finished: Record) -> Iterator[str]:
    """But for `burn`, whose warning came at the time."""
    measured = finished.get("measured", {})
    for signal in measured.get("found", ()):
        count = plural(measured["usual"]["attempts"], "attempt")
        if signal == NEW:
            yield f"its agent is new, with a history of {count}"
        elif signal in OFFSETS and measured["z"]:
            usual = max(0, 2 ** (min(measured["usual"][signal][0] + 0.5, 4096) / _STEPS) - OFFSETS[signal])
            now, usual = (round(n / (1000 if signal == "time" else 1)) for n in (measured["sample"][signal], usual))
            z = measured["z"][signal] / 100
            yield f"{plural(now, _NOUNS[signal])}, where about {usual:,} is usual (z = {z:.1f} over {count})"


@dataclass(slots=True)
class _Attempt:
    agent: str
    tokens: int = 0
    refusals: int = 0
    cached: bool = False  # Then its tokens and time are not those of such work.
    burned: bool = False
    warned: bool = False
    measured: Record | None = None


class Anomalies:
    """Those of one run."""

    KINDS = ("attempt.started", "model.reply", "review.reply", "door.refused", "door.warned", "agent.finished")

    def __init__(self, started: Record) -> None:
        self._started, self._rules = started, started["policy"]["anomalies"]
        self._attempts: dict[str, _Attempt] = {}
        self._windows: list[deque[tuple[float, int]]] = [deque() for _ in self._rules["burn"]]
        self._sums = [0] * len(self._windows)

    def is_burning(self, task: str) -> bool:
        return self._attempts[task].burned

    def measured(self, task: str) -> Record | None:
        return self._attempts[task].measured

    def measure(self, finished: Record, files: int, usual: Record) -> Record:
        """What an `agent.finished` must have as `measured`."""
        attempt = self._attempts[finished["task"]]
        refused = max(finished["refused"], attempt.refusals)
        sample = {"tokens": attempt.tokens, "time": finished["ms"], "files": files, "refused": refused}
        return {
            "of": subject(self._started, attempt.agent),
            "learned": finished["cause"] is None and not attempt.cached,
            "sample": sample,
            "usual": usual,
            "z": scores(self._rules, usual, sample),
            "found": findings(self._rules, usual, sample, attempt.burned),
        }

    def holding(self, measured: Record, files: int) -> list[str]:
        """The rules that make a change wait. Its own count of files stands in for a lower one on the record."""
        sample = measured["sample"] | {"files": max(files, measured["sample"]["files"])}
        found = findings(self._rules, measured["usual"], sample, BURN in measured["found"])
        return [
            f"anomalies.{signal}" for signal in found if signal in (self._rules["approval"] or {}).get("signals", ())
        ]

    def _spend(self, reply: Record) -> bool:
        now, reached = moment_of(reply), False
        for at, (rule, window) in enumerate(zip(self._rules["burn"], self._windows, strict=True)):
            window.append((now, reply["cost"]))
            self._sums[at] += reply["cost"]
            while window and now - window[0][0] >= rule["within"]:
                self._sums[at] -= window.popleft()[1]
            reached |= self._sums[at] >= rule["cost"]
        return reached

    def feed(self, record: Record) -> None:
        kind, task = record["type"], record["task"]
        if kind == "attempt.started":
            self._attempts[task] = _Attempt(record["agent"])
        if task is None:
            return
        attempt, reached = self._attempts[task], bool(record.get("cost")) and "reply" in kind and self._spend(record)
        if kind == "model.reply":
            attempt.tokens += record["tokens_in"] + record["tokens_out"]
            attempt.burned |= reached
            attempt.cached |= "cached" in record
        elif kind == "door.refused":
            attempt.refusals += 1
        elif kind == "door.warned" and record["reason"] == BURN:
            if not attempt.burned:
                raise broken("anomalies", "a warning of spending too fast has no ground")
            attempt.warned = True
        elif kind == "agent.finished" and (record["cause"] is None or "measured" in record):
            said = attempt.measured = record.get("measured")
            if not said or said != self.measure(record, said["sample"]["files"], said["usual"]):
                raise broken(
                    "anomalies", "the attempt is not measured, or the finding does not follow from its records"
                )
            if attempt.burned and not attempt.warned:
                raise broken("anomalies", "the run spent too fast, and no warning says so")


class Histories:
    """Holds each recorded baseline against the attempts that came before its run."""

    def __init__(self) -> None:
        self._samples: defaultdict[str, deque[Sample]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self._measured = self._unchecked = 0

    def begin(self, started: Record, hidden: bool) -> dict[str, Record] | None:
        subjects = (subject(started, agent) for agent in started["agents"])
        return None if hidden else {of: baseline(self._samples[of]) for of in subjects}

    def feed(self, expected: dict[str, Record] | None, finished: Record) -> None:
        if not (measured := finished.get("measured")):
            return
        if expected is not None and measured["usual"] != expected.get(measured["of"]):
            raise broken("anomalies", "the baseline is not that of the agent's earlier attempts")
        self._measured += 1
        self._unchecked += expected is None
        if measured["learned"]:
            self._samples[measured["of"]].append(measured["sample"])

    def report(self, result: Result) -> None:
        if self._measured:
            follow = f"the findings on {plural(self._measured, 'attempt')} follow from the recorded baselines"
            doubt = f"{follow}. Only a pack of the whole log shows that those are true"
            result.note("anomalies", not self._unchecked, f"{follow}, and those from the log", doubt)
