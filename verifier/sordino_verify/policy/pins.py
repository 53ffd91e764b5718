"""A policy and its people are the appliance's word, until the auditor pins them."""

from ..errors import Failure
from ..records import Record
from ..result import Result
from ..text import plural
from ..trust import Trust
from .decisions import digest


class Pins:
    def __init__(self, trust: Trust) -> None:
        self._policies, self._approvers = trust.policies, trust.approvers
        self._seen: dict[str, None] = {}
        self._signatures = 0
        self._overrides: list[Record] = []
        self._shared = self._nameless = False

    def started(self, record: Record, site: Record) -> None:
        """A run's policy was already found to be at least as strict as the site's, so either may be the pinned one."""
        own, policy = record["policy_digest"], record["policy"]
        if self._policies and own not in self._policies and not (site and digest(site) in self._policies):
            raise Failure("policy", f"run {record['run']} was under the policy {own}, which you did not pin")
        self._seen[own] = None
        self._shared |= bool(policy.get("seats") or policy.get("budgets", {}).keys() & {"person", "month"})

    def signed(self, record: Record) -> None:
        self._signatures += 1
        self._nameless |= record["person"] is None  # No policy lists that key, so pinning one says nothing of it.
        names, person = self._approvers.get(record["key"]), record["person"]
        if self._approvers and (names is None or (names and person and person not in names)):
            raise Failure(
                "approvers", f"you did not pin the key {record['key']}" + (f" for {person}" if person else "")
            )
        if record["decision"] == "override":
            self._overrides.append({name: record[name] for name in ("seq", "run", "task", "person", "reason")})

    def report(self, unknown: str | None, hidden: int, result: Result) -> None:
        result.facts |= {"policies": list(self._seen), "overrides": self._overrides}
        if unknown:
            return
        own_word = f"the policy is the appliance's word. Pin it with --policy: {' '.join(list(self._seen)[:3])}"
        result.note("policy", self._policies or not self._seen, "every run was under a pinned policy", own_word)
        count = plural(self._signatures, "signed decision")
        pinned = (self._policies and not self._nameless) or self._approvers or not self._signatures
        unpinned = f"{count} by keys that the appliance chose. Pin them with --approvers"
        result.note("approvers", pinned, f"{count}, none by a key that you did not pin", unpinned)
        partial = "each run kept its own. Those for a person or a month, and seats, need a pack of the whole log"
        result.note("budgets", not (hidden and self._shared), "no run went past a budget or a seat", partial)
