"""The scheduler alone, in a simulated world that answers its commands in a seeded order."""

import random
from hashlib import sha1

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sordino.engine.scheduler import decide
from sordino.engine.scheduler.state import JOBS
from sordino_verify import globs
from sordino_verify.rules.build_caches import BuildCaches
from sordino_verify.rules.isolation import NetworkUse
from sordino_verify.rules.run import RunRules


def name_of(value):
    return sha1(repr(value).encode()).hexdigest()


class World:
    """A tree is the set of tasks that it holds. Some sets fail a gate, and some pairs conflict."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        names = [f"t{n}" for n in range(chance.randint(1, 12))]
        self.poisons = [
            set(chance.choices([*names, "user"], k=chance.randint(1, 2))) for _ in range(chance.randint(0, 3))
        ]
        self.trees, self.candidates = {name_of([]): frozenset()}, {}
        self.plans = {name: self._plan(name, names[:at]) for at, name in enumerate(names)}
        self.guarded, self.approved = {name for name in names if chance.random() < 0.25}, set()
        self.started = {
            "type": "run.started",
            "rules": 2,
            "base": "base",
            "tree": name_of([]),
            "jobs": chance.randint(1, 5),
            "user": "someone",
            "tasks": len(names),
            "agents": {"a": {"adapter": "command", "endpoint": None}},
            "endpoints": {},
            "mirrors": {},
            "profile": "airgap",
            "sandbox": {"backend": "simulated", "limits": "none"},
            "canary": None,
            "firewall": False,
            "reviews": [],
            "deliver": "always",
            "gates": [{"name": "tests", "run": "x"}, {"name": "lint", "run": "x"}],
        }

    def _plan(self, name, earlier):
        chance = self.chance
        return {
            "type": "task.planned",
            "task": name,
            "agent": "a",
            "prompt": "p",
            "kind": "code",
            "title": None,
            "by": None,
            "escalation": [],
            "skills": [],
            "when": [],
            "attempts": chance.randint(1, 3),
            "needs": [other for other in earlier if chance.random() < 0.15],
            "owns": chance.choice([None, [name], [name, "shared/**"], ["*"]]),
            "checks": chance.choice([[], [{"name": "done_when.1"}]]),
        }

    def tree(self, tasks):
        self.trees[name_of(sorted(tasks))] = frozenset(tasks)
        return name_of(sorted(tasks))

    def poisoned(self, tree):
        return any(poison <= self.trees[tree] for poison in self.poisons)

    def answer(self, command, tip):
        kind, rarely = command["type"], self.chance.random() < 0.1
        if kind == "attempt.started":
            return command | {"type": "agent.finished", "exit": int(rarely), "cause": "agent_exit" if rarely else None}
        if kind == "candidate.proposed":
            tree = self.tree(self.trees[command["onto"]] | ({command["task"]} if command["task"] else self.trees[tip]))
            return command | {
                "type": "candidate.built",
                "tree": None if rarely else tree,
                "cause": "conflict" if rarely else None,
                "waits": not rarely and command["task"] in self.guarded - self.approved,
            }
        if kind == "gate.started":
            failed = command["gate"] == "lint" and self.poisoned(command["tree"])
            return command | {"type": "gate.finished", "result": "failed" if failed else "passed", "exit": int(failed)}
        if kind == "landing":
            lineage = {"agent": "a", "prompt": "p", "skills": [], "model": None, "files": [{"path": command["task"]}]}
            command["approvals"] = []
            usage = {"tokens_in": 0, "tokens_out": 0, "estimated": False, "cost": 0}
            return command | lineage | usage | {"type": "landed", "commit": name_of(command)}
        moved = self.chance.random() < 0.5
        tree = self.tree({"user"}) if moved else command["tree"]
        return {"type": "delivery.finished", "outcome": "moved" if moved else "forwarded", "tree": tree}

    def signature(self, task):
        decision, enough = self.chance.choice([("reject", False), ("approve", False), *[("approve", True)] * 3])
        self.approved |= {task.id} if enough and self.chance.random() < 0.8 else set()  # Or it has lapsed.
        return {
            "type": "approval.signed",
            "task": task.id,
            "attempt": task.attempt,
            "decision": decision,
            "enough": enough,
        }

    def play(self):
        state, log, pending = None, [], []
        events = [self.started, *self.chance.sample(list(self.plans.values()), len(self.plans))]
        while events or pending or state.paused:
            asking = sorted(state.waiting.keys() - state.verdicts.keys()) if state else []
            if not events and asking and self.chance.random() < (0.7 if state.paused else 0.1 * state.may_settle):
                events.append(self.signature(state.waiting[self.chance.choice(asking)]))
            elif not events and state.paused:
                events.append(self.started | {"type": "run.resumed", "jobs": self.chance.randint(1, 5)})
            event = (
                events.pop(0) if events else self.answer(pending.pop(self.chance.randrange(len(pending))), state.tree)
            )
            state, commands = decide(state, event)
            log += [("event", event), *(("command", command) for command in commands)]
            pending += [command for command in commands if command["type"] in JOBS]
        return log


@pytest.mark.parametrize("block", range(4))
def test_every_seeded_run_ends_keeps_the_rules_and_replays(block):
    kinds = set()
    for seed in range(block * 250, (block + 1) * 250):
        world = World(seed)
        log = world.play()
        records = [record for _, record in log]
        kinds |= {record["type"] for record in records}
        assert [record["type"] for record in records].index("run.finished") == len(records) - 1, seed
        rules = RunRules(records[0], NetworkUse(), BuildCaches())
        for record in records[1:]:
            rules.feed(record)
        assert not any(world.poisoned(r["tree"]) for r in records if r["type"] == "landed"), seed
        assert not any(world.poisoned(r["tree"]) for r in records if r.get("outcome") == "forwarded"), seed
        assert {r["task"] for r in records if r["type"] == "landed"} & world.guarded <= world.approved, seed
        # A task is never blamed for one that was ahead of it in the train and did not land.
        tip, onto = records[0]["tree"], {}
        for record in records:
            tip = record["tree"] if record["type"] == "landed" else tip
            onto |= {record["candidate"]: record["onto"]} if record["type"] == "candidate.proposed" else {}
            assert record["type"] != "attempt.failed" or onto.get(record["candidate"], tip) == tip, seed
        state, again = None, []
        for event in (record for role, record in log if role == "event"):
            state, commands = decide(state, event)
            again += commands
        again = [command | {"approvals": []} if command["type"] == "landing" else command for command in again]
        assert again == [record for role, record in log if role == "command"], seed
    assert kinds >= {"candidate.dropped", "task.skipped", "task.failed", "delivery.finished", "run.paused"}


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("src", ["src", "src/a/b"], ["src2", "a/src", "SRC"]),
        ("src/**", ["src/a", "src/.a/b"], ["srcs/a"]),
        ("*.py", ["a.py", ".py", "new\nline.py"], ["a/b.py", "a.py/b", "a.pyc"]),
        ("**/test_?.py", ["test_a.py", "a/b/test_é.py"], ["test_ab.py"]),
        ("app/[id]/*", ["app/[id]/page"], ["app/i/page", "app/[id]/a/b"]),
        ("100%/?", ["100%25/%FF"], ["100/a"]),
    ],
)
def test_what_a_pattern_covers(pattern, inside, outside):
    assert [path for path in inside + outside if globs.covers([pattern], path)] == inside


def paths(*names):
    return st.lists(st.sampled_from(names), min_size=1, max_size=3).map("/".join)


PATTERNS = paths("a", "ab", "*", "a*", "*b", "?", "**")


@given(PATTERNS, PATTERNS, st.lists(paths("a", "b", "ab"), min_size=10, max_size=30))
def test_patterns_that_cover_one_path_overlap(left, right, samples):
    assert globs.overlap([left], [right]) == globs.overlap([right], [left])
    assert globs.overlap([left], [right]) >= any(globs.covers([left], p) and globs.covers([right], p) for p in samples)


@pytest.mark.parametrize(
    "pair", [("src/**", "docs/**"), ("*.py", "*.md"), ("**/*.py", "**/*.md"), ("a", "ab"), ("*", "a/b")]
)
def test_patterns_that_share_no_path_do_not_overlap(pair):
    assert not globs.overlap(pair[:1], pair[1:])


def test_a_check_goes_on_after_a_failed_gate_and_after_a_stop():
    started = World(0).started | {"check": True, "tasks": 0, "deliver": "never"}
    state, [first] = decide(None, started)
    assert decide(state, {"type": "run.stopping"})[1] == []
    _, commands = decide(state, first | {"type": "gate.finished", "result": "failed"})
    assert commands == [{"type": "run.stopped", "cause": "drained"}]
    _, [second] = decide(state, started | {"type": "run.resumed"})
    assert [(each["candidate"], each["gate"]) for each in (first, second)] == [(0, "tests"), (0, "lint")]
    _, commands = decide(state, second | {"type": "gate.finished", "result": "passed"})
    assert commands == [{"type": "run.finished", "status": "failed", "delivery": "nothing"}]
