"""Usage as every view shows it."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from typing import Self

from sordino._verify.records import Record

REPLIES = ("model.reply", "review.reply")


@dataclass(slots=True)
class Spending:
    """Unlike the verifier's sum, it keeps what is known of a cost that is partly unknown."""

    calls: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    estimates: int = 0
    known_cost: int = 0
    unpriced: int = 0

    @classmethod
    def of(cls, replies: Iterable[Record]) -> Self:
        spending = cls()
        for reply in replies:
            spending.add(reply)
        return spending

    def add(self, reply: Record) -> None:
        self.calls += 1
        self.tokens_in += reply["tokens_in"]
        self.tokens_out += reply["tokens_out"]
        self.estimates += reply["estimated"]
        self.known_cost += reply["cost"] or 0
        self.unpriced += reply["cost"] is None

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def as_json(self) -> Record:
        return {
            "calls": self.calls,
            "tokens_in": self.tokens_in,
            "tokens_out": self.tokens_out,
            "estimated": bool(self.estimates),
            "cost": None if self.unpriced else self.known_cost,
            "known_cost": self.known_cost,
            "unpriced": self.unpriced,
        }


COLUMNS = [column.name for column in fields(Spending)]
SUMS = ", ".join(f"coalesce(sum({name}), 0)" for name in COLUMNS)
