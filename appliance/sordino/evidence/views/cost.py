"""What the model calls cost, in groups."""

import json
from collections.abc import Sequence
from datetime import date

from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.log.writer import Log

from .catalog import ask
from .rollup import VISIBLE
from .spending import SUMS, Spending

GROUPS = {
    "model": ("by_day", "model"),
    "agent": ("by_day", "agent"),
    "task": ("by_task", "run", "task"),
    "run": ("by_task", "run"),
    "person": ("by_day", "person"),
    "day": ("by_day", "day"),
}


def _day(name: str, text: str | None) -> str | None:
    try:
        return None if text is None else date.fromisoformat(text).isoformat()
    except ValueError:
        raise SordinoError(f"`{name}` is `{str(text)[:40]}`. Write a day as 2026-03-31.") from None


def cost(
    log: Log, by: str = "model", since: str | None = None, until: str | None = None, hidden: Sequence[str] = ()
) -> Record:
    """Both days count whole, in UTC. A person is the account that began the run. Money is in millionths.

    Runs of the `hidden` policies are left out.
    """
    if by not in GROUPS:
        raise SordinoError(f"cost cannot be grouped by `{by[:40]}`. Choose one of: {', '.join(GROUPS)}.")
    since, until = _day("since", since), _day("until", until)
    if since and until and since > until:
        raise SordinoError("`since` is later than `until`. Swap them.")
    table, *keys = GROUPS[by]
    columns = ", ".join(keys)
    wanted = f"day BETWEEN ? AND ? AND {VISIBLE}"
    query = f"SELECT {columns}, {SUMS} FROM {table} WHERE {wanted} GROUP BY {columns} ORDER BY {columns}"
    [found] = ask(log, (query, (since or "0", until or "9999-99", json.dumps(hidden))))
    groups = [(dict(zip(keys, row, strict=False)), Spending(*row[len(keys) :])) for row in found]
    total = Spending(*map(sum, zip(*(row[len(keys) :] for row in found), strict=True)))
    rows = [names | spent.as_json() for names, spent in groups]
    return {"by": by, "since": since, "until": until, "keys": keys, "rows": rows, "total": total.as_json()}
