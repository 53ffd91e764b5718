"""Detection and false alarms on a SIMULATED workload, and the cost of reading a history from a long log.

The distributions are assumptions. They show how the rule behaves, and say nothing of how real agents vary.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path

from common import report

from sordino._verify.policy.anomalies import OFFSETS, WINDOW, Signal, baseline, findings
from sordino._verify.records import AgentFinishedBody, AnomalyRules, ModelReplyBody, Sample
from sordino.engine.jobs.anomalies import baseline_for
from sordino.log.writer import Log

RULES: AnomalyRules = {"z": 300, "history": 20, "burn": [], "approval": None}
SPREADS = {"steady": 0.3, "varied": 0.8}  # The standard deviation of the natural logarithm of a task's size.
FAULTS: dict[str, tuple[Signal, Callable[[int], int]]] = {
    "tokens x3": ("tokens", lambda n: 3 * n),
    "tokens x10": ("tokens", lambda n: 10 * n),
    "time x10": ("time", lambda n: 10 * n),
    "40 more files": ("files", lambda n: n + 40),
    "5 more refusals": ("refused", lambda n: n + 5),
}
OF = "0" * 64


def ordinary(chance: random.Random, spread: float, chatty: bool) -> Sample:
    """A chatty agent tries an outside host in three attempts of ten."""
    size = chance.lognormvariate(0, spread)
    tokens, ms, files = (round(usual * size * chance.lognormvariate(0, 0.2)) for usual in (60_000, 120_000, 3))
    refused = chance.randint(1, 2) if chatty and chance.random() < 0.3 else 0
    return {"tokens": tokens, "time": ms, "files": max(1, files), "refused": refused}


def on_raw_values(history: deque[Sample], sample: Sample) -> list[str]:
    """The textbook rule, for comparison."""
    columns = {signal: [each[signal] for each in history] for signal in OFFSETS}
    return [s for s, past in columns.items() if sample[s] > statistics.fmean(past) + 3 * statistics.stdev(past)]


def simulate(spread: float, agents: int) -> None:
    """One attempt in fifty has a fault, and joins the history as it would if its agent ended well."""
    chance, tried = random.Random(1), Counter[str]()
    flagged = {"Sordino": Counter[str](), "raw values": Counter[str]()}
    for agent in range(agents):
        history = deque[Sample](maxlen=WINDOW)
        for _ in range(200):
            sample, kind, wanted = ordinary(chance, spread, bool(agent % 2)), "false alarms", set(OFFSETS)
            if chance.random() < 0.02:
                kind = chance.choice(list(FAULTS))
                signal, worsen = FAULTS[kind]
                sample[signal] = worsen(sample[signal])
                wanted = {signal}
            if len(history) >= 20:
                tried[kind] += 1
                if wanted.intersection(findings(RULES, baseline(history), sample, False)):
                    flagged["Sordino"][kind] += 1
                if wanted.intersection(on_raw_values(history, sample)):
                    flagged["raw values"][kind] += 1
            history.append(sample)
    for kind in ("false alarms", *FAULTS):
        rates = ", ".join(f"{name} {counts[kind] / tried[kind]:.1%}" for name, counts in flagged.items())
        print(f"  {kind}, of {tried[kind]:,}: {rates}", flush=True)


def filled(home: Path, records: int, apart: int) -> Log:
    """Return a log of well-formed replies, with a measured attempt every so many records. It keeps no rule."""
    sample: Sample = {"tokens": 5, "time": 5, "files": 5, "refused": 5}
    reply: ModelReplyBody = {
        "type": "model.reply",
        "task": "a",
        "attempt": 1,
        "call": 1,
        "status": 200,
        "outcome": "complete",
        "tokens_in": 1,
        "tokens_out": 1,
        "estimated": False,
        "cost": None,
        "ms": 1,
        "waits": 0,
        "reply": OF,
    }
    finished: AgentFinishedBody = {
        "type": "agent.finished",
        "task": "a",
        "attempt": 1,
        "exit": 0,
        "ms": 1,
        "output": OF,
        "output_bytes": 0,
        "cut": False,
        "refused": 0,
        "tree": None,
        "cause": None,
        "detail": None,
        "measured": {"of": OF, "learned": True, "sample": sample, "usual": baseline([]), "z": None, "found": []},
    }
    log = Log(home)
    for at in range(records):
        log.submit(reply.copy() if at % apart else finished.copy(), f"r{at // 5000}")
        if at % 10_000 == 0:
            log.sync()
    log.sync()
    return log


def reading(log: Log) -> float:
    size, started = log.view().size, time.perf_counter()
    assert baseline_for(log, OF, size)["attempts"] == WINDOW
    return 1000 * (time.perf_counter() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=300)
    parser.add_argument("--records", type=int, default=1_000_000)
    asked = parser.parse_args()
    for name, spread in SPREADS.items():
        print(f"simulated, {name} tasks:")
        simulate(spread, asked.agents)
    with (
        tempfile.TemporaryDirectory() as folder,
        filled(Path(folder, "long"), asked.records, 300) as long,
        filled(Path(folder, "short"), 300 * WINDOW, 300) as short,
    ):
        ours, theirs = zip(*((reading(long), reading(short)) for _ in range(15)), strict=True)
    return 0 if report("reading a history", ours, theirs, 1.2, "ms") else 1


if __name__ == "__main__":
    sys.exit(main())
