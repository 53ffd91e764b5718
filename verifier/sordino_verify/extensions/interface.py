"""What an extension is given, and what it has to offer."""

from collections.abc import Callable
from typing import Protocol

from ..records import ControlRecord, RunRecord, RunStarted
from ..result import Result

Follower = Callable[[RunRecord], None]


class Gaps(Protocol):
    """What the verifier has been unable to see, up to the current record."""

    @property
    def has_stubs(self) -> bool:
        """Whether a stub has stood for records of other runs."""

    @property
    def has_unknown(self) -> bool:
        """Whether a record or a run was too new to be judged."""


class Extension(Protocol):
    """Checks one optional feature across runs. Each method raises Failure where the feature's rule is broken.

    It is made with the `Gaps`. It sees a record only after the run's own rules and policy have accepted it.
    """

    def start(self, started: RunStarted) -> Follower | None:
        """Take a run's first record. If the run uses the feature, return what is to take its further records."""

    def control(self, record: ControlRecord) -> None:
        """Take a control record."""

    def report(self, result: Result) -> None:
        """Add the feature's check, if any run used it."""
