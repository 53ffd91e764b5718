"""The bandit against fixed choices, on a simulated workload: every chance and price below is made up."""

import random
import statistics
from collections.abc import Callable

from sordino.engine.project.routing import PastAttempt, arms
from sordino.engine.scheduler.bandit import bandit

COSTS = {"small": 10, "big-low": 40, "big-high": 100}
# Each agent's chance on each kind of task.
CHANCES = {"docs": (0.9, 0.95, 0.97), "fixes": (0.25, 0.8, 0.9), "features": (0.03, 0.2, 0.8)}
RUNS, TASKS, ATTEMPTS, SEEDS = 50, 10, 2, 20
Choose = Callable[[list[PastAttempt], str, str], list[str]]
WAYS: dict[str, Choose] = {
    "always the cheapest": lambda *_: ["small"],
    "always the best": lambda *_: ["big-high"],
    "the cheapest, then the best": lambda *_: ["small", "big-high"],
    "the bandit": lambda past, kind, seed: bandit(
        {"router": "bandit", "seed": seed, **arms(past, [(name, None) for name in COSTS], kind)}
    ),
}


def simulate(choose: Choose, seed: int) -> tuple[float, float, float]:
    """From an empty history. As in a real run, all of a run's tasks are routed before any has ended."""
    chance, past = random.Random(seed), list[PastAttempt]()
    for run in range(RUNS):
        kinds = chance.choices(list(CHANCES), k=TASKS)
        for kind, order in [(kind, choose(past, kind, f"{seed} {run} {n}")) for n, kind in enumerate(kinds)]:
            for agent in (order * ATTEMPTS)[:ATTEMPTS]:
                won = chance.random() < CHANCES[kind][list(COSTS).index(agent)]
                past.append(PastAttempt((agent, None), kind, won, 0, COSTS[agent]))
                if won:
                    break
    landed = sum(each.won for each in past)
    return landed / (RUNS * TASKS), sum(each.cost or 0 for each in past) / landed, len(past) / (RUNS * TASKS)


if __name__ == "__main__":
    for way, choose in WAYS.items():
        landed, cost, attempts = map(statistics.mean, zip(*(simulate(choose, n) for n in range(SEEDS)), strict=True))
        print(f"simulated, {way}: {landed:.1%} land, at {cost:.0f} each, in {attempts:.2f} attempts a task")
