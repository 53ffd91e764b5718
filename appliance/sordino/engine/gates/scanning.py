"""Loads the secret scanner only for a policy that asks for it, since its libraries are slow to import."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from sordino._verify.records import Record
from sordino.errors import SordinoError, needing_extra

if TYPE_CHECKING:
    from .secrets import Scanner


def scanner_for(policy: Record) -> "Scanner | None":
    if not any(map(policy.get("secrets", {}).get, ("changes", "requests"))):
        return None
    with needing_extra("secrets", "the policy's secret gate"):
        for name in ("detect_secrets", "stdnum"):  # The scanner imports them only when it needs them.
            if not find_spec(name):
                raise ModuleNotFoundError(name=name)
        from .secrets import Scanner

    try:
        return Scanner(policy["secrets"].get("allow", []))
    except ValueError as error:
        raise SordinoError(f"the policy's `secrets.allow` is wrong: {error}") from None
