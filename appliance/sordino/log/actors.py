"""Who a control record says acted. Every pack shows these records, so they name a token's account only if they must."""

from sordino.errors import Forbidden
from sordino.home import actor

from .ledger_reader import require
from .writer import Log

UNNAMED = "(in details)"


def recorded_actor(log: Log, right: str, runs: list[str]) -> dict[str, str]:
    """Return the fields that say who used a right. Hold the log's lock until the record is written.

    The verifier needs `user` only where a role names the right. Otherwise a server's caller goes in `account`, which is
    among the record's details.
    """
    who = actor()
    if "via" not in who:
        return who
    try:
        require(log, right, runs, UNNAMED)
    except Forbidden:
        return who
    return who | {"user": UNNAMED, "account": who["user"]}
