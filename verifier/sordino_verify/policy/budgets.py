"""Budgets, the circuit breaker and token growth: whether an attempt's next call may be made."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime

from ..errors import broken
from ..records import Record
from .decisions import SCOPES
from .ledger import Ledger, Spend

RESTART = "growth.restart"
_NO_BOUND = 1 << 63


@dataclass(slots=True)
class _Attempt:
    spend: Spend = field(default_factory=Spend)
    moments: deque[float] = field(default_factory=deque)  # Of its latest requests.
    last: object = None
    identical: int = 0
    refusals: int = 0
    failures: int = 0
    free_calls: set[int] = field(default_factory=set)
    prompt: int = 0
    restarted: bool = False
    tripped: str | None = None


def _identity(request: Record) -> object:
    """A request that repeats the last is stored as all of that one and nothing more, each time in the same way."""
    return request["request"], (request["shares"] or [])[1:]


def moment_of(record: Record) -> float:
    try:
        return datetime.fromisoformat(record["time"]).timestamp()
    except (ValueError, OverflowError):
        raise broken("breaker", "the record's time is no date") from None


class Meters:
    def __init__(self, started: Record, ledger: Ledger, spend: Spend) -> None:
        self._started, self._ledger, self._spend = started, ledger, spend
        budgets, breaker, growth = (started["policy"].get(name, {}) for name in ("budgets", "breaker", "growth"))
        self._most_refusals, self._most_failures, self._most_identical, self._rate = (
            breaker.get(name, _NO_BOUND)
            for name in ("refusals", "endpoint_failures", "identical_calls", "requests_per_minute")
        )
        self._restart = growth.get("restart", _NO_BOUND)
        # Widest first, as (scope, unit, bound).
        self._bounds = [(scope, *bound) for scope in SCOPES[::-1] for bound in sorted(budgets.get(scope, {}).items())]
        self._attempts: dict[str, _Attempt] = {}
        self._tasks: defaultdict[str, Spend] = defaultdict(Spend)

    def spent(self, scope: str, task: str) -> Spend:
        if scope in ("person", "month"):
            month = self._ledger.spending(self._started["time"][:7])
            return month[self._started["user"]] if scope == "person" else sum(month.values(), Spend())
        if scope == "attempt":
            return self._attempts[task].spend
        return self._tasks[task] if scope == "task" else self._spend

    def exhausted(self, task: str, own: Spend | None = None, others: Spend | None = None) -> str | None:
        """The widest budget that is used up, if this much more were spent by the task and by the run's others."""
        for scope, unit, bound in self._bounds:
            spent = self.spent(scope, task)
            spent = spent + own if own else spent
            spent = spent + others if others and scope not in ("attempt", "task") else spent
            if getattr(spent, unit) >= bound:
                return f"budgets.{scope}.{unit}"
        return None

    def stops_review(self, task: str) -> str | None:
        """A review is paid for by its task, and by no attempt."""
        rule = self.exhausted(task)
        return None if rule and rule.startswith("budgets.attempt") else rule

    def flooded(self, task: str) -> str | None:
        return "breaker.refusals" if self._attempts[task].refusals >= self._most_refusals else None

    def forbids(self, request: Record) -> str | None:
        """The rule that this request would break."""
        task = request["task"]
        attempt, rate = self._attempts[task], self._rate
        if standing := attempt.tripped or self.exhausted(task) or self.flooded(task):
            return standing
        if attempt.failures >= self._most_failures:
            return "breaker.endpoint_failures"
        if attempt.identical >= self._most_identical and attempt.last == _identity(request):
            return "breaker.identical_calls"
        if len(attempt.moments) >= rate and (not rate or moment_of(request) - attempt.moments[0] < 60):
            return "breaker.requests_per_minute"
        if attempt.prompt >= self._restart:
            return "growth.stop" if attempt.restarted else RESTART
        return None

    def feed(self, record: Record) -> None:
        kind, task = record["type"], record["task"]
        if kind == "attempt.started":
            self._attempts[task] = _Attempt()
        if task is None:
            return
        attempt = self._attempts[task]
        if kind == "model.request":
            self._request(attempt, record)
        elif kind == "model.reply":
            attempt.spend.add(record)
            self._tasks[task].add(record)
            if record["call"] not in attempt.free_calls and record["outcome"] != "abandoned":
                attempt.failures = 0 if record["outcome"] == "complete" else attempt.failures + 1
                attempt.prompt = max(attempt.prompt, record["tokens_in"])
        elif kind == "review.request" and (rule := self.stops_review(task)):
            raise broken("budgets", f"a model was called after {rule} was reached")
        elif kind == "review.reply":
            self._tasks[task].add(record)
        elif kind == "door.refused":
            attempt.refusals += 1
        elif kind == "door.tripped":
            attempt.tripped = record["rule"]
        elif kind == "agent.restarted":
            if attempt.tripped != RESTART or attempt.restarted:
                raise broken("growth", "the agent is restarted for another reason than growth, or twice")
            attempt.tripped, attempt.restarted, attempt.prompt = None, True, 0
        elif kind == "agent.finished" and record["cause"] is None and (rule := attempt.tripped or self.flooded(task)):
            raise broken(rule.partition(".")[0], f"the agent's work was taken after {rule} had stopped it")

    def _request(self, attempt: _Attempt, request: Record) -> None:
        if rule := self.forbids(request):
            raise broken(rule.partition(".")[0], f"a model was called after {rule} was reached")
        identity = _identity(request)
        attempt.last, attempt.identical = identity, attempt.identical + 1 if attempt.last == identity else 1
        if request["route"] == "count_tokens":
            attempt.free_calls.add(request["call"])
        if self._rate < _NO_BOUND:
            attempt.moments.append(moment_of(request))
            if len(attempt.moments) > self._rate:
                attempt.moments.popleft()
