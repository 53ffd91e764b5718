"""What starting and resuming share: the checks of this machine, the seats, and the parts that a run works with."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from pathlib import Path

from sordino import __version__
from sordino._verify.policy.cards import card_digest
from sordino._verify.policy.decisions import objection
from sordino._verify.policy.requesters import requesters_of, unknown_requester
from sordino._verify.records import Record
from sordino._verify.text import decode_path
from sordino.config import hooks
from sordino.config.plan import Task
from sordino.config.release import manifest_digest
from sordino.errors import Forbidden, SordinoError
from sordino.evidence.sinks.streams import Streams
from sordino.gateway.budget_limiter import BudgetLimiter
from sordino.gateway.gateway import Gateway
from sordino.home import actor
from sordino.log.ledger_reader import LedgerReader, site_policy, spans_runs
from sordino.log.recorder import Recorder
from sordino.log.writer import Log, now
from sordino.repo.run_directory import is_live
from sordino.sandbox.probe import require_isolation

from . import backups, remotes
from .approvals.earlier_runs import EarlierRejections
from .cache import RunCache
from .context import Run
from .gates.scanning import scanner_for
from .project import Project
from .protocols import wires
from .staging import set_stage, view_for

Ask = Callable[[str], bool]
Observe = Callable[[Run, Record], None]


class Assembly:
    def __init__(
        self,
        stack: ExitStack,
        project: Project,
        log: Log,
        scratch: Path,
        tasks: Sequence[Task],
        agents: Sequence[str],
        ask: Ask,
        planned: Sequence[str] = (),
        cluster: str | None = None,
    ) -> None:
        self._stack, self._project, self._log, self._scratch = stack, project, log, scratch
        self._agents = {name: project.agent(name) for name in agents}
        if project.repository and (operation := project.repository.operation_under_way()):
            raise SordinoError(f"git is in the middle of a {operation} in {project.root}. Finish or abort it first.")
        if project.repository:
            backups.require_current(log, project.repository)
        log.signer.file.unlock()
        project.require_trust(log, ask)
        used = self._agents.values()
        self._upstreams = {agent.endpoint: project.upstream(agent.endpoint) for agent in used if agent.endpoint}
        self._mirrors, self._confined = project.mirrors(), remotes.confined(project.profile)
        view = view_for(project, list(used), tasks, planned)
        self._wires = wires(project, used, self._upstreams, view)
        self.stage = set_stage(stack, project, view, scratch, scratch.name, tasks, self._wires)
        self._canary = require_isolation(self.stage.launcher, scratch)
        self.checkout, self.memory = self.stage.checkout, RunCache(log, project, scratch.name)
        self._sinks = stack.enter_context(closing(Streams(project.profile, log.home, log.signer)))
        self._cluster, self._fleet = remotes.cluster(project.profile, cluster), None
        if self._cluster:
            from .worker_pool import WorkerPool

            self._fleet = WorkerPool(stack, self.stage, view, self._cluster)

    def setup(self, jobs: int) -> Record:
        project = self._project
        return {
            "run": self._scratch.name,
            "version": __version__,
            **actor(),
            "jobs": jobs,
            "install": manifest_digest(),
            "profile": project.profile.name,
            "site_profile": project.profile.digest,
            "networks": project.profile.settings.networks,
            "firewall": self._confined,
            "canary": self._canary,
            "sandbox": self.stage.launcher.describe(),
            **({"cluster": self._cluster.url} if self._cluster else {}),
            **({"plugins": hooks.plugins()} if hooks.plugins() else {}),
            "agents": {
                name: {
                    "adapter": agent.adapter,
                    "endpoint": agent.endpoint,
                    "translation": self._wires[name].translation,
                    "card": project.card(agent, self._log.signer),
                }
                for name, agent in self._agents.items()
            },
            "endpoints": {name: each.describe() for name, each in self._upstreams.items()},
            "mirrors": {name: to.describe() for name, to in self._mirrors.items()},
        }

    @contextmanager
    def seated(self, started: Record, setup: Record) -> Iterator[LedgerReader]:
        """Refuses what the policy forbids. Keeps other runs out until the caller's records hold the seats."""
        log, policy, site = self._log, started["policy"], site_policy(self._project.profile)
        if found := objection(policy, started | setup, setup["user"]):
            fault = Forbidden if found[0] == "roles" else SordinoError
            raise fault(f"the policy's `{found[0]}` forbid this run: {found[1]}.")
        if started.get("require_independence") and (account := unknown_requester(policy, requesters_of(started))):
            raise Forbidden(
                f"the account {account} matches nobody in the policy, so it could belong to one of the approvers. "
                f"Add it under `people`, with `account: {account}`, or state every approver's `account`."
            )
        for name, agent in setup["agents"].items():
            card, claims = card_digest(agent["card"]), agent["card"]["capabilities"]["extensions"][0]["params"]
            if "cards" in policy and not (card in policy["cards"] and "program" in claims):
                remedy = "See `sordino cards`. A program that the repository holds cannot be pinned."
                raise SordinoError(f"the policy does not pin the card that the agent {name} has now, {card}. {remedy}")
        if policy.get("require_sinks"):
            self._sinks.require()
        books = LedgerReader(log, started["run"])
        if spans_runs(policy):
            books.catch_up()  # The long part, before the lock.
        with log.locked():
            books.adopt(site)
            setup["time"] = now()
            books.require_current(policy)
            if spans_runs(policy):
                self._take_seats(books, started, setup)
            yield books
            log.sync()

    def _take_seats(self, books: LedgerReader, started: Record, setup: Record) -> None:
        books.catch_up()
        for lost in [run for run in books.ledger.seated if not is_live(self._log, run)]:
            self._log.append({"type": "run.stopped", "run": lost, "cause": "lost"})
        books.catch_up()
        free = books.ledger.free_seats(started["policy"], started["user"], started["time"][:7])
        if not free:
            self._log.checkpoint()
            raise SordinoError("the policy's `seats` are all taken. See: sordino governance")
        setup["jobs"] = min(setup["jobs"], free)

    def run(self, started: Record, books: LedgerReader, observe: Observe, past: Sequence[Record] = ()) -> Run:
        project, log, stack, policy = self._project, self._log, self._stack, started["policy"]
        conduct, status, scanner = books.conduct(started, past), self.stage.status, scanner_for(policy)
        for record in past:
            status.feed(record)

        listeners = hooks.offered("listeners")

        def on_record(record: Record) -> None:
            status.feed(record)
            observe(run, record)
            for name, listener in list(listeners.items()):
                try:
                    hooks.called(name, listener, deepcopy(record))
                except SordinoError as error:  # The driver stops the run, at a point from which it can go on.
                    run.faults.append(error)
                    del listeners[name]

        recorder = stack.enter_context(closing(Recorder(log, started["run"], conduct.feed, on_record, bool(past))))
        guard = BudgetLimiter(conduct)
        if policy.get("budgets", {}).keys() & {"person", "month"}:
            guard.alone = books.alone
        if scanner and policy["secrets"].get("requests"):
            guard.scan = lambda text: sorted({finding.kind for finding in scanner.text(text)})
        gateway = stack.enter_context(closing(Gateway(log)))
        if self._upstreams:
            gateway.start()
        self._sinks.start()
        run = Run(
            **vars(self.stage),
            reviews={review.name: review for review in project.config.reviews},
            upstreams=self._upstreams,
            mirrors=self._mirrors,
            recorder=recorder,
            guard=guard,
            scanner=scanner,
            gateway=gateway,
            sinks=self._sinks,
            fleet=self._fleet,
            memory=self.memory,
            rejections=EarlierRejections(log, started),
            user_branch=started["branch"] and os.fsdecode(decode_path(started["branch"])),
        )
        return run
