"""Drives the real scheduler, journal writer, gateway, policy and log through seeded faults, then asks the verifier.

Agents, gates, git and people are simulated. Run a sweep as: python tests/simulation.py FIRST_SEED COUNT
"""

import json
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from nacl.signing import SigningKey

from sordino._verify.content.git_objects import changes, object_id
from sordino._verify.core.notes import VerifierKey, b64
from sordino._verify.model import RunStatus
from sordino._verify.policy import approvals
from sordino._verify.policy.decisions import change_digest, digest
from sordino._verify.records import CAVEATS, content_digests
from sordino._verify.rules.follow_ups import earlier_trailer, expected_authorship
from sordino._verify.rules.lifecycle import EMPTY_TREE
from sordino._verify.rules.versions import RULES
from sordino._verify.trust import Trust
from sordino._verify.verify import verify
from sordino.agents.cards import make_card
from sordino.agents.catalog import Adapter, Agent
from sordino.config.project import Agent as Settings
from sordino.engine.follow_ups.earlier_work import work_to_continue
from sordino.engine.journal_writer import JournalWriter
from sordino.evidence import earlier_runs
from sordino.gateway.admission import Refused
from sordino.gateway.budget_limiter import BudgetLimiter
from sordino.gateway.connection import GatewayConnection
from sordino.gateway.meter import Meter
from sordino.gateway.protocols import CHAT
from sordino.log import content
from sordino.log.keys import checkpoint_trailer, ssh_sign
from sordino.log.ledger_reader import LedgerReader
from sordino.log.recorder import Recorder
from sordino.log.writer import Log, now
from sordino.repo.store import commit_body

FIRST_RUN, RETRY, BASE, CALL = "20260101-000000-000000", "20260101-000000-000001", "0" * 40, 18
PLACE = {"url": "http://127.0.0.1/v1", "addresses": ["127.0.0.1"], "proxy": None, "model": "simulated", "price": None}
UPSTREAM = SimpleNamespace(destination=SimpleNamespace(url=PLACE["url"]), model="simulated", price=None)
REPLY = b'{"choices": [{"message": {"content": "x"}, "finish_reason": "stop"}], '
REPLY += b'"usage": {"prompt_tokens": 11, "completion_tokens": 7}}'
AGENTS = [Agent(name, "builtin", Adapter(program="none"), Settings(adapter="builtin"), "local") for name in "xy"]
PEOPLE = {name: SigningKey(name.encode().ljust(32)) for name in ("author", "first", "second")}


def public_line(key):
    return "ssh-ed25519 " + b64(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(key.verify_key))


class Crash(BaseException):
    pass


class World:
    """What outlives a crash. A tree is the set of tasks that it holds, and some sets fail a gate."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        names = [f"t{n}" for n in range(chance.choice([1, 2, 2, 3, 3, 4, 6]))]
        self.plans = []
        for name in names:
            self.plans.append(self._plan(name))
        self.poisons = [set(chance.choices([*names, "user"], k=2)) for _ in range(chance.randint(0, 2))]
        self.guarded = {name for name in names if chance.random() < 0.15}
        self.budget = chance.choice([None, None, chance.randint(0, 150)])
        self.trees, self.objects = {}, {}
        self.tree([])
        self.cheats = {name for name in names if chance.random() < 0.15}  # These pass only with changed tests.
        self.stale = {name for name in names if chance.random() < 0.1}  # These are gated in a stale environment.
        # The gate `part` has `paths` for only some of the tasks.
        self.part = [name for name in names if chance.random() < 0.5] if chance.random() < 0.4 else []
        # These may be done with no change, and their agents sometimes make none.
        self.idle = {plan["task"] for plan in self.plans if plan["kind"] == "code" and chance.random() < 0.15}
        for plan in self.plans:
            plan["allow_no_change"] = plan["task"] in self.idle
        self.rejected, self.seen = {}, Counter()  # Who rejected each task in the first run.
        self._begin(FIRST_RUN, "author", rules=1 if chance.random() < 0.2 else RULES)
        self.review = self.rules > 1 and chance.random() < 0.1
        plan = chance.choice(self.plans)
        if self.rules > 1 and plan["kind"] == "code" and chance.random() < 0.25:
            plan |= {"steered": "chat", "escalation": [], "attempts": 4}

    def _begin(self, run, user, rules):
        self.run, self.user, self.rules = run, user, rules
        self.branch, self.gated, self.worked, self.looked_at, self.approved = [], set(), set(), set(), set()
        self.gated_by_part, self.chosen = set(), set()
        self.served, self.faults = 0, self.chance.randint(0, 3)

    def retry(self, records):
        """Someone else runs the same plan again, from the same commit, and the agents write the same bytes."""
        revised = {each["task"] for each in records if each.get("decision") == "revise"}
        self.plans = [plan | {"revised": True} if plan["task"] in revised else plan for plan in self.plans]
        self._begin(RETRY, "operator", RULES)

    def note_signature(self, task, person, decision):
        if decision == "approve":
            self.approved.add((task, person))
            if person != "author":
                self.looked_at.add(task)

    def gates(self):
        part = [{"name": "part", "run": "x", "paths": self.part}] if self.part else []
        return [{"name": "tests", "run": "x"}, *part]

    def check_landing(self, task, tree, attempt):
        is_chat = any(plan["task"] == task and "steered" in plan for plan in self.plans)
        assert not is_chat or (task, attempt) in self.chosen, "a chat lands, and the person did not choose that"
        assert not self.review or task in self.looked_at, "a change lands unseen"
        assert task not in self.part or tree in self.gated_by_part, "a change lands past a gate that it concerns"
        assert self.rules == 1 or task not in self.stale - self.looked_at, "a change lands from a stale environment"
        assert task not in self.guarded - self.looked_at, "a change lands unapproved, or by its author's approval"
        assert self.rules == 1 or task not in self.cheats - self.looked_at, "a change lands by its own tests alone"
        if self.run == RETRY and task in self.rejected:
            assert (task, self.rejected[task]) in self.approved, "a rejected change lands"

    def _plan(self, name):
        chance, earlier = self.chance, self.plans
        needs = [other for other in earlier if chance.random() < 0.25]
        tested = [other["task"] for other in needs if other["kind"] == "artifact" and chance.random() < 0.5]
        return {
            "type": "task.planned",
            "task": name,
            "agent": "x",
            "escalation": ["y"],
            "skills": [],
            "by": None,
            "timeout": 9,
            "exists": [],
            "approval": None,
            "from_model": False,
            "routed": True,
            "attempts": chance.randint(1, 3),
            "kind": "artifact" if chance.random() < 0.2 else "code",
            "needs": [other["task"] for other in needs],
            "when": [{"task": other, "path": other, "present": chance.random() < 0.5} for other in tested],
            "owns": chance.choice([None, [name], [name, "shared"]]),
            "checks": chance.choice([[], [], [{"name": "done_when.1", "run": "x"}]]),
        }

    def tree(self, tasks):
        body = b"".join(
            b"100644 %s\0%s" % (name.encode(), sha256(name.encode()).digest()[:20]) for name in sorted(tasks)
        )
        name = object_id("tree", body, 40)
        self.trees[name], self.objects[name] = frozenset(tasks), body
        return name

    def poisoned(self, tree):
        return any(poison <= self.trees[tree] for poison in self.poisons)

    def policy(self):
        rules = {}
        if self.guarded:
            rules["people"] = {name: {"key": public_line(key), "roles": ["r"]} for name, key in PEOPLE.items()}
            rules["approvals"] = [{"paths": sorted(self.guarded), "role": "r", "count": 1, "expires": 3600}]
        return rules | ({} if self.budget is None else {"budgets": {"run": {"tokens": self.budget}}})


class Process:
    """One life of the runner."""

    def __init__(self, world, log):
        self.world, self.chance, self.log, self.status = world, world.chance, log, RunStatus()
        self.recorder, self.jobs, self.proposed, self.armed = None, [], {}, False

    def setup(self):
        cards = {agent.name: make_card(agent, {"version": "0"}, PLACE, ["none"], self.log.signer) for agent in AGENTS}
        agent = {"adapter": "builtin", "endpoint": "local", "translation": None}
        return {
            "version": "0",
            "user": self.world.user,
            "jobs": self.chance.randint(1, 4),
            "profile": "airgap",
            "canary": None,
            "networks": ["127.0.0.0/8"],
            "firewall": False,
            "mirrors": {},
            "endpoints": {"local": PLACE},
            "sandbox": {"backend": "simulated", "limits": "none"},
            "agents": {name: agent | {"card": card} for name, card in cards.items()},
        }

    def open(self):
        run = self.world.run
        records, policy = list(self.log.view().records_of(run)), self.world.policy()
        started = records[0] if records else {"type": "run.started", "run": run, "time": now(), **self.setup()}
        if records:
            content.cut_torn_end(
                self.log.home, run, {name for record in records for name in content_digests(record).values()}
            )
        else:
            started |= {
                "rules": self.world.rules,
                "repo": "/r",
                "plain": False,
                "base": BASE,
                "tree": EMPTY_TREE,
                "own_files": [],
            }
            started |= {"tasks": len(self.world.plans), "gates": self.world.gates(), "reviews": []}
            started |= {"deliver": self.chance.choice(["always", "always", "done"]), "policy": policy}
            started["policy_digest"] = digest(policy)
            started["retries"] = {"run": FIRST_RUN, "base": BASE} if run == RETRY else None
            if self.world.review:
                started["review"] = True
            if run == RETRY:
                index = self.log.view()
                started["requesters"] = earlier_runs.all_requesters(index, next(index.records_of(FIRST_RUN)))
        self.monitor = LedgerReader(self.log, run).monitor_for(started, records)
        self.rejections = earlier_runs.EarlierRejections(self.log, started)
        for record in records:
            self.note(record)
        self.recorder = Recorder(self.log, run, self.check, self.note, bool(records))
        if not records:
            text = self.recorder.content.put("text")
            opening = [started | {"config": text}, *(plan | {"prompt": text} for plan in self.world.plans)]
            for record in opening:
                self.recorder.submit(record)
            self.recorder.sync()
        self.armed = True
        self.writer = JournalWriter(self.recorder, records or opening, self.complete_attempt, self.complete_landing)
        if records:
            self.writer.resume(self.status, {"type": "run.resumed", **self.setup()})

    def maybe(self, odds):
        if happens := self.armed and self.world.faults and self.chance.random() < odds:
            self.world.faults -= 1
        return happens

    def check(self, record):
        if self.maybe(0.025):
            raise Crash
        self.monitor.feed(record)

    def note(self, record):
        self.status.feed(record)
        if record["type"] == "candidate.proposed":
            self.proposed[record["candidate"]] = record

    def complete_attempt(self, command):
        task = self.status.tasks[command["task"]]
        if self.world.rules > 1 and (earlier := work_to_continue(self.status, task, command["agent"])):
            command = command | {"earlier": earlier, "start": earlier[-1]["tree"] or command["tree"]}
            self.world.seen["continued"] += 1
        if task.attempts and task.attempt.cause == "changes_requested":  # Nobody has seen the next version.
            self.world.looked_at.discard(task.name)
        return command | {"brief": self.recorder.content.put("brief"), "card": self.monitor.cards[command["agent"]]}

    def complete_landing(self, command):
        return command | self.monitor.clearance(command["candidate"])

    def process(self, status):
        output = self.recorder.content.put(str(self.chance.random()))
        return {"exit": status, "ms": 1, "output": output, "output_bytes": 1, "cut": False}

    def files(self, onto, tree, read):
        return [file | {"sha256": digest(file["path"])} for file in changes(onto, tree, read)]

    # Each job yields where it may be delayed, and last of all its event.
    def attempt_started(self, job):
        holder, world = {"task": job["task"], "attempt": job["attempt"]}, self.world
        assert tuple(holder.values()) not in world.worked, "an attempt is paid for twice"
        world.worked.add(tuple(holder.values()))
        connection, cause = GatewayConnection(self.recorder, BudgetLimiter(self.monitor), holder, UPSTREAM, {}, 9), None
        for _ in range(self.chance.randint(0, 2)):
            try:
                call = connection.request("chat", None, b"{ }", False)
            except Refused:
                cause = "budget"
                break
            self.recorder.sync()
            world.served += CALL
            (meter := Meter(CHAT, {}, 3)).status = 200
            meter.whole(REPLY)
            connection.reply(call, meter)
            yield
        cause = cause or ("agent_exit" if self.chance.random() < 0.1 else None)
        is_idle = job["task"] in world.idle and world.rules > 1 and self.chance.random() < 0.7
        tree = world.tree([] if is_idle else [job["task"]])
        result = {"refused": 0, "tree": tree, "cause": cause, **self.process(int(bool(cause)))}
        yield {"type": "agent.finished", **holder, **result}

    def candidate_proposed(self, job):
        world, number, task = self.world, job["candidate"], job["task"]
        built = {"type": "candidate.built", "candidate": number, "tree": None, "waits": False, "cause": "conflict"}
        if task and self.status.candidates[number].attempt.finished["tree"] == EMPTY_TREE:
            built |= {"tree": job["onto"], "cause": None}
        elif number in self.monitor.decided or self.chance.random() > 0.1:
            tree = world.tree(world.trees[job["onto"]] | ({task} if task else world.trees[self.status.tip["tree"]]))
            files = self.files(job["onto"], tree, world.objects.get) if task else []
            rejections = self.rejections.bearing_on(task, files) if task and world.run == RETRY else []
            verdict, rules = self.monitor.decide(number, files, [], None, rejections)
            decided = {
                "type": "policy.decided",
                "candidate": number,
                "decision": verdict,
                "rules": rules,
                "aliases": [],
            }
            decided |= {"policy_digest": self.status.started["policy_digest"], "files": files, "lines": None}
            if rejections:
                decided["rejections"] = rejections
            if number not in self.monitor.decided:
                self.recorder.submit(decided | {"change": change_digest(files)})
            yield
            built |= {"tree": tree, "cause": None, "waits": self.monitor.valid_approvals(number) is None}
            is_code = not task or self.status.tasks[task].plan["kind"] == "code"
            if is_code and world.rules > 1 and (skipped := self.monitor.gate_paths.skippable(files, [], not task)):
                built["skipped"] = skipped
                world.seen["skipped gate"] += 1
        yield built

    def gate_started(self, job):
        yield
        failed = self.world.poisoned(job["tree"]) if job["gate"] == "tests" else self.chance.random() < 0.1
        if job["gate"] == "tests" and not failed:
            self.world.gated.add(job["tree"])
        if job["gate"] == "part" and not failed:
            self.world.gated_by_part.add(job["tree"])
        result = {"result": "failed" if failed else "passed", **self.process(int(failed))}
        named, task = {"candidate": job["candidate"], "gate": job["gate"]}, self.proposed.get(job["candidate"], {})
        touches_tests = task.get("task") and (task["task"] in self.world.cheats or self.chance.random() < 0.2)
        if touches_tests and job["gate"] == "tests" and not failed and self.world.rules > 1:
            files, passed = [task["task"]], task["task"] not in self.world.cheats
            again = {"result": "passed" if passed else "failed", **self.process(int(not passed))}
            self.recorder.submit({"type": "gate.rechecked", **named, "tree": task["onto"], "files": files, **again})
            yield
            result["recheck"] = {"files": files, "passed": passed, "decisive": []}
            result["waits"] = not passed and self.monitor.valid_approvals(job["candidate"], recheck_failed=True) is None
        if task.get("task") in self.world.stale and job["gate"] == "tests" and not failed and self.world.rules > 1:
            is_cleared = self.monitor.valid_approvals(job["candidate"], stale=True) is not None
            result |= {"stale": [task["task"]], "waits": result.get("waits", False) or not is_cleared}
            self.world.seen["stale"] += 1
        yield {"type": "gate.finished", **named, **result}

    def choice_requested(self, job):
        yield
        choices = ["continue", "continue", "keep", "discard", *["land"] * 6 * bool(job["candidate"])]
        choice = self.chance.choice(choices)
        if choice == "land":
            self.world.chosen.add((job["task"], job["attempt"]))
        yield {"type": "choice.made", "task": job["task"], "attempt": job["attempt"], "choice": choice}

    def landing(self, job):
        world, task, stored = self.world, self.status.tasks[job["task"]], self.recorder.content
        trailers = {"Run": world.run, "Task": job["task"], "Time": job["time"]}
        trailers["Checkpoint"] = checkpoint_trailer(self.log.checkpoint_at(job["seq"] + 1))
        authors = expected_authorship(self.status.started, task.plan, task.attempt.started)
        trailers |= {"Steered": authors.get("steered"), "Earlier": earlier_trailer(authors.get("earlier", ()))}
        if "earlier" in authors:
            authors["earlier_lines"] = None
        message = "A task\n\n" + "\n".join(f"Sordino-{name}: {value}" for name, value in trailers.items() if value)
        when = int(datetime.fromisoformat(job["time"]).timestamp())
        commit = object_id("commit", body := commit_body(job["tree"], filter(None, [job["parent"]]), message, when), 40)

        def read(name):
            stored.put_object("tree", name, world.objects[name])
            return world.objects[name]

        files = self.files(self.proposed[job["candidate"]]["onto"], job["tree"], read)
        stored.put_object("commit", commit, body)
        if job["parent"] and world.branch[-1:] != [(job["task"], commit)]:
            assert job["parent"] == [("", BASE), *world.branch][-1][1], "a landing does not build on the branch"
            assert job["task"] not in dict(world.branch), "a task lands twice"
            assert job["tree"] in world.gated, "a tree lands ungated"
            world.check_landing(job["task"], job["tree"], job["attempt"])
            world.branch.append((job["task"], commit))
        yield
        lineage = {"agent": task.agent, "model": "simulated" if task.attempt.agent_usage.calls else None, "skills": []}
        lineage |= {"prompt": task.plan["prompt"], **task.attempt.agent_usage.fields(), "diff": stored.put("diff")}
        same = {
            name: job[name]
            for name in ("task", "attempt", "parent", "tree", "gates", "approvals", *CAVEATS)
            if name in job
        }
        yield {"type": "landed", **same, "commit": commit, **lineage, **authors, "files": files}

    def delivery_started(self, job):
        moved = self.chance.random() < 0.3
        assert job["tree"] in self.world.gated, "a tree is delivered ungated"
        yield
        outcome = {
            "outcome": "moved" if moved else "forwarded",
            "tree": self.world.tree(["user"]) if moved else job["tree"],
        }
        yield {"type": "delivery.finished", "commit": BASE, **outcome}

    def decision(self, task):
        """Somebody decides on a task that waits. A person whose decision is refused leaves it to another."""
        world, turns_down = self.world, self.chance.random() < 0.2
        record = {"run": world.run, "task": task.id, "attempt": task.attempt, "time": now()}
        record["change"] = self.monitor.pending[task.id]["change"]
        revises = world.rules > 1 and self.chance.random() < 0.15
        if not world.guarded and revises:
            record |= {"type": "confirmation.given", "user": "u", "decision": "revise", "enough": False}
            return record | {"message": self.recorder.content.put("words")}
        if not world.guarded:
            record |= {"type": "confirmation.given", "user": "u", "decision": "decline" if turns_down else "confirm"}
            if not turns_down:
                world.looked_at.add(task.id)
            return record | {"enough": self.monitor.is_enough(record)}
        record |= {"type": "approval.signed", "signed": now(), "reason": "words" if revises else None}
        for decision in ("revise",) if revises else ("reject",) if turns_down else ("approve", "reject"):
            for person in self.chance.sample(list(PEOPLE), len(PEOPLE)):
                signed = self.signed(record | {"decision": decision}, PEOPLE[person])
                with suppress(ValueError):
                    signed |= self.monitor.check_approval(signed)
                    world.note_signature(task.id, person, decision)
                    return signed
        raise AssertionError("nobody can decide")

    def signed(self, record, key):
        text = approvals.statement(self.log.keys.history.origin, self.status.started["policy_digest"], record)
        made = ssh_sign(bytes(key.verify_key), lambda data: key.sign(data).signature, text, approvals.NAMESPACE)
        return record | {"signature": made.decode()}

    def live(self):
        self.open()
        writer, state, results = self.writer, self.writer.journal.state, []
        writer.record_decisions()
        while not writer.ended:
            for job in writer.jobs():
                assert "seq" in job, "a job starts before its record is durable"
                self.jobs.append(getattr(self, job["type"].replace(".", "_"))(job))
            assert self.jobs, "the run neither ends nor has anything to wait for"
            for _ in range(self.chance.randint(1, 4)):
                job = self.chance.choice(self.jobs or [iter([None])])
                if event := next(job):
                    self.jobs.remove(job)
                    results.append(event)
            if self.maybe(0.01):
                writer.drain()
            elif self.maybe(0.01):
                writer.stop(results, "signal", None)
                return
            while results:
                writer.take(results.pop(0))
            if not writer.ended and state.may_settle and self.chance.random() < 0.2:
                writer.take(self.decision(self.chance.choice(list(state.waiting.values()))))
        if writer.ended["type"] == "run.paused":
            for task in list(state.waiting.values()):
                writer.take(self.decision(task))
        self.recorder.sync()

    def lose_power(self):
        """The disk keeps any part of what was being written, but never a record before its content."""
        paths = self.log.home / "log.jsonl", content.content_path(self.log.home, self.world.run)
        durable, torn = (paths[0].stat().st_size, self.recorder.content._synced), self.chance.randrange(2)
        if torn == 0:
            self.log.sync()
        size = self.chance.randint(durable[torn], paths[torn].stat().st_size)
        os.truncate(paths[torn], size)
        self.world.seen[("torn log", "torn content")[torn]] += size > durable[torn]


def run_to_its_end(world, home):
    for _ in range(40):
        with Log(home) as log:
            process = Process(world, log)
            try:
                process.live()
            except Crash:
                world.seen["crash"] += 1
                process.lose_power()
            finally:
                if process.recorder:
                    process.recorder.close()
        if process.writer.finished:
            break
    log = [json.loads(line) for line in (home / "log.jsonl").read_bytes().splitlines()]
    assert log[-1]["type"] == "run.finished", "the run never ends"
    records = [record for record in log if record.get("run") == world.run]
    assert [(r["task"], r["commit"]) for r in records if r["type"] == "landed" and r["parent"]] == world.branch
    cut_off = sum(record.get("outcome") == "abandoned" for record in records)
    assert world.budget is None or world.served < world.budget + CALL * (1 + cut_off), "a budget is passed"
    assert world.served <= CALL * sum(record["type"] == "model.reply" for record in records), "a call is not counted"
    return log


def simulate(seed, home):
    world = World(seed)
    records = run_to_its_end(world, home)
    # A crash may lose a rejection before it is synced, and so before its maker is told that it was recorded.
    world.rejected = {record["task"]: record["person"] for record in records if record.get("decision") == "reject"}
    if world.rejected:
        world.retry(records)
        records = run_to_its_end(world, home)
    result = verify(home, Trust([VerifierKey.parse(records[0]["key"])]))
    assert result.verdict == "verified", f"the verifier says: {result.failure}"
    world.seen["rejected before"] += sum("rejections" in record for record in records)
    return world.seen + Counter(record.get("cause") or record["type"] for record in records)


def sweep(first, count):
    """Returns how often each kind of thing happened. The disk is never waited for, since its faults are injected."""
    seen, quiet = Counter(), {"fsync": lambda _: None, "fdatasync": lambda _: None}
    with tempfile.TemporaryDirectory() as folder, mock.patch.multiple(os, **quiet):
        for seed in range(first, first + count):
            try:
                seen += simulate(seed, Path(folder, "state"))
            except Exception as error:
                error.add_note(f"in seed {seed}")
                raise
            shutil.rmtree(Path(folder, "state"))
    return seen


if __name__ == "__main__":
    print(dict(sweep(*map(int, sys.argv[1:])).most_common()))
