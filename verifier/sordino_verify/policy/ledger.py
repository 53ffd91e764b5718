"""What holds across runs: the site's policy, who may do what, seats, and each month's spending."""

from collections import defaultdict
from dataclasses import dataclass

from ..errors import broken
from ..records import Policy, Record
from ..shapes import has_shape
from . import decisions as policies

# The right that it takes to write each control record.
_RIGHTS = dict.fromkeys(("trust.granted", "key.rotated", "key.revoked", "hmac.rotated"), "administer")
_RIGHTS |= dict.fromkeys(("content.erased", "policy.adopted", "token.issued", "token.revoked"), "administer")
_RIGHTS |= {"content.lost": "administer", "seal": "export", "group.delivered": "run", "forge.published": "run"}
_OF_A_RUN = ("content.erased", "content.lost", "group.delivered", "forge.published")


@dataclass(slots=True)
class Spend:
    tokens: int = 0
    cost: int = 0  # A call with no price adds nothing.

    def add(self, reply: Record) -> None:
        self.tokens += reply["tokens_in"] + reply["tokens_out"]
        self.cost += reply["cost"] or 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.tokens + other.tokens, self.cost + other.cost)


def checked_policy(record: Record) -> Record:
    policy: Record = record["policy"]
    if not has_shape(policy, Policy) or policies.digest(policy) != record["policy_digest"]:
        raise broken("policy", "the policy is malformed, or has another digest")
    return policy


class Ledger:
    """A run belongs to the month in which it began, and to the account that began it."""

    def __init__(self) -> None:
        self.site: Record = {}
        self.seated: dict[str, int] = {}  # The runs that are under way, and how many agents each may have at work.
        self._open: dict[str, tuple[str, str, Spend]] = {}
        self._closed: defaultdict[str, defaultdict[str, Spend]] = defaultdict(lambda: defaultdict(Spend))
        self._guarded: dict[str, Record] = {}  # The policy of each run that has roles.
        self._known: dict[str, Record] = {}

    def allows(self, policy: Record) -> bool:
        return not self.site or policies.tighten(self.site, policy) == policy

    def spending(self, month: str) -> dict[str, Spend]:
        """By account. Each one that began a run is listed."""
        found = dict(self._closed[month])
        for began, user, spend in self._open.values():
            if began == month:
                found[user] += spend
        return found

    def free_seats(self, policy: Record, user: str, month: str) -> int:
        """How many agents a run may have, or 0 if this user has no seat."""
        seats = policy.get("seats", {})
        if user not in self._closed[month] and len(self._closed[month]) >= seats.get("people", 1 << 63):
            return 0
        return max(0, int(seats.get("agents", 1 << 63)) - sum(self.seated.values()))

    def begin(self, started: Record) -> Spend:
        """Returns the sum that the run's replies are to be added to."""
        run, month, user = started["run"], started["time"][:7], started["user"]
        self._closed[month].setdefault(user, Spend())
        self._open[run], self.seated[run] = (month, user, Spend()), started["jobs"]
        if "roles" in started["policy"]:
            self._guarded[run] = self._known.setdefault(started["policy_digest"], started["policy"])
        return self._open[run][2]

    def join(self, others: "Ledger") -> None:
        """Take in a ledger of other runs."""
        self.site, self.seated, self._open = others.site, self.seated | others.seated, self._open | others._open
        for month, spending in others._closed.items():
            self._closed[month] |= spending

    def feed(self, record: Record) -> None:
        kind, run = record["type"], record.get("run", "")
        if kind == "run.started":
            self.begin(record)
        elif kind in ("model.reply", "review.reply"):
            self._open[run][2].add(record)
        elif kind == "run.resumed":
            self.seated[run] = record["jobs"]
        elif kind in ("run.paused", "run.stopped", "run.finished"):
            self.seated.pop(run, None)
            if kind == "run.finished":
                month, user, spend = self._open.pop(run)
                self._closed[month][user] += spend
        elif kind == "policy.adopted":
            self.site = checked_policy(record)

    def refusal(self, user: str, right: str, runs: list[str]) -> str | None:
        """The site's policy decides where it names the right. Otherwise that of each run concerned does."""
        own = {} if policies.roles_with(self.site, right) else {run: self._guarded.get(run, {}) for run in runs}
        for run, policy in {"": self.site, **own}.items():
            if not policies.may(policy, policies.person_of(policy, user), right):
                whose = f"the policy of run {run}" if run else "the site's policy"
                return f"under {whose}, the account {user} has no role that may {right}"
        return None

    def control(self, record: Record) -> None:
        kind = record["type"]
        runs = list(record["runs"]) if kind == "seal" else [record["of"]] if kind in _OF_A_RUN else []
        if kind in _RIGHTS and (refusal := self.refusal(record["user"], _RIGHTS[kind], runs)):
            raise broken("roles", refusal)
        if kind == "policy.adopted":
            self.feed(record)
