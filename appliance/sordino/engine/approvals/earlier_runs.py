"""What earlier runs mean for a change: who asked for it, and who rejected the same bytes or an earlier version."""

import json
from dataclasses import dataclass

from sordino._verify.policy.decisions import change_digest
from sordino._verify.policy.rejections import as_listed
from sordino._verify.policy.requesters import requesters_of
from sordino._verify.records import Record
from sordino.log.index import CONFIRMATIONS, REJECTIONS, Index
from sordino.log.writer import Log

MAX_EARLIER_VERSIONS = 10


def retried_runs(index: Index, started: Record) -> list[Record]:
    """Return the `run.started` of the run that this one retries, of the run that that one retries, and so on."""
    found = []
    while started["retries"]:
        found.append(started := next(index.records_of(started["retries"]["run"])))
    return found


def all_requesters(index: Index, started: Record) -> list[str]:
    """Return the accounts that asked for this run, or for a run that it retries."""
    runs = (started, *retried_runs(index, started))
    return list(dict.fromkeys(account for each in runs for account in requesters_of(each)))


def is_keyless(rejection: Record) -> bool:
    return bool(rejection["type"] == "confirmation.given")


@dataclass(frozen=True)
class _Rejected:
    repo: str
    paths: frozenset[str]


class EarlierRejections:
    """The log's rejections, as one run sees them."""

    def __init__(self, log: Log, started: Record) -> None:
        self._log, self._repo = log, started["repo"]
        self._changes: dict[int, _Rejected] = {}
        self.refresh()
        with log.locked():
            self._retried = {earlier["run"] for earlier in retried_runs(log.view(), started)}

    def refresh(self) -> None:
        with self._log.locked():
            found = [json.loads(line) for _, line in self._log.view().lines_of({REJECTIONS, CONFIRMATIONS})]
        self._signed = [each for each in found if each["decision"] == "reject"]
        self._confirmed = [each for each in found if each["decision"] == "confirm"]
        self._all = [each for each in found if each["decision"] != "confirm"]

    @property
    def is_empty(self) -> bool:
        return not self._all

    def of_change(self, change: str) -> list[Record]:
        """Return the record of each rejection of this very change, signed or not."""
        return [each for each in self._all if each["change"] == change]

    def of_earlier_versions(self, task: str, files: list[Record]) -> list[Record]:
        """Return the records of the latest rejections of other versions of this change, signed or not."""
        change = change_digest(files)
        found = [each for each in self._all if each["change"] != change and self._is_earlier_version(each, task, files)]
        return found[-MAX_EARLIER_VERSIONS:]

    def was_confirmed_since(self, declined: Record) -> bool:
        """Tell whether the account that rejected a change with no key has confirmed it later, in any run."""
        return any(
            each["seq"] > declined["seq"] and (each["user"], each["change"]) == (declined["user"], declined["change"])
            for each in self._confirmed
        )

    def _rejected(self, signed: Record) -> _Rejected:
        if signed["seq"] not in self._changes:
            with self._log.locked():
                records = self._log.view().records_of(signed["run"])
                repo = next(records)["repo"]
                decided = next(record for record in records if record.get("change") == signed["change"])
            self._changes[signed["seq"]] = _Rejected(repo, frozenset(file["path"] for file in decided["files"]))
        return self._changes[signed["seq"]]

    def _is_earlier_version(self, signed: Record, task: str, files: list[Record]) -> bool:
        """A task of the same name counts where it was retried, or changed one of the same files in this repository."""
        if signed["task"] != task:
            return False
        if signed["run"] in self._retried:
            return True
        rejected = self._rejected(signed)
        return rejected.repo == self._repo and any(file["path"] in rejected.paths for file in files)

    def bearing_on(self, task: str, files: list[Record]) -> list[Record]:
        """Return them as a `policy.decided` lists them."""
        if not self._signed:
            return []
        change = change_digest(files)
        same = [signed for signed in self._signed if signed["change"] == change]
        versions = [each for each in self._signed if each not in same and self._is_earlier_version(each, task, files)]
        return [as_listed(signed) for signed in (*same, *versions[-MAX_EARLIER_VERSIONS:])]


def reason_for(log: Log, rejection: Record) -> str | None:
    """Return the reason that was signed with a rejection that a decision lists."""
    signatures = (json.loads(line) for _, line in log.view().lines_of({REJECTIONS}))
    return next((signed["reason"] for signed in signatures if as_listed(signed) == rejection), None)
