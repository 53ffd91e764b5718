"""The log as meaning: follows every run to its end, then hands it on for its content to be checked."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from .content.checks import ContentChecks, EndedRun
from .content.digests import Landing
from .core.chain import Chain
from .core.receipts import receipt_name
from .core.seals import Activity, check_seal
from .errors import Failure, broken
from .extensions.anomalies import Histories
from .extensions.cache import KINDS, Reuse
from .extensions.groups import Groups
from .io.sources import Source
from .policy.ledger import Ledger
from .policy.monitor import PolicyMonitor
from .policy.pins import Pins
from .policy.rejections import Rejections
from .policy.requesters import Requesters
from .records import CONTENT_FIELDS, Record
from .rules.isolation import Reach
from .rules.lifecycle import EMPTY_TREE
from .rules.run import RunRules
from .rules.versions import VERSIONS

_MILESTONES = {"landing", "landed", "run.resumed", "run.finished", "approval.signed"}


@dataclass(slots=True)
class _Run:
    rules: RunRules | None  # None once the run holds something that this verifier cannot judge.
    conduct: PolicyMonitor | None
    handlers: Mapping[str, Callable[[Record], None]]  # The policy's checks, by type of record.
    set_ups: list[int]  # The records with which it started and resumed.
    wanted: dict[str, int] = field(default_factory=dict)
    landings: list[Landing] = field(default_factory=list)
    intent: tuple[str, int, bytes] = ("", 0, b"")
    onto: str = ""  # The tree that the intent changes.
    receipts: list[tuple[str, int, bytes]] = field(default_factory=list)


class Runs:
    def __init__(self, source: Source, chain: Chain, texts: dict[str, str | None], pins: Pins) -> None:
        self._source, self._chain, self._texts = source, chain, texts
        self._holdings = ContentChecks(source)
        self._open: dict[str, _Run] = {}
        self._activity = Activity()
        self._erasures: dict[str, list[list[str] | None]] = {}
        self._losses: dict[str, set[str]] = {}
        self.lost_texts = self.lost_commits = 0
        self.steps: dict[str, int] = {}
        self.controls = self.landed = self.files = self.receipts = self.unfinished = self.withheld = self.erased = 0
        self.last_of_a_run = -1
        self.unknown: str | None = None
        self.seal: Record | None = None
        self.revoked: list[str] = []
        self.reach, self.ledger, self.pins = Reach(), Ledger(), pins
        self.groups, self.histories, self.reuse = Groups(), Histories(), Reuse()
        self.requesters, self.rejections = Requesters(), Rejections()
        # Landings that had gates, landings of code that had none, and landings whose recheck failed.
        self.gated = self.ungated = self.changed_tests = 0

    def feed(self, record: Record, line: bytes) -> None:
        if "run" not in record:
            self._control(record)
            return
        kind, seq, name, step = record["type"], record["seq"], record["run"], record["step"]
        expected = self.steps.get(name, -1) + 1
        if step != expected:
            raise Failure("steps", f"run {name} goes on with step {step}, so step {expected} is hidden or lost")
        self.steps[name], self.last_of_a_run = step, seq
        run, fields = self._open.get(name) or self._start(record), CONTENT_FIELDS.get(kind)
        if fields is None:
            run.rules = run.rules if self._may_ignore(record) else None
            return
        for field_name in fields:
            if (digest := record.get(field_name)) is not None:
                run.wanted.setdefault(digest, seq)
        if run.rules and step:
            run.rules.feed(record)
            if kind in run.handlers:
                run.handlers[kind](record)
            if name in self.groups.members:
                self.groups.feed(record, self._chain.hidden)
        if kind in _MILESTONES:
            self._milestone(run, record, line)

    def _milestone(self, run: _Run, record: Record, line: bytes) -> None:
        seq = record["seq"]
        if record["type"] in ("landed", "approval.signed", "run.finished"):
            self._activity.add(record)
        if record["type"] == "run.finished":
            self._end(record["run"], (seq, self._chain.root(seq)))
        elif record["type"] == "approval.signed":
            self.pins.signed(record)
            self.rejections.signed(record)
        elif record["type"] == "run.resumed":
            run.set_ups.append(seq)
        elif record["type"] == "landing":
            run.intent = (record["time"], seq + 1, self._chain.root(seq + 1))
            run.onto = run.rules.tree if run.rules and record["parent"] else EMPTY_TREE
        else:
            if "mac" not in record:  # The summary shows a landing's record whole.
                record |= json.loads(b"{" + line[line.rindex(b'"prev":') :])
            self.landed += 1
            self.files += len(record["files"])
            run.receipts.append((receipt_name(record), seq, line))
            if run.rules and run.conduct:
                self._landed(run, run.conduct, record)

    def _landed(self, run: _Run, conduct: PolicyMonitor, record: Record) -> None:
        run.landings.append(Landing(record, run.onto, run.intent, conduct.policy.get("sign_commits", False)))
        self.requesters.landed(conduct.policy, record)
        if conduct.version.keeps_rejections:
            set_up = max(seq for seq in run.set_ups if seq < conduct.landing["seq"])
            self.rejections.check_landing(record, conduct.landing, set_up, bool(self._chain.hidden))
        if record["gates"]:
            self.gated += 1
        elif record["parent"]:
            self.ungated += 1
        if "changed_tests" in record:
            self.changed_tests += 1

    def _may_ignore(self, record: Record) -> bool:
        if record.get("informational") is True:
            return True
        self.unknown = self.unknown or f"record {record['seq']} has the unknown type {record['type'][:80]}"
        return False

    def _control(self, record: Record) -> None:
        if record["type"] == "seal":
            check_seal(record, self.controls, self.steps, self._activity, not self._chain.hidden)
            self.seal = record
        elif record["type"] == "content.erased":
            self._erasures.setdefault(record["of"], []).append(record["digests"])
            self.reuse.erased(record)
        elif record["type"] == "content.lost":
            self._losses.setdefault(record["of"], set()).update(record["digests"], record["commits"])
        elif record["type"] == "key.revoked":
            self.revoked.append(record["key"])
        elif record["type"] == "group.delivered" and not self.unknown:
            self.groups.delivered(record, self._chain.hidden)
        elif record["type"] not in CONTENT_FIELDS:
            self._may_ignore(record)
        self.ledger.control(record)
        self.controls += 1

    def _start(self, record: Record) -> _Run:
        name = record["run"]
        if record["step"] or record["type"] != "run.started":
            raise broken("lifecycle", f"run {name} has not started, or has finished")
        if record["rules"] not in VERSIONS:
            self.unknown = self.unknown or f"run {name} ran under rules version {record['rules']}"
            self._open[name] = _Run(None, None, {}, [])
        else:
            rules, conduct = RunRules(record, self.reach), PolicyMonitor(record, self.ledger, self._chain.keys)
            self._open[name] = _Run(rules, conduct, conduct.handlers, [record["seq"]])
            hidden = bool(self._chain.hidden or self.unknown)
            self.requesters.begin(record, hidden)
            self.reuse.begin(record, hidden)
            if "cache" in record:
                conduct.also(KINDS, self.reuse.feed)
            if conduct.anomalies:
                usual = self.histories.begin(record, hidden)
                conduct.also(["agent.finished"], partial(self.histories.feed, usual))
            self.pins.started(record, self.ledger.site)
            self.groups.start(record)
        self._activity.add(record)
        return self._open[name]

    def _end(self, name: str, finished_at: tuple[int, bytes] | None) -> None:
        run, chain, source = self._open.pop(name), self._chain, self._source
        if run.rules:
            run.rules.close()
        # In a state folder, a run gets its receipts just before it finishes. A pack has them all.
        under = (chain.checkpoint.size, chain.checkpoint.root) if source.is_pack else finished_at
        shown = run.wanted.keys() & self._texts.keys()
        facts = (name, finished_at is not None, chain.keys.keys, run.wanted, shown, run.landings)
        self._holdings.add(EndedRun(*facts, run.receipts if under else [], under or (0, b"")))

    def finish(self) -> None:
        self.unfinished = len(self._open)
        for name in list(self._open):
            self._end(name, None)
        found = self._holdings
        found.finish()
        self._texts.update(found.texts)
        self.receipts, self.withheld = found.receipts, found.withheld
        for name, commits in found.absent_commits.items():
            if commits - self._losses.get(name, set()):
                raise Failure(
                    "lineage", f"a commit of run {name} is marked as gone, and no record says that it was lost"
                )
            self.lost_commits += len(commits)
        for name, absent in found.erased.items():
            erased = absent - self._losses.get(name, set())
            self.lost_texts += len(absent) - len(erased)
            self.erased += len(erased)
            allowed = self._erasures.get(name, [])
            if None not in allowed and erased.difference(*filter(None, allowed)):
                raise Failure("content", f"content of run {name} is marked erased, and no record erases it")
        found.check_withheld(self.seal, self._chain.keys.keys)

    def close(self) -> None:
        self._holdings.close()
