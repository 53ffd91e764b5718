"""Budgets, the circuit breaker and token growth: whether an attempt's next call may be made."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import Final, Literal, TypedDict

from .. import records as r
from ..errors import broken
from .decisions import SCOPES, Scope
from .ledger import NO_LIMIT, Ledger, Spend, month_of

RESTART: Final = "growth.restart"

Metered = (
    r.AttemptStarted
    | r.ModelRequest
    | r.ModelReply
    | r.ReviewRequest
    | r.ReviewReply
    | r.DoorRefused
    | r.DoorTripped
    | r.AgentRestarted
    | r.AgentFinished
)
Unit = Literal["cost", "tokens"]
_UNITS: tuple[Unit, ...] = ("cost", "tokens")


class Call(TypedDict):
    """The fields of a `model.request` that decide whether it may be made."""

    task: str
    time: str
    request: str
    shares: list[int] | None


@dataclass(slots=True)
class _Attempt:
    spend: Spend = field(default_factory=Spend)
    request_times: deque[float] = field(default_factory=deque)  # Of its latest requests.
    last_request: object = None
    identical: int = 0  # How many requests in a row were the same.
    refusals: int = 0
    failures: int = 0  # How many calls in a row failed.
    free_calls: set[int] = field(default_factory=set)
    largest_prompt: int = 0
    restarted: bool = False
    tripped: str | None = None


def _identity(request: Call) -> object:
    """Return what is equal for a request and its repeat, which is stored as all of that one and nothing more."""
    return request["request"], (request["shares"] or [])[1:]


def timestamp(time: str) -> float:
    """Return a record's time in seconds."""
    try:
        return datetime.fromisoformat(time).timestamp()
    except (ValueError, OverflowError):
        raise broken("breaker", "the record's time is not a valid date") from None


def _first_part(rule: str) -> str:
    return rule.partition(".")[0]


class Meters:
    """Counts one run's spending and calls, against the limits of its policy."""

    def __init__(self, started: r.RunStarted, ledger: Ledger, spend: Spend) -> None:
        self._started = started
        self._ledger = ledger
        self._spend = spend
        policy = started["policy"]
        breaker = policy.get("breaker", {})
        self._most_refusals = breaker.get("refusals", NO_LIMIT)
        self._most_failures = breaker.get("endpoint_failures", NO_LIMIT)
        self._most_identical = breaker.get("identical_calls", NO_LIMIT)
        self._most_per_minute = breaker.get("requests_per_minute", NO_LIMIT)
        self._restart_at = policy.get("growth", {}).get("restart", NO_LIMIT)
        self._budgets: list[tuple[Scope, Unit, int]] = []  # Widest first.
        for scope in reversed(SCOPES):
            budget = policy.get("budgets", {}).get(scope, {})
            self._budgets += [(scope, unit, budget[unit]) for unit in _UNITS if unit in budget]
        self._attempts: dict[str, _Attempt] = {}  # Each task's latest.
        self._tasks: defaultdict[str, Spend] = defaultdict(Spend)

    def spent(self, scope: str, task: str) -> Spend:
        """Return what counts against the budget of this scope, for a call by this task."""
        if scope == "attempt":
            return self._attempts[task].spend
        if scope == "task":
            return self._tasks[task]
        if scope == "run":
            return self._spend
        by_account = self._ledger.spending(month_of(self._started))
        if scope == "person":
            return by_account[self._started["user"]]
        return sum(by_account.values(), Spend())

    def exhausted(self, task: str, own: Spend | None = None, others: Spend | None = None) -> str | None:
        """Return the widest budget that is used up, if this much more were spent by the task and by other tasks."""
        for scope, unit, limit in self._budgets:
            spent = self.spent(scope, task)
            if own:
                spent += own
            if others and scope not in ("attempt", "task"):
                spent += others
            if getattr(spent, unit) >= limit:
                return f"budgets.{scope}.{unit}"
        return None

    def stops_review(self, task: str) -> str | None:
        """Return the budget that stops a review. A review is paid for by its task, and by no attempt."""
        rule = self.exhausted(task)
        return None if rule and rule.startswith("budgets.attempt") else rule

    def too_many_refusals(self, task: str) -> str | None:
        """Return the breaker's rule if the attempt has had too many requests refused."""
        return "breaker.refusals" if self._attempts[task].refusals >= self._most_refusals else None

    def forbids(self, request: Call) -> str | None:
        """Return the rule that this request would break."""
        task = request["task"]
        attempt = self._attempts[task]
        if rule := attempt.tripped or self.exhausted(task) or self.too_many_refusals(task):
            return rule
        if attempt.failures >= self._most_failures:
            return "breaker.endpoint_failures"
        if attempt.identical >= self._most_identical and attempt.last_request == _identity(request):
            return "breaker.identical_calls"
        times = attempt.request_times
        if len(times) >= self._most_per_minute and (not times or timestamp(request["time"]) - times[0] < 60):
            return "breaker.requests_per_minute"
        if attempt.largest_prompt >= self._restart_at:
            return "growth.stop" if attempt.restarted else RESTART
        return None

    def feed(self, record: Metered) -> None:
        """Count a record, and raise if it exceeds a limit."""
        match record["type"]:
            case "model.request":
                self._request(record)
            case "model.reply":
                self._reply(record)
            case "attempt.started":
                self._attempts[record["task"]] = _Attempt()
            case "review.request":
                if rule := self.stops_review(record["task"]):
                    raise broken("budgets", f"a model was called after {rule} was reached")
            case "review.reply":
                self._tasks[record["task"]].add(record)
            case "door.refused":
                if record["task"] is not None:
                    self._attempts[record["task"]].refusals += 1
            case "door.tripped":
                self._attempts[record["task"]].tripped = record["rule"]
            case "agent.restarted":
                self._restarted(self._attempts[record["task"]])
            case "agent.finished":
                rule = self._attempts[record["task"]].tripped or self.too_many_refusals(record["task"])
                if rule and record["cause"] is None:
                    raise broken(_first_part(rule), f"the agent's work was accepted after {rule} had stopped it")

    def _request(self, request: r.ModelRequest) -> None:
        if rule := self.forbids(request):
            raise broken(_first_part(rule), f"a model was called after {rule} was reached")
        attempt = self._attempts[request["task"]]
        identity = _identity(request)
        attempt.identical = attempt.identical + 1 if identity == attempt.last_request else 1
        attempt.last_request = identity
        if request["route"] == "count_tokens":
            attempt.free_calls.add(request["call"])
        if self._most_per_minute < NO_LIMIT:
            attempt.request_times.append(timestamp(request["time"]))
            if len(attempt.request_times) > self._most_per_minute:
                attempt.request_times.popleft()

    def _reply(self, reply: r.ModelReply) -> None:
        attempt = self._attempts[reply["task"]]
        attempt.spend.add(reply)
        self._tasks[reply["task"]].add(reply)
        if reply["call"] not in attempt.free_calls and reply["outcome"] != "abandoned":
            attempt.failures = 0 if reply["outcome"] == "complete" else attempt.failures + 1
            attempt.largest_prompt = max(attempt.largest_prompt, reply["tokens_in"])

    def _restarted(self, attempt: _Attempt) -> None:
        if attempt.tripped != RESTART or attempt.restarted:
            raise broken("growth", "the agent is restarted for another reason than growth, or twice")
        attempt.tripped = None
        attempt.restarted = True
        attempt.largest_prompt = 0
