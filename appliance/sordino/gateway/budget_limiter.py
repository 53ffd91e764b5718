"""Holds a run's calls to its budgets. The rules are the verifier's; this adds what calls under way may yet spend."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from sordino._verify.policy.ledger import Spend
from sordino._verify.policy.monitor import PolicyMonitor
from sordino._verify.records import Record
from sordino._verify.usage import price_of

from .protocols import Json

ASSUMED_REPLY = 32_768  # Tokens, where a request sets no limit on its reply.
_POLL_SECONDS = 0.01


def _strings(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), str):
            yield value
        elif isinstance(value, list | dict):
            pending += value.values() if isinstance(value, dict) else value


def worst_case_spend(request: Json, size: int, price: Record | None) -> Spend:
    """No token is shorter than a byte."""
    limits = [request.get(name) for name in ("max_tokens", "max_completion_tokens", "max_output_tokens")]
    reply = max((limit for limit in limits if type(limit) is int and limit > 0), default=ASSUMED_REPLY)
    reply *= max(1, request["n"]) if type(request.get("n")) is int else 1
    return Spend(size + reply, price_of(price, size, reply) or 0)


@dataclass
class BudgetLimiter:
    conduct: PolicyMonitor
    # While this is held, no other run can spend, and the ledger has all that they have spent.
    alone: Callable[[], AbstractContextManager[None]] = nullcontext
    scan: Callable[[str], list[str]] | None = None  # The kinds of secret in a text.
    _reserved: list[tuple[str, Spend]] = field(default_factory=list)

    def _might_exhaust(self, task: str) -> bool:
        own = sum((spend for owner, spend in self._reserved if owner == task), Spend())
        others = sum((spend for owner, spend in self._reserved if owner != task), Spend())
        meters = self.conduct.meters
        return bool(meters.exhausted(task, own, others)) and not meters.exhausted(task)

    @asynccontextmanager
    async def reserve(self, task: str, most: Spend) -> AsyncIterator[None]:
        """Waits while the calls under way could use a budget up, so that only one call can pass it."""
        while "budgets" in self.conduct.policy and self._might_exhaust(task):
            await asyncio.sleep(_POLL_SECONDS)
        self._reserved.append((task, most))
        try:
            yield
        finally:
            self._reserved.remove((task, most))

    async def secrets_in(self, request: Json) -> list[str]:
        return await asyncio.to_thread(self.scan, "\n".join(_strings(request))) if self.scan else []
