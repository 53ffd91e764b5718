"""People's signed decisions on a change: which may be counted, and when there are enough."""

from datetime import datetime

from . import sshsig
from .policy import OWN_CONFIG, OWN_TASK, may, person_of
from .records import Record

NAMESPACE = "approval@sordino"
DEFAULT_EXPIRY = 7 * 24 * 3600
MAX_AHEAD = 600  # Seconds by which a signer's clock may be ahead of the appliance's.


def statement(origin: str, policy: str, signed: Record) -> bytes:
    """What is signed. The reason comes last, so no other line can be made of it."""
    values = {"origin": origin, "policy": policy} | signed
    names = ("origin", "run", "task", "decision", "policy", "change", "signed", "reason")
    return ("sordino approval v1\n" + "".join(f"{name}: {values[name] or ''}\n" for name in names)).encode()


def _age(signed: Record, now: str) -> float:
    return (datetime.fromisoformat(now) - datetime.fromisoformat(signed["signed"])).total_seconds()


class Approvals:
    """Those of one task."""

    def __init__(self, origin: str, started: Record, plan: Record) -> None:
        self._origin, self._started, self._policy = origin, started, started["policy"]
        self._plan = plan
        self.given: list[Record] = []

    def need(self, rule: str) -> Record:
        if rule in (OWN_CONFIG, OWN_TASK):
            own: Record = self._plan["approval"] if rule == OWN_TASK else {"role": None, "count": 1}
            return {"role": own["role"], "count": max(1, own["count"]), "expires": DEFAULT_EXPIRY}
        if rule.startswith("anomalies."):
            return dict(self._policy["anomalies"]["approval"])
        return dict(self._policy["approvals"][int(rule.rpartition(".")[2]) - 1])

    def qualifies(self, person: str | None, rule: str) -> bool:
        people, role = self._policy.get("people", {}), self.need(rule)["role"]
        if not people:  # Then nobody has a role, and the operator's own key has to do where no role is asked for.
            return role is None
        allowed = may(self._policy, person, "approve") and person != person_of(self._policy, self._started["user"])
        return person in people and allowed and role in (None, *people[person].get("roles", ()))

    def counted(self, rule: str, change: str, now: str, *more: Record) -> list[Record]:
        fresh = (
            s for s in (*self.given, *more) if s["change"] == change and _age(s, now) <= self.need(rule)["expires"]
        )
        valid = (s for s in fresh if s["decision"] == "approve" and self.qualifies(s["person"], rule))
        return list({signed["key"]: signed for signed in valid}.values())

    def grounds(self, rules: list[str], change: str, now: str, *more: Record) -> list[Record] | None:
        """The signatures on which the change may land, or None if there are not enough."""
        given = [*self.given, *more]
        if any(signed["decision"] == "reject" for signed in given):
            return None
        counted = [self.counted(rule, change, now, *more) for rule in rules]
        if all(len(found) >= self.need(rule)["count"] for rule, found in zip(rules, counted, strict=True)):
            return [signed for signed in given if any(signed in found for found in counted)]
        longest = min(self.need(rule)["expires"] for rule in rules)
        overrides = [s for s in given if (s["decision"], s["change"]) == ("override", change)]
        return [signed for signed in overrides if _age(signed, now) <= longest][:1] or None

    def signer(self, signed: Record, asked: Record, now: str) -> Record:
        """Who validly made this decision on the change that was `asked` about. Raises ValueError."""
        message, rules = statement(self._origin, self._started["policy_digest"], signed), asked["rules"]
        try:
            key = sshsig.verify(signed["signature"].encode(), message, NAMESPACE)
        except ValueError as error:
            raise ValueError(f"it is no Ed25519 signature for this log, run, task and policy: {error}") from None
        people, shown = self._policy.get("people", {}), sshsig.fingerprint(key)
        owners = [
            name for name, person in people.items() if "key" in person and sshsig.parse_public_key(person["key"]) == key
        ]
        person = next(iter(owners), None)
        if any(earlier["decision"] == "reject" for earlier in self.given):
            raise ValueError("the change was already rejected")
        if signed["change"] != asked["change"]:
            raise ValueError("it was signed for another change than the one that waits")
        if person is None and (people or all(self.need(rule)["role"] for rule in rules)):
            raise ValueError(f"the run's policy lists nobody with the key {shown}")
        if not -MAX_AHEAD <= _age(signed, now) <= max(self.need(rule)["expires"] for rule in rules):
            raise ValueError(f"it is dated {signed['signed']}, so it has expired, or a clock is wrong")
        if signed["decision"] == "override":
            if not (may(self._policy, person, "override") and (signed["reason"] or "").strip()):
                raise ValueError("an override takes a reason, and a role that may override")
        elif person and person == person_of(self._policy, self._started["user"]) and signed["decision"] == "approve":
            raise ValueError(f"{person} started this run, and so cannot approve its changes")
        elif not (own := [rule for rule in rules if self.qualifies(person, rule)]):
            if not (person and person == person_of(self._policy, self._started["user"])):  # They may withdraw it.
                raise ValueError(f"{person} has no role that may decide on this change")
        elif signed["decision"] == "approve" and all(
            any(earlier["key"] == shown for earlier in self.counted(rule, signed["change"], now)) for rule in own
        ):
            raise ValueError(f"{person or shown} has already approved this change, and counts once")
        return {"person": person, "key": shown}
