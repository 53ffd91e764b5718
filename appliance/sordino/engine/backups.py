"""Notices a log that is older than the repository says it was, before a run can fork it."""

from sordino._verify.content.git_objects import checkpoint_from_trailer
from sordino._verify.core.keys import signed_by_any
from sordino._verify.errors import Failure
from sordino.errors import SordinoError
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout

MAX_CHECKED = 20  # Each later checkpoint covers the earlier ones.


def require_current(log: Log, checkout: Checkout) -> None:
    trailers = checkout.checkpoints(log.keys.history.origin)  # First, so that another run cannot get ahead of the log.
    with log.locked():
        index = log.view()
        for trailer in trailers[:MAX_CHECKED]:
            try:
                named = checkpoint_from_trailer(trailer)
            except Failure:
                continue  # Anyone can write a trailer, so only one that this log signed counts.
            fits = 0 < named.size <= index.size and index.root(named.size) == named.root
            if not fits and signed_by_any(named, log.keys.history.keys):
                raise SordinoError(
                    f"a commit in {checkout.root} names {named.size:,} records of this log, and {log.home} "
                    f"{'has others' if named.size <= index.size else f'has only {index.size:,}'}. It is probably an "
                    "old backup, and to go on would fork the log. Restore a newer one. If there is none, export "
                    "this log for your auditor, and go on in a new SORDINO_HOME."
                )
