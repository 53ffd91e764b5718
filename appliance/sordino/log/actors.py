"""Who a control record says acted. Every pack shows these records, so they name a token's account only if they must."""

from typing import NotRequired, TypedDict

from sordino._verify.records import Right
from sordino.errors import Forbidden
from sordino.home import actor

from .ledger_reader import require
from .writer import Log

UNNAMED = "(in details)"


class RecordedActor(TypedDict):
    """The fields of a control record that say who acted."""

    user: str
    via: NotRequired[str]
    account: NotRequired[str]


def recorded_actor(log: Log, right: Right, runs: list[str]) -> RecordedActor:
    """Return the fields that say who used a right. Hold the log's lock until the record is written.

    The verifier needs `user` only where a role names the right. Otherwise a server's caller goes in `account`, which is
    among the record's details.
    """
    who = actor()
    if "via" not in who:
        return {"user": who["user"]}
    try:
        require(log, right, runs, UNNAMED)
    except Forbidden:
        return {"user": who["user"], "via": who["via"]}
    return {"user": UNNAMED, "via": who["via"], "account": who["user"]}
