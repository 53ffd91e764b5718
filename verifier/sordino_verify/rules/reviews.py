"""A review is a gate that asks a model for its opinion, and never the model that wrote the change."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..errors import broken
from ..records import Record
from ..usage import price_of


def model_of(started: Record, agent: str) -> str | None:
    endpoint = started["endpoints"].get(started["agents"].get(agent, {}).get("endpoint"))
    return str(endpoint["model"]) if endpoint else None


def reviewer_for(started: Record, gate: str, author: str) -> str | None:
    """The first of the review's agents that has another model."""
    own = (None, "", (model_of(started, author) or "").casefold())
    agents = (agent for review in started["reviews"] if review["name"] == gate for agent in review["agents"])
    return next((agent for agent in agents if (model_of(started, agent) or "").casefold() not in own), None)


@dataclass(slots=True)
class _Review:
    requests: int = 0
    open_calls: set[int] = field(default_factory=set)
    answered: bool = False
    verdict: str | None = None


class Reviews:
    def __init__(self, started: Record) -> None:
        self._started = started
        self.names = [review["name"] for review in started["reviews"]]
        self._open: dict[tuple[int, str], _Review] = {}

    def feed(self, record: Record, author: str, used: Callable[[str, str, int], None]) -> None:
        """For a gate that is running."""
        kind, agent = record["type"], record["agent"]
        if agent != reviewer_for(self._started, record["gate"], author):
            raise broken("review", "the reviewer is not the first one listed whose model did not write the change")
        review = self._open.setdefault((record["candidate"], record["gate"]), _Review())
        name = self._started["agents"][agent]["endpoint"]
        endpoint = self._started["endpoints"][name]
        if kind == "review.request":
            review.requests += 1
            review.open_calls.add(review.requests)
            used("endpoint", name, 1)
            sound = record["call"] == review.requests
        elif kind == "review.reply":
            sound = record["call"] in review.open_calls
            review.open_calls.discard(record["call"])
            review.answered = record["outcome"] == "complete"
            if record["cost"] != price_of(endpoint["price"], record["tokens_in"], record["tokens_out"]):
                raise broken("cost", "the cost does not follow from the tokens and the price")
        else:
            sound = review.answered and record["model"] == endpoint["model"]
        if review.verdict or not sound:
            raise broken("review", f"{kind} is out of turn, or names another model")
        if kind == "review.opinion":
            review.verdict = record["verdict"]

    def begin_again(self) -> None:
        if any(review.open_calls for review in self._open.values()):
            raise broken("review", "the run resumes with a call unanswered")
        self._open.clear()

    def finish(self, finished: Record) -> None:
        review = self._open.pop((finished["candidate"], finished["gate"]), _Review())
        if review.open_calls or (finished["result"] == "passed" and review.verdict != "approve"):
            raise broken("review", "the review passes without a model's approval, or ends with a call unanswered")
