"""Whether one run kept to its policy. The runner passes each record through this before it writes it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ..core.keys import KeyHistory
from ..errors import broken
from ..extensions.anomalies import Anomalies
from ..records import CAVEATS, Record
from ..rules.rechecks import Rechecks
from ..rules.versions import version_of
from . import decisions as policies
from .approvals import Approvals
from .budgets import Meters
from .cards import check_cards
from .ledger import Ledger, checked_policy
from .requesters import is_independent, requesters_of

_METERED = ("model.request", "door.refused", "door.tripped", "agent.restarted", "agent.finished")
_GROUNDS = ("person", "key", "decision")


class PolicyMonitor:
    """Its records have already passed the rules of their lifecycles."""

    def __init__(self, started: Record, ledger: Ledger, keys: KeyHistory) -> None:
        self.started, self.policy, self._ledger, self._keys = started, checked_policy(started), ledger, keys
        self.version, self.rechecks = version_of(started), Rechecks(started)
        self._seat(started)
        self._spend = ledger.begin(started)
        self.meters = Meters(started, ledger, self._spend)
        self.asked: dict[
            str, Record
        ] = {}  # For each task that has waited, the decision, with all that it needs people for.
        self._approvals: dict[str, Approvals] = {}
        self._plans: dict[str, Record] = {}
        self._proposed: dict[int, tuple[str | None, str]] = {}  # Each candidate's task, and when it was proposed.
        self.decided: dict[int, Record] = {}
        self.landing: Record = {}  # The decision on the candidate that is landing, or that landed last.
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
            "confirmation.given": self._confirmed,
            "landing": self._landing,
            "landed": self._landed,
            "delivery.started": self._delivery,
        }
        if self.version.rechecks:
            self.handlers |= {"gate.rechecked": self.rechecks.rechecked, "gate.finished": self._gate_finished}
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
        if task not in self._approvals:
            self._approvals[task] = Approvals(self._keys.origin, self.started, self._plans[task])
        return self._approvals[task]

    def _proposal(self, record: Record) -> None:
        self._proposed[record["candidate"]] = record["task"], record["time"]
        if self.anomalies and record["task"]:
            self._measured[record["candidate"]] = self.anomalies.measured(record["task"])

    def decide(
        self,
        candidate: int,
        files: list[Record],
        aliases: list[str],
        lines: int | None,
        rejections: Sequence[Record] = (),
    ) -> policies.Decision:
        """Rules on paths and size guard the repository, which an artifact never enters."""
        plan = self._plans.get(self._proposed[candidate][0] or "", {"kind": "code", "approval": None})
        policy = self.policy if plan["kind"] == "code" else {"protect_config": False}
        found = policies.decide(policy, self.started["own_files"], files, aliases, lines or 0)
        more = [] if plan["approval"] is None else [policies.OWN_TASK]
        if self.anomalies and (measured := self._measured.get(candidate)):
            more += self.anomalies.holding(measured, len(files))
        if rejections and policies.change_digest(files) in (each["change"] for each in rejections):
            more.append(policies.REJECTED)
        if not more or found.verdict == "deny":
            return found
        return policies.Decision("approval", [*(found.rules if found.verdict == "approval" else ()), *more])

    def _rejections(self, decided: Record) -> list[Record]:
        return list(decided.get("rejections", ())) if self.version.keeps_rejections else []

    def _recompute(self, decided: Record, files: list[Record]) -> None:
        found = self.decide(
            decided["candidate"], files, decided["aliases"], decided["lines"], self._rejections(decided)
        )
        if found != (decided["decision"], decided["rules"]):
            raise broken(found.rules[0].partition(".")[0], f"the policy says `{found.verdict}`, by {found.rules[0]}")
        # An allowed change that lists its files may yet come to wait, after a recheck.
        named = decided["decision"] != "allow" or (self.version.rechecks and decided["files"] is not None)
        if named and decided["change"] != policies.change_digest(files):
            raise broken("approvals", "the change is not the one that was decided on")

    def _decision(self, record: Record) -> None:
        number = record["candidate"]
        if number in self.decided or number not in self._proposed:
            raise broken("policy", "a candidate is decided on twice, or was never proposed")
        uncounted = record["lines"] is None and "lines" in self.policy.get("max_change", {})
        if record["policy_digest"] != self.started["policy_digest"] or uncounted:
            raise broken("policy", "the decision names another policy, or lacks a count that the policy needs")
        self.decided[number] = record
        self.rechecks.decided(record)
        if record["decision"] != "allow" or record["files"] is not None:
            self._recompute(record, record["files"] or [])

    def _gate_finished(self, record: Record) -> None:
        if "recheck" in record:
            self.rechecks.finished(record)

    def _needs(self, candidate: int, recheck_failed: bool = False) -> Record:
        """Return what a candidate needs people for, in the form that `Approvals` takes. Its `rules` may be none."""
        decided, changed_tests = self.decided[candidate], self.rechecks.failed(candidate)
        rules = list(decided["rules"]) if decided["decision"] == "approval" else []
        if changed_tests or recheck_failed:
            rules.append(policies.CHANGED_TESTS)
        return decided | {"rules": rules, "rejections": self._rejections(decided), "changed_tests": changed_tests}

    def grounds(self, candidate: int, recheck_failed: bool = False) -> list[Record] | None:
        """The signatures that let it land, which may be none. None if it may not.

        `recheck_failed` asks how it will stand once a failed recheck is on the record.
        """
        if candidate not in self.decided or self.decided[candidate]["decision"] == "deny":
            return None
        needs, (task, proposed_at) = self._needs(candidate, recheck_failed), self._proposed[candidate]
        if not needs["rules"]:
            return []
        # As of the proposal, so that a slow gate cannot make a signature lapse.
        found = self.approvals(task).grounds(needs, proposed_at) if task else None
        return found and [{name: signed[name] for name in _GROUNDS} for signed in found]

    def clearance(self, candidate: int) -> Record:
        """Return the fields of a `landing` that say who let it through: `approvals`, and each caveat that applies."""
        grounds, (task, _) = self.grounds(candidate), self._proposed[candidate]
        fields: Record = {"approvals": grounds}
        if task and (changed_tests := self.rechecks.failed(candidate)):
            fields["changed_tests"] = list(changed_tests)
            if account := self.approvals(task).confirmer(self.decided[candidate]["change"]):
                fields["confirmed_by"] = account
        approvers = [signed["person"] for signed in grounds or () if signed["decision"] == "approve"]
        if approvers and self.version.keeps_requesters:
            requesters = requesters_of(self.started)
            fields["independent"] = all(is_independent(self.policy, requesters, person) for person in approvers)
        return fields

    def _requested(self, record: Record) -> None:
        decided = self.decided.get(record["candidate"])
        if not decided or decided["decision"] == "deny" or not (needs := self._needs(record["candidate"]))["rules"]:
            raise broken("approvals", "approval is asked for a change that the policy denies, or allows")
        self.asked[record["task"]] = needs

    def witness(self, signed: Record) -> Record:
        """The fields that an `approval.signed` must have, given its signature. Raises ValueError."""
        asked, approvals = self.asked[signed["task"]], self.approvals(signed["task"])
        signer = approvals.signer(signed, asked, signed["time"])
        enough = approvals.grounds(asked, signed["time"], signed | signer | {"rules": asked["rules"]})
        return signer | {"enough": enough is not None}

    def _signed(self, record: Record) -> None:
        try:
            if not self.witness(record).items() <= record.items():
                raise ValueError("the record names another signer, or miscounts the signatures")
        except ValueError as error:
            raise broken("approvals", str(error)) from None
        self.approvals(record["task"]).given.append(record | {"rules": self.asked[record["task"]]["rules"]})

    def is_enough(self, confirmation: Record) -> bool:
        """Whether the change may land with this `confirmation.given`. Raises ValueError if that is not allowed."""
        asked, approvals = self.asked[confirmation["task"]], self.approvals(confirmation["task"])
        if not self.version.rechecks:
            raise ValueError("the run began under rules that take only signed decisions. Give --key")
        approvals.check_confirmation(confirmation, asked)
        if confirmation["decision"] == "decline":
            return False
        return approvals.grounds(asked, confirmation["time"], confirmed=True) is not None

    def _confirmed(self, record: Record) -> None:
        try:
            if self.is_enough(record) != record["enough"]:
                raise ValueError("the record is wrong about whether the confirmation is enough")
        except ValueError as error:
            raise broken("approvals", str(error)) from None
        self.approvals(record["task"]).confirmations.append(record)

    def _cleared(self, candidate: int) -> Record:
        decided = self.decided.get(candidate)
        if decided is None or decided["decision"] == "deny":
            raise broken("policy", "the change was denied, or never decided on")
        if self.policy.get("secrets", {}).get("changes") and decided["secrets"] != 0:
            raise broken("secrets", "the change holds a secret, or was not scanned")
        if self.grounds(candidate) is None:
            raise broken("approvals", f"the change lacks the approvals of {', '.join(self._needs(candidate)['rules'])}")
        return decided

    def _require_clearance(self, record: Record) -> None:
        clearance = self.clearance(self.landing["candidate"])
        if record["approvals"] != clearance["approvals"]:
            raise broken("approvals", "the record lists other signatures than those that count")
        for name in CAVEATS if self.version.rechecks else ():
            if record.get(name) != clearance.get(name):
                raise broken("approvals", f"the record misreports `{name}`")

    def _landing(self, record: Record) -> None:
        self.landing = self._cleared(record["candidate"])
        self._require_clearance(record)

    def _landed(self, record: Record) -> None:
        self._recompute(self.landing, record["files"])
        if self.version.rechecks:
            self._require_clearance(record)
            self.rechecks.check_landing(record, self.landing["candidate"], self._plans[record["task"]])

    def _delivery(self, record: Record) -> None:
        if record["candidate"] is not None:
            self._cleared(record["candidate"])
