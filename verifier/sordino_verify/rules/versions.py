"""The versions of the rules. A run names its version when it starts, and is judged by that version for ever."""

from dataclasses import dataclass
from typing import Final

from ..errors import UsageError
from ..records import Record


@dataclass(frozen=True)
class Version:
    """What a version asks for, beyond the rules that every version has."""

    # A change to the files that judge it is also gated with those files as the base had them. See rechecks.py.
    rechecks: bool
    # Whoever asked for a run that is retried cannot approve the retry either. See requesters.py.
    keeps_requesters: bool
    # A rejection holds in later runs too. See rejections.py.
    keeps_rejections: bool
    # Under a policy that asks for approvals, a key that the policy does not list approves nothing.
    listed_approvers_only: bool


VERSIONS: Final = {
    1: Version(rechecks=False, keeps_requesters=False, keeps_rejections=False, listed_approvers_only=False),
    2: Version(rechecks=True, keeps_requesters=True, keeps_rejections=True, listed_approvers_only=True),
}
RULES: Final = max(VERSIONS)  # The version of new runs.


def version_of(started: Record) -> Version:
    """Return the rules of the run that this `run.started` begins."""
    if started["rules"] not in VERSIONS:
        raise UsageError(f"run {started['run']} has rules of version {started['rules']}. Use a newer Sordino")
    return VERSIONS[started["rules"]]
