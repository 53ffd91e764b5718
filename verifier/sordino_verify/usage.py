"""Tokens, and what they cost."""

from dataclasses import dataclass, field

from .records import Record

USAGE_FIELDS = ("tokens_in", "tokens_out", "estimated", "cost")


def price_of(price: Record | None, tokens_in: int, tokens_out: int) -> int | None:
    """A call's cost in millionths, rounded up. Prices are millionths per million tokens."""
    if price is None:
        return None
    total: int = tokens_in * price["input"] + tokens_out * price["output"]
    return -(-total // 1_000_000)


@dataclass(slots=True)
class Usage:
    """The sum of some model replies. One unknown cost makes the sum's cost unknown."""

    calls: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    estimated: bool = False
    cost: int | None = 0
    cached: dict[tuple[str, str], int] = field(default_factory=dict)  # How many came from each earlier run and task.

    def add(self, reply: Record) -> None:
        self.calls += 1
        self.tokens_in += reply["tokens_in"]
        self.tokens_out += reply["tokens_out"]
        self.estimated |= reply["estimated"]
        self.cost = None if self.cost is None or reply["cost"] is None else self.cost + reply["cost"]
        if "cached" in reply:
            source = reply["cached"]["run"], reply["cached"]["task"]
            self.cached[source] = self.cached.get(source, 0) + 1

    def fields(self) -> Record:
        return {name: getattr(self, name) for name in USAGE_FIELDS}


def borrowed(usage: Usage, started: Record) -> Record:
    """The fields of `landed` that say what its attempt took from earlier runs."""
    cached = [{"run": run, "task": task, "calls": calls} for (run, task), calls in usage.cached.items()]
    return ({"cached": cached} if cached else {}) | ({"similar": started["similar"]} if "similar" in started else {})
