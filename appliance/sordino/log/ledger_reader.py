"""The verifier's ledger, kept up to date from the log file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from sordino._verify import records as r
from sordino._verify.policy.decisions import digest
from sordino._verify.policy.ledger import Ledger
from sordino._verify.policy.monitor import PolicyMonitor
from sordino.config.policy import Policy, find, read_policy
from sordino.config.profile import Profile, read_profile
from sordino.config.project import Config
from sordino.config.yamlfile import Document
from sordino.errors import Forbidden, SordinoError
from sordino.home import state_folder, user_name

from .credentials.records import refuse_credentials
from .scan import Tail
from .writer import Log

# The records that change what a run has spent, or how many seats it holds.
_LEDGER_RECORDS = (r.RunStarted, r.ModelReply, r.ReviewReply, r.RunResumed, r.RunPaused, r.RunStopped, r.RunFinished)


class LedgerReader:
    """Reads the site's policy and the other runs into a ledger.

    Hold the log's lock from `catch_up` until whatever relies on it is written.
    """

    def __init__(self, log: Log, own_run: str = "") -> None:
        self.ledger = Ledger()
        self._log = log
        self._own_run = own_run
        self._tail = Tail(log.home)
        for adopted in log.view().controls(r.PolicyAdopted):
            self.ledger.feed(adopted)

    def catch_up(self) -> None:
        """Take in what the other runs have written. The first call reads the whole log."""
        for record in self._tail.new_records(_LEDGER_RECORDS, except_run=self._own_run):
            self.ledger.feed(record)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out, with the ledger up to date. What is submitted inside is durable at the end."""
        with self._log.locked():
            self.catch_up()
            yield
            self._log.sync()

    def monitor_for(self, started: r.RunStarted, earlier_records: Sequence[r.RunRecord]) -> PolicyMonitor:
        """Return the policy monitor of a run, having fed it the run's records so far.

        Those are judged without the other runs, which the run may not have seen at the time.
        """
        own = Ledger()
        monitor = PolicyMonitor(started, own, self._log.keys.history)
        for record in earlier_records:
            monitor.feed(record)
        own.join(self.ledger)
        self.ledger = own
        return monitor

    def require_current(self, policy: r.Policy) -> None:
        """Raise unless a run's policy is still at least as strict as the site's."""
        if not self.ledger.allows(policy):
            raise SordinoError(
                "the site's policy has changed since this run began, so it cannot resume. Start a new run."
            )

    def adopt(self, site: Policy | None) -> None:
        """Record the site's policy in the log, unless it is the one that was recorded last."""
        rules: r.Policy = site.rules if site else {}
        if rules == self.ledger.site:
            return
        if refusal := self.ledger.refusal(user_name(), "administer", []):
            remedy = "Someone who may administer has to run: sordino policy adopt"
            raise SordinoError(f"the site's policy has changed, or is gone, and {refusal}. {remedy}")
        refuse_credentials(rules, "the site's policy")
        record = self._log.append(
            {"type": "policy.adopted", "policy": rules, "policy_digest": digest(rules), "user": user_name()}
        )
        self._log.checkpoint()
        self.ledger.feed(record)


def site_policy(profile: Profile | None = None) -> Policy | None:
    """Return the policy that the site's profile names, if it names one."""
    profile = profile or read_profile(state_folder(), Config(), Document(""))
    return read_policy(find(profile.settings.policy, profile.folder)) if profile.settings.policy else None


def require(log: Log, right: r.Right, runs: list[str] | None = None, user: str | None = None) -> None:
    """Raise Forbidden unless this user, by default whoever is acting, may use this right on these runs."""
    runs = runs or []
    site = site_policy()
    with log.locked():
        reader = LedgerReader(log)
        reader.adopt(site)
        if len(runs) == 1:
            for first in islice(log.view().records_of(runs[0]), 1):  # A run that is not in the log has none.
                reader.ledger.feed(first)
        elif runs:
            for started in log.view().starts():
                reader.ledger.feed(started)
    if refusal := reader.ledger.refusal(user or user_name(), right, runs):
        raise Forbidden(f"{refusal}. Ask someone who has.")
