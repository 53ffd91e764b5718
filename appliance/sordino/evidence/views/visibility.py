"""Which runs an account may see, for the views that cover several runs."""

import json
from collections.abc import Iterable

from sordino._verify.policy.decisions import may, person_of, roles_with
from sordino._verify.records import Policy
from sordino.log.ledger_reader import LedgerReader, require
from sordino.log.writer import Log

from .catalog import query
from .origins import Origin


def may_view(policy: Policy, account: str) -> bool:
    return may(policy, person_of(policy, account), "view")


def site_decides(log: Log) -> bool:
    """Return whether the site's policy names the right to view.

    If so it alone decides, and callers are checked by it.
    """
    with log.locked():
        return bool(roles_with(LedgerReader(log).ledger.site, "view"))


def hidden_policies(log: Log, account: str) -> list[str]:
    """Return the digest of each recorded policy whose runs this account may not see."""
    if site_decides(log):
        return []
    [policies] = query(log, ("SELECT digest, policy FROM policies", ()))
    return [digest for digest, policy in policies if not may_view(json.loads(policy), account)]


def require_origins(log: Log, account: str, origins: Iterable[Origin | None]) -> None:
    """Raise unless the account may see each of these landings. To leave one out would call its lines unrecorded."""
    require(log, "view", sorted({origin["run"] for origin in origins if origin}), account)
