"""Writes a valid state folder of exactly N records, with its content, git objects and receipts.

The real scheduler and the real writer make the records. Only the agents, the gates and git are simulated:
runs of 10 tasks, 4 at once, with two gates, one attempt in ten failing a gate, and 1 to 3 files a change.
An attempt makes 30 model calls on average; docs/benchmarks.md says why.
"""

import argparse
import os
import random
import sys
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from pathlib import Path

from sordino._verify.content.git_objects import changes, checkpoint_trailer, object_id
from sordino._verify.policy.cards import card_digest
from sordino._verify.policy.decisions import digest
from sordino._verify.records import Record
from sordino._verify.rules.versions import RULES
from sordino._verify.usage import Usage, price_of
from sordino.agents.adapter import Adapter
from sordino.agents.cards import make_card
from sordino.agents.catalog import Agent
from sordino.config.policy import find, read_policy
from sordino.config.project import Agent as AgentConfig
from sordino.engine.scheduler import EVENTS, decide
from sordino.engine.scheduler.state import JOBS
from sordino.evidence.receipts import store_receipts
from sordino.log.content import Content
from sordino.log.writer import Log
from sordino.repo.store import commit_body

PRICE = {"input": 500_000, "output": 1_500_000}
PLACE = {"url": "http://127.0.0.1:8080/v1", "addresses": ["127.0.0.1"], "proxy": None}
Files = dict[tuple[str, str], str]  # The blob at each folder and name.


class SimulatedRun:
    def __init__(self, log: Log, number: int, calls: int, tasks: int, policy: Record) -> None:
        self.tasks, self.policy = tasks, policy
        self.log, self.calls, self.chance = log, calls, random.Random(number)
        self.name = f"20260101-000000-{number:06x}"
        self.content = Content(log.home, self.name)
        agent = Agent("coder", "builtin", Adapter(program="none"), AgentConfig(adapter="builtin"), "local")
        self.card = make_card(agent, {"version": "0"}, {**PLACE, "model": "simulated"}, ["none"], log.signer)
        self.landings: list[Record] = []
        self.objects: dict[str, bytes] = {}
        self.trees: dict[str, Files] = {}
        self.edits: dict[str, Files] = {}
        self.usage: dict[str, Usage] = {}
        self.prompts: dict[str, str] = {}
        self.doomed: set[str] = set()
        self.owners: dict[int, str] = {}
        self.tip = self.tree({(f"part{a}", f"file{b}.py"): self.digits(40) for a in range(10) for b in range(10)})

    def digits(self, count: int) -> str:
        return self.chance.randbytes(count // 2).hex()

    def text(self, size: int) -> str:
        return self.content.put(self.digits(size))

    def tree(self, files: Files) -> str:
        def store(entries: list[tuple[bytes, str, str]]) -> str:
            body = b"".join(b"%s %s\0%s" % (mode, name.encode(), bytes.fromhex(id)) for mode, name, id in entries)
            self.objects[name := object_id("tree", body, 40)] = body
            return name

        folders: dict[str, list[tuple[bytes, str, str]]] = {}
        for (folder, name), blob in files.items():
            folders.setdefault(folder, []).append((b"100644", name, blob))
        self.trees[root := store([(b"40000", name, store(entries)) for name, entries in folders.items()])] = files
        return root

    def opening(self) -> Iterator[Record]:
        yield {
            "type": "run.started",
            "rules": RULES,
            "version": "0",
            "user": "simulated",
            "repo": "/srv/simulated",
            "branch": "main",
            "base": self.digits(40),
            "tree": self.tip,
            "jobs": 4,
            "tasks": self.tasks,
            "profile": "airgap",
            "networks": ["127.0.0.0/8"],
            "firewall": False,
            "mirrors": {},
            "sandbox": {"backend": "simulated", "limits": "none"},
            "config": self.text(400),
            "gates": [{"name": "tests", "run": "python3 -m pytest -q"}, {"name": "lint", "run": "ruff check ."}],
            "policy": self.policy,
            "policy_digest": digest(self.policy),
            "own_files": [],
            "plain": False,
            "reviews": [],
            "deliver": "always",
            "agents": {"coder": {"adapter": "builtin", "endpoint": "local", "translation": None, "card": self.card}},
            "endpoints": {"local": {**PLACE, "model": "simulated", "price": PRICE}},
        }
        for number in range(self.tasks):
            task, needs = f"part{number}", [f"part{number // 100}"] * (number >= 100)
            self.prompts[task] = self.text(300)
            plan = {"task": task, "agent": "coder", "needs": needs, "owns": [f"part{number % 10}/**"], "timeout": 1800}
            plan |= {
                "attempts": 2 if self.tasks == 10 else 9,
                "from_model": False,
                "routed": True,
                "kind": "code",
                "by": None,
                "escalation": [],
                "skills": [],
                "when": [],
                "approval": None,
            }
            yield {"type": "task.planned", **plan, "exists": [], "checks": [], "prompt": self.prompts[task]}

    def process(self, status: int) -> Record:
        return {"exit": status, "ms": 4200, "output": self.text(800), "output_bytes": 800, "cut": False}

    def attempt(self, command: Record) -> Iterator[Record]:
        task, who = command["task"], {name: command[name] for name in ("task", "attempt")}
        usage = self.usage[task] = Usage()
        for call in range(1, self.chance.randint(1, 2 * self.calls - 1) + 1):
            request = {"request": self.text(1500), "shares": [call - 1, 1500 * call, 420] if call > 1 else None}
            yield {"type": "model.request", **who, "call": call, "route": "chat", **request, "usage_asked": False}
            reply = {"type": "model.reply", **who, "call": call, "status": 200, "outcome": "complete", "ms": 2100}
            reply |= {"tokens_in": 200 * call, "tokens_out": 90, "cost": price_of(PRICE, 200 * call, 90)}
            usage.add(reply := reply | {"estimated": False, "waits": 0, "reply": self.text(1000)})
            yield reply
        self.edits[task] = {
            (f"part{task[-1]}", f"file{n}.py"): self.digits(40) for n in range(self.chance.randint(1, 3))
        }
        self.doomed = self.doomed | {task} if self.chance.random() < 0.1 else self.doomed - {task}
        yield {"type": "agent.finished", **who, **self.process(0), "refused": 0, "tree": self.digits(40), "cause": None}

    def land(self, intent: Record) -> Record:
        self.log.sync()
        checkpoint = checkpoint_trailer(self.log.checkpoint_at(intent["seq"] + 1))
        trailers = {"Run": self.name, "Task": intent["task"], "Time": intent["time"], "Checkpoint": checkpoint}
        message = "A task\n\n" + "\n".join(f"Sordino-{name}: {value}" for name, value in trailers.items())
        when = int(datetime.fromisoformat(intent["time"]).timestamp())
        body = commit_body(intent["tree"], [intent["parent"]], message, when)

        def read(name: str) -> bytes:
            self.content.put_object("tree", name, self.objects[name])
            return self.objects[name]

        files = [
            file | {"sha256": sha256(self.digits(8).encode()).hexdigest()}
            for file in changes(self.tip, intent["tree"], read)
        ]
        self.content.put_object("commit", commit := object_id("commit", body, 40), body)
        self.tip, task = intent["tree"], intent["task"]
        if len(self.trees) > 1000:  # These are git's to keep, and no part of the runner's memory.
            self.trees = dict(list(self.trees.items())[-100:])
            self.objects = {}
            for files_of_tree in list(self.trees.values()):
                self.tree(files_of_tree)
        return {
            **{name: intent[name] for name in ("task", "attempt", "parent", "tree", "gates", "approvals")},
            "type": "landed",
            "commit": commit,
            "agent": "coder",
            "model": "simulated",
            "prompt": self.prompts[task],
            "skills": [],
            **self.usage[task].fields(),
            "diff": self.text(1500),
            "files": files,
        }

    def answer(self, command: Record) -> Iterator[Record]:
        kind, number = command["type"], command.get("candidate", 0)
        if kind == "attempt.started":
            yield from self.attempt(command)
        elif kind == "candidate.proposed":
            self.owners[number] = command["task"]
            tree = self.tree(self.trees[command["onto"]] | self.edits[command["task"]])
            allowed = {"policy_digest": digest(self.policy), "decision": "allow", "rules": ["default"], "aliases": []}
            yield {"type": "policy.decided", "candidate": number, **allowed}
            yield {"type": "candidate.built", "candidate": number, "tree": tree, "waits": False, "cause": None}
        elif kind == "gate.started":
            failed = self.owners.get(number) in self.doomed
            result = {"gate": command["gate"], "result": "failed" if failed else "passed", **self.process(int(failed))}
            yield {"type": "gate.finished", "candidate": number, **result}
        elif kind == "landing":
            yield (landed := self.land(command))
            self.landings.append(landed)
        else:
            yield {"type": "delivery.finished", "outcome": "forwarded", "commit": self.digits(40), "tree": self.tip}

    def records(self) -> Iterator[Record]:
        """The jobs take turns, a record each, as concurrent tasks do."""
        state, jobs = None, deque([self.opening()])
        while jobs:
            if (event := next(jobs[0], None)) is None:
                jobs.popleft()
                continue
            jobs.rotate(-1)
            yield event
            if event["type"] in EVENTS:
                state, commands = decide(state, event)
                for command in commands:
                    if command["type"] == "run.finished":
                        self.log.sync()
                        store_receipts(self.log, self.landings)
                    if command["type"] == "attempt.started":
                        command |= {"brief": self.text(500), "card": card_digest(self.card)}
                    command |= {"approvals": []} if command["type"] == "landing" else {}
                    yield command
                    jobs += [self.answer(command)] if command["type"] in JOBS else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", metavar="N", type=int)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--calls", type=int, default=30, help="model calls in an attempt, on average (default: 30)")
    parser.add_argument("--tasks", type=int, default=10, help="tasks in a run (default: 10)")
    parser.add_argument("--runs", type=int, default=1 << 62, help="stop after this many runs, short of N")
    parser.add_argument("--baseline", action="store_true", help="run under the shipped baseline policy, and not none")
    options = parser.parse_args()
    if min(options.records, options.calls) < 1 or (options.folder.exists() and any(options.folder.iterdir())):
        sys.exit("N and --calls must be at least 1, and FOLDER must be new or empty.")
    os.fsync = os.fdatasync = lambda _: None  # type: ignore[assignment]  # Nothing here needs to survive a crash.
    policy = read_policy(find("baseline", Path())).rules if options.baseline else {}
    left, number = options.records - 1, 0
    with Log(options.folder.resolve()) as log:
        while left and number < options.runs:
            run = SimulatedRun(log, number := number + 1, options.calls, options.tasks, policy)
            for _, record in zip(range(left), run.records(), strict=False):
                record["run"] = run.name
                log.submit(record)
                left -= 1
            log.sync()
            run.content.close()
        log.checkpoint()
        log.view()


if __name__ == "__main__":
    main()
