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

from sordino._verify.extensions.anomalies import OFFSETS, WINDOW, Sample, baseline, findings
from sordino.engine.jobs.anomalies import usual_for
from sordino.log.writer import Log

RULES = {"z": 300, "history": 20, "approval": None}
SPREADS = {"steady": 0.3, "varied": 0.8}  # The standard deviation of the natural logarithm of a task's size.
FAULTS: dict[str, tuple[str, Callable[[int], int]]] = {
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
                signal, worsen = FAULTS[kind := chance.choice(list(FAULTS))]
                sample[signal], wanted = worsen(sample[signal]), {signal}
            if len(history) >= 20:
                tried[kind] += 1
                flagged["Sordino"][kind] += bool(wanted & set(findings(RULES, baseline(history), sample, False)))
                flagged["raw values"][kind] += bool(wanted & set(on_raw_values(history, sample)))
            history.append(sample)
    for kind in ("false alarms", *FAULTS):
        rates = ", ".join(f"{name} {counts[kind] / tried[kind]:.1%}" for name, counts in flagged.items())
        print(f"  {kind}, of {tried[kind]:,}: {rates}", flush=True)


def filled(home: Path, records: int, apart: int) -> Log:
    """Only the shape matters here: a measured attempt every so many records."""
    log, measured = Log(home), {"of": OF, "learned": True, "sample": dict.fromkeys(OFFSETS, 5)}
    for at in range(records):
        own = {"type": "model.reply"} if at % apart else {"type": "agent.finished", "measured": measured}
        log.submit(own | {"run": f"r{at // 5000}"})
        if at % 10_000 == 0:
            log.sync()
    log.sync()
    return log


def reading(log: Log) -> float:
    size, started = log.view().size, time.perf_counter()
    assert usual_for(log, OF, size)["attempts"] == WINDOW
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
