"""The verifier's ledger, kept up to date from the log file."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from sordino._verify.policy.decisions import digest
from sordino._verify.policy.ledger import Ledger
from sordino._verify.policy.monitor import PolicyMonitor
from sordino._verify.records import Record
from sordino.config.policy import Policy, find, read_policy
from sordino.config.profile import Profile, read_profile
from sordino.config.project import Config
from sordino.config.yamlfile import Document
from sordino.errors import Forbidden, SordinoError
from sordino.home import state_folder, user_name

from .credentials.records import refuse_credentials
from .index import CONTROL, STARTS
from .writer import Log

_ENTRY = re.compile(rb'\{"seq":\d+,"time":"[^"]*","type":"(?:(?:model|review)\.reply|run\.\w+)","run":"([^"]+)"')


def spans_runs(policy: Record) -> bool:
    return bool(policy.get("seats") or policy.get("budgets", {}).keys() & {"person", "month"})


class LedgerReader:
    """Hold the log's lock from `catch_up` until whatever rests on it is written."""

    def __init__(self, log: Log, own_run: str = "") -> None:
        self.ledger, self._log, self._own, self._offset = Ledger(), log, own_run.encode(), 0
        for _, line in log.view().lines_of({CONTROL}):
            if b'"policy.adopted"' in line[:100]:
                self.ledger.feed(json.loads(line))

    def catch_up(self) -> None:
        """Take in the other runs. The first call reads the whole log."""
        with (self._log.home / "log.jsonl").open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # Without the lock, a writer may be half way through it.
                    break
                self._offset += len(line)
                if (found := _ENTRY.match(line)) and found[1] != self._own:
                    self.ledger.feed(json.loads(line))

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._log.locked():
            self.catch_up()
            yield
            self._log.sync()

    def conduct(self, started: Record, past: Sequence[Record]) -> PolicyMonitor:
        """A run's own past is taken in apart from the other runs', which it may not have seen at the time."""
        conduct = PolicyMonitor(started, own := Ledger(), self._log.keys.history)
        for record in past:
            conduct.feed(record)
        own.join(self.ledger)
        self.ledger = own
        return conduct

    def require_current(self, policy: Record) -> None:
        if not self.ledger.allows(policy):
            raise SordinoError(
                "the site's policy has changed since this run began, so it cannot go on. Start a new run."
            )

    def adopt(self, site: Policy | None) -> None:
        """Put the site's policy on the record, where it is not the one that is there."""
        rules = site.rules if site else {}
        if rules == self.ledger.site:
            return
        if refusal := self.ledger.refusal(user_name(), "administer", []):
            remedy = "Someone who may administer has to run: sordino policy adopt"
            raise SordinoError(f"the site's policy has changed, or is gone, and {refusal}. {remedy}")
        refuse_credentials(rules, "the site's policy")
        record = {"type": "policy.adopted", "policy": rules, "policy_digest": digest(rules), "user": user_name()}
        self._log.append(record)
        self._log.checkpoint()
        self.ledger.feed(record)


def site_policy(profile: Profile | None = None) -> Policy | None:
    profile = profile or read_profile(state_folder(), Config(), Document(""))
    return read_policy(find(profile.settings.policy, profile.folder)) if profile.settings.policy else None


def require(log: Log, right: str, runs: list[str] | None = None, user: str | None = None) -> None:
    """Raises unless this user, by default whoever is acting, may do that to these runs."""
    site, one = site_policy(), len(runs or ()) == 1
    with log.locked():
        books = LedgerReader(log)
        books.adopt(site)
        lines = log.view().lines_of(set(runs) if runs and one else {STARTS} if runs else set())
        for _, line in islice(lines, 1 if one else None):
            books.ledger.begin(json.loads(line))
    if refusal := books.ledger.refusal(user or user_name(), right, runs or []):
        raise Forbidden(f"{refusal}. Ask someone who has.")
