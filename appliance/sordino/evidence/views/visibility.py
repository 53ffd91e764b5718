"""Which runs an account may see, for the views that cover several runs."""

import json
from collections.abc import Iterable
from pathlib import Path

from sordino._verify.policy.decisions import may, person_of, roles_with
from sordino._verify.records import Record
from sordino.engine.project import Project
from sordino.errors import Forbidden
from sordino.log.ledger_reader import LedgerReader, require
from sordino.log.writer import Log

from .catalog import ask


def _may_view(policy: Record, account: str) -> bool:
    return may(policy, person_of(policy, account), "view")


def _site_decides(log: Log) -> bool:
    """Where the site's policy names the right, it alone decides, and the caller has been checked against it."""
    with log.locked():
        return bool(roles_with(LedgerReader(log).ledger.site, "view"))


def hidden_policies(log: Log, account: str) -> list[str]:
    """Return the digest of each recorded policy whose runs this account may not see."""
    if _site_decides(log):
        return []
    [policies] = ask(log, ("SELECT digest, policy FROM policies", ()))
    return [digest for digest, policy in policies if not _may_view(json.loads(policy), account)]


def require_repository(log: Log, account: str, folder: Path) -> None:
    """Raises unless the account may see this repository's files, by its policy as it is now."""
    if not _site_decides(log) and not _may_view(Project(folder).policy().rules, account):
        raise Forbidden(f"under the policy of this repository, the account {account} has no role that may view.")


def require_origins(log: Log, account: str, origins: Iterable[Record | None]) -> None:
    """Raises unless the account may see each of these landings. To leave one out would call its lines unrecorded."""
    require(log, "view", sorted({origin["run"] for origin in origins if origin}), account)
