"""People's decisions on a change: which may be counted, and when there are enough."""

from datetime import datetime

from ..records import Record
from ..rules.versions import version_of
from . import ssh_signatures
from .decisions import CHANGED_TESTS, OWN_CONFIG, OWN_TASK, REJECTED, asks_for_approvals, may, person_of
from .requesters import requesters_of

NAMESPACE = "approval@sordino"
DEFAULT_EXPIRY = 7 * 24 * 3600
MAX_AHEAD = 600  # Seconds by which a signer's clock may be ahead of the appliance's.
# The same change can come to wait under these after it was signed for. A signer who was not told does not count.
_MUST_BE_TOLD = (CHANGED_TESTS, REJECTED)


def statement(origin: str, policy: str, signed: Record) -> bytes:
    """What is signed. The reason comes last, so no other line can be made of it."""
    values = signed | {"origin": origin, "policy": policy}  # A record's own fields of these names count for nothing.
    names = ("origin", "run", "task", "decision", "policy", "change", "signed", "reason")
    return ("sordino approval v1\n" + "".join(f"{name}: {values[name] or ''}\n" for name in names)).encode()


def _seconds(since: str, now: str) -> float:
    return (datetime.fromisoformat(now) - datetime.fromisoformat(since)).total_seconds()


def _same_signer(one: Record, other: Record) -> bool:
    return bool(one["key"] == other["key"] or (one["person"] and one["person"] == other["person"]))


class Approvals:
    """Those of one task.

    `asked` describes a change that needs people: its digest as `change`, the `rules` that ask for them, and the earlier
    `rejections` that its decision lists. Each decision is kept with the `rules` under which it was made.
    """

    def __init__(self, origin: str, started: Record, plan: Record) -> None:
        self._origin, self._started, self._policy = origin, started, started["policy"]
        self._plan = plan
        self._requesters = {person_of(self._policy, account) for account in requesters_of(started)} - {None}
        self._listed_only = version_of(started).listed_approvers_only and asks_for_approvals(self._policy)
        self.given: list[Record] = []  # Signed decisions.
        self.confirmations: list[Record] = []  # Decisions that were made with no key.

    def need(self, rule: str) -> Record:
        if rule in (OWN_CONFIG, CHANGED_TESTS):
            return {"role": None, "count": 1, "expires": DEFAULT_EXPIRY}
        if rule == REJECTED:  # It asks for particular people, not for a number of them. See `standing_rejections`.
            return {"role": None, "count": 0, "expires": DEFAULT_EXPIRY}
        if rule == OWN_TASK:
            own = self._plan["approval"]
            return {"role": own["role"], "count": max(1, own["count"]), "expires": DEFAULT_EXPIRY}
        if rule.startswith("anomalies."):
            return dict(self._policy["anomalies"]["approval"])
        return dict(self._policy["approvals"][int(rule.rpartition(".")[2]) - 1])

    def qualifies(self, person: str | None, rule: str) -> bool:
        people, role = self._policy.get("people", {}), self.need(rule)["role"]
        if not people:  # Then nobody has a role, and the operator's own key has to do where no role is asked for.
            return role is None and not self._listed_only
        allowed = may(self._policy, person, "approve") and person not in self._requesters
        return person in people and allowed and role in (None, *people[person].get("roles", ()))

    def _in_force(self, decision: str, rule: str, change: str, now: str, *more: Record) -> list[Record]:
        """Return the signatures of this kind that bear on a rule, whoever made them."""
        return [
            signed
            for signed in (*self.given, *more)
            if (signed["decision"], signed["change"]) == (decision, change)
            and _seconds(signed["signed"], now) <= self.need(rule)["expires"]
            and (rule not in _MUST_BE_TOLD or rule in signed["rules"])
        ]

    def counted(self, rule: str, change: str, now: str, *more: Record) -> list[Record]:
        approvals = self._in_force("approve", rule, change, now, *more)
        return list({signed["key"]: signed for signed in approvals if self.qualifies(signed["person"], rule)}.values())

    def confirmer(self, change: str) -> str | None:
        """Return the account that confirmed this change."""
        confirmed = (each for each in self.confirmations if (each["decision"], each["change"]) == ("confirm", change))
        return next((each["user"] for each in confirmed), None)

    def standing_rejections(self, asked: Record, now: str, *more: Record) -> list[Record]:
        """Return the earlier rejections of this very change whose signers have not approved it since."""
        approvals = self._in_force("approve", REJECTED, asked["change"], now, *more)
        same = (each for each in asked["rejections"] if each["change"] == asked["change"])
        return [each for each in same if not any(_same_signer(each, signed) for signed in approvals)]

    @property
    def is_refused(self) -> bool:
        return any(each["decision"] in ("reject", "decline") for each in (*self.given, *self.confirmations))

    def grounds(self, asked: Record, now: str, *more: Record, confirmed: bool = False) -> list[Record] | None:
        """The signatures on which the change may land, or None if there are not enough.

        A confirmation is no signature, so a change that needs nothing else lands on an empty list.
        """
        given, change = [*self.given, *more], asked["change"]
        if self.is_refused or any(signed["decision"] == "reject" for signed in more):
            return None
        confirmed = confirmed or self.confirmer(change) is not None
        rules = [rule for rule in asked["rules"] if not (confirmed and rule == CHANGED_TESTS)]
        counted = [self.counted(rule, change, now, *more) for rule in rules]
        enough = all(len(found) >= self.need(rule)["count"] for rule, found in zip(rules, counted, strict=True))
        if enough and not self.standing_rejections(asked, now, *more):
            return [signed for signed in given if any(signed in found for found in counted)]
        overrides = [self._in_force("override", rule, change, now, *more) for rule in rules]
        return [signed for signed in given if all(signed in found for found in overrides)][:1] or None

    def is_confirmable(self, asked: Record) -> bool:
        """Whether the change waits for a confirmation, which takes no key."""
        is_open = not (self.is_refused or self.confirmer(asked["change"]))
        return is_open and CHANGED_TESTS in asked["rules"] and not self._policy.get("people")

    def _require_open(self, decision: Record, asked: Record) -> None:
        if self.is_refused:
            raise ValueError("the change was already rejected")
        if decision["change"] != asked["change"]:
            raise ValueError("it was made for another change than the one that waits")

    def check_confirmation(self, confirmation: Record, asked: Record) -> None:
        """Raises ValueError unless this decision may be made with no key."""
        if self._policy.get("people"):
            raise ValueError("the policy lists people, so one of them has to sign, with --key")
        self._require_open(confirmation, asked)
        if confirmation["decision"] == "confirm":
            if CHANGED_TESTS not in asked["rules"]:
                raise ValueError("only a change to the tests can be confirmed. This one needs a signed approval")
            if account := self.confirmer(asked["change"]):
                raise ValueError(f"{account} has already confirmed this change")

    def signer(self, signed: Record, asked: Record, now: str) -> Record:
        """Who validly made this decision on the change that was `asked` about. Raises ValueError."""
        message, rules = statement(self._origin, self._started["policy_digest"], signed), asked["rules"]
        try:
            key = ssh_signatures.verify(signed["signature"].encode(), message, NAMESPACE)
        except ValueError as error:
            raise ValueError(f"it is no Ed25519 signature for this log, run, task and policy: {error}") from None
        people, shown = self._policy.get("people", {}), ssh_signatures.fingerprint(key)
        owners = [
            name
            for name, person in people.items()
            if "key" in person and ssh_signatures.parse_public_key(person["key"]) == key
        ]
        signer = {"person": next(iter(owners), None), "key": shown}
        self._require_open(signed, asked)
        if signer["person"] is None and not any(self.qualifies(None, rule) for rule in rules):
            raise ValueError(f"the run's policy lists nobody with the key {shown}")
        if not -MAX_AHEAD <= _seconds(signed["signed"], now) <= max(self.need(rule)["expires"] for rule in rules):
            raise ValueError(f"it is dated {signed['signed']}, so it has expired, or a clock is wrong")
        self._require_right(signed | signer, asked, now)
        return signer

    def _require_right(self, signed: Record, asked: Record, now: str) -> None:
        person, decision = signed["person"], signed["decision"]
        if decision == "override":
            if not (may(self._policy, person, "override") and (signed["reason"] or "").strip()):
                raise ValueError("an override takes a reason, and a role that may override")
            return
        if decision == "approve" and any(_same_signer(each, signed) for each in self.standing_rejections(asked, now)):
            return  # Anyone may take back their own rejection. It counts as an approval only if they qualify.
        if person in self._requesters:
            if decision == "approve":
                started = person == person_of(self._policy, self._started["user"])
                did = "started this run" if started else "asked for the run that this one retries"
                raise ValueError(f"{person} {did}, and so cannot approve its changes")
            return  # They may withdraw it.
        own = [rule for rule in asked["rules"] if self.qualifies(person, rule)]
        if not own:
            raise ValueError(f"{person} has no role that may decide on this change")
        counted = (self.counted(rule, signed["change"], now) for rule in own)
        if decision == "approve" and all(any(each["key"] == signed["key"] for each in found) for found in counted):
            raise ValueError(f"{person or signed['key']} has already approved this change, and counts once")
