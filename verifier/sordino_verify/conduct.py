"""Whether one run kept to its policy. The runner passes each record through this before it writes it."""

from collections.abc import Callable, Iterable
from functools import partial

from . import policy as policies
from .anomalies import Anomalies
from .approvals import Approvals
from .cards import check_cards
from .errors import broken
from .keys import KeyHistory
from .ledger import Ledger, checked_policy
from .meters import Meters
from .records import Record

_METERED = ("model.request", "door.refused", "door.tripped", "agent.restarted", "agent.finished")
_GROUNDS = ("person", "key", "decision")


class Conduct:
    """Its records have already passed the rules of their lifecycles."""

    def __init__(self, started: Record, ledger: Ledger, keys: KeyHistory) -> None:
        self.started, self.policy, self._ledger, self._keys = started, checked_policy(started), ledger, keys
        self._seat(started)
        self._spend = ledger.begin(started)
        self.meters = Meters(started, ledger, self._spend)
        self.asked: dict[str, Record] = {}  # For each task that has waited, the decision that made it wait.
        self._approvals: dict[str, Approvals] = {}
        self._plans: dict[str, Record] = {}
        self._proposed: dict[int, Record] = {}
        self._owners: dict[int, str | None] = {}
        self.decided: dict[int, Record] = {}
        self._grounds: dict[int, list[Record] | None] = {}
        self._intent: Record = {}
        # By type of record. Where the policy has no bound on calls, each costs the verifier only a sum.
        self.handlers: dict[str, Callable[[Record], None]] = {
            **dict.fromkeys(_METERED[2:], self.meters.feed),
            **dict.fromkeys(("run.paused", "run.stopped", "run.finished"), ledger.feed),
            "model.reply": self._spend.add,
            "review.request": self.meters.feed,
            "review.reply": self._reply,
            "task.planned": lambda plan: self._plans.update({plan["task"]: plan}),
            "candidate.proposed": self._proposal,
            "run.resumed": self._resumed,
            "attempt.started": self._attempt,
            "policy.decided": self._decision,
            "approval.requested": self._requested,
            "approval.signed": self._signed,
            "landing": self._landing,
            "landed": self._landed,
            "delivery.started": self._delivery,
        }
        if self.policy.keys() & {"budgets", "breaker", "growth", "secrets"}:
            self.handlers |= {**dict.fromkeys(_METERED, self.meters.feed), "model.reply": self._reply}
        self.anomalies = Anomalies(started) if "anomalies" in self.policy else None
        self._measured: dict[int, Record | None] = {}  # By candidate.
        if self.anomalies:
            self.also(Anomalies.KINDS, self.anomalies.feed)

    def also(self, kinds: Iterable[str], handler: Callable[[Record], None]) -> None:
        def both(first: Callable[[Record], None], record: Record) -> None:
            first(record)
            handler(record)

        self.handlers |= {k: partial(both, self.handlers[k]) if k in self.handlers else handler for k in kinds}

    def feed(self, record: Record) -> None:
        if handler := self.handlers.get(record["type"]):
            handler(record)

    def _seat(self, setup: Record) -> None:
        if not self._ledger.allows(self.policy):
            raise broken("policy", "the run's policy is looser than the site's")
        if found := policies.objection(self.policy, self.started | setup, setup["user"]):
            raise broken(*found)
        self.cards = check_cards(setup, self._keys.keys)
        for name, card in self.cards.items():
            if card not in self.policy.get("cards", [card]):
                raise broken("cards", f"the policy does not pin the card of agent {name}, which is {card}")
        if setup["jobs"] > self._ledger.free_seats(self.policy, self.started["user"], self.started["time"][:7]):
            raise broken("seats", "the run takes more seats than are free")

    def _resumed(self, record: Record) -> None:
        self._ledger.seated.pop(record["run"], None)  # A run that was killed still holds its own.
        self._seat(record)
        self._ledger.feed(record)

    def _attempt(self, record: Record) -> None:
        if record["card"] != self.cards.get(record["agent"]):
            raise broken("cards", "the attempt names another card than its agent's")
        self.meters.feed(record)

    def _reply(self, record: Record) -> None:
        self._spend.add(record)
        self.meters.feed(record)

    def approvals(self, task: str) -> Approvals:
        return self._approvals.setdefault(task, Approvals(self._keys.origin, self.started, self._plans[task]))

    def _proposal(self, record: Record) -> None:
        self._proposed[record["candidate"]], self._owners[record["candidate"]] = record, record["task"]
        if self.anomalies and record["task"]:
            self._measured[record["candidate"]] = self.anomalies.measured(record["task"])

    def decide(self, candidate: int, files: list[Record], aliases: list[str], lines: int | None) -> policies.Decision:
        """Rules on paths and size guard the repository, which an artifact never enters."""
        plan = self._plans.get(self._owners[candidate] or "", {"kind": "code", "approval": None})
        policy = self.policy if plan["kind"] == "code" else {"protect_config": False}
        found = policies.decide(policy, self.started["own_files"], files, aliases, lines or 0)
        more = [policies.OWN_TASK] * (plan["approval"] is not None)
        if self.anomalies and (measured := self._measured.get(candidate)):
            more += self.anomalies.holding(measured, len(files))
        if not more or found.verdict == "deny":
            return found
        return policies.Decision("approval", [*(found.rules if found.verdict == "approval" else ()), *more])

    def _recompute(self, decided: Record, files: list[Record]) -> None:
        found = self.decide(decided["candidate"], files, decided["aliases"], decided["lines"])
        if found != (decided["decision"], decided["rules"]):
            raise broken(found.rules[0].partition(".")[0], f"the policy says `{found.verdict}`, by {found.rules[0]}")
        if decided["decision"] != "allow" and decided["change"] != policies.change_digest(files):
            raise broken("approvals", "the change is not the one that was decided on")

    def _decision(self, record: Record) -> None:
        number = record["candidate"]
        if number in self.decided or number not in self._proposed:
            raise broken("policy", "a candidate is decided on twice, or was never proposed")
        uncounted = record["lines"] is None and "lines" in self.policy.get("max_change", {})
        if record["policy_digest"] != self.started["policy_digest"] or uncounted:
            raise broken("policy", "the decision names another policy, or lacks a count that the policy needs")
        self.decided[number], proposed = record, self._proposed.pop(number)
        if record["decision"] != "allow" or record["files"] is not None:
            self._recompute(record, record["files"] or [])
        if record["decision"] == "approval" and proposed["task"]:
            # As of the proposal, so that a slow gate cannot make a signature lapse.
            found = self.approvals(proposed["task"]).grounds(record["rules"], record["change"], proposed["time"])
            self._grounds[number] = found and [{name: signed[name] for name in _GROUNDS} for signed in found]

    def grounds(self, candidate: int) -> list[Record] | None:
        """The signatures that let it land, which may be none. None if it may not."""
        decided = self.decided.get(candidate)
        return [] if decided and decided["decision"] == "allow" else self._grounds.get(candidate)

    def _requested(self, record: Record) -> None:
        decided = self.decided.get(record["candidate"])
        if not decided or decided["decision"] != "approval":
            raise broken("approvals", "approval is asked for a change that the policy denies, or allows")
        self.asked[record["task"]] = decided

    def witness(self, signed: Record) -> Record:
        """The fields that an `approval.signed` must have, given its signature. Raises ValueError."""
        asked, approvals = self.asked[signed["task"]], self.approvals(signed["task"])
        signer = approvals.signer(signed, asked, signed["time"])
        enough = approvals.grounds(asked["rules"], asked["change"], signed["time"], signed | signer)
        return signer | {"enough": enough is not None}

    def _signed(self, record: Record) -> None:
        try:
            if not self.witness(record).items() <= record.items():
                raise ValueError("the record names another signer, or miscounts the signatures")
        except ValueError as error:
            raise broken("approvals", str(error)) from None
        self.approvals(record["task"]).given.append(record)

    def _cleared(self, candidate: int) -> Record:
        decided = self.decided.get(candidate)
        if decided is None or decided["decision"] == "deny":
            raise broken("policy", "the change was denied, or never decided on")
        if self.policy.get("secrets", {}).get("changes") and decided["secrets"] != 0:
            raise broken("secrets", "the change holds a secret, or was not scanned")
        if self.grounds(candidate) is None:
            raise broken("approvals", f"the change lacks the approvals of {', '.join(decided['rules'])}")
        return decided

    def _landing(self, record: Record) -> None:
        self._intent = self._cleared(record["candidate"])
        if record["approvals"] != self.grounds(record["candidate"]):
            raise broken("approvals", "the record lists other signatures than those that count")

    def _landed(self, record: Record) -> None:
        self._recompute(self._intent, record["files"])

    def _delivery(self, record: Record) -> None:
        if record["candidate"] is not None:
            self._cleared(record["candidate"])
