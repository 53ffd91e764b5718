"""Checks everything that can be checked beforehand, then assembles a run and its opening records."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from sordino._verify.policy.decisions import tighten
from sordino._verify.records import Record
from sordino._verify.rules.versions import RULES
from sordino._verify.text import encode_path
from sordino.agents.roles import PLANNER
from sordino.config.plan import Plan
from sordino.config.yamlfile import Document
from sordino.errors import SordinoError
from sordino.log.writer import Log
from sordino.repo.checkout import in_a_repository
from sordino.repo.run_directory import new_run_name, scratch_folder

from . import unerasable
from .assembly import Ask, Assembly, Observe
from .assignment import Part, agents_for, cast
from .loop import RunLoop
from .project import Project
from .retry import Retry


class Opening:
    """A run that has passed its checks, and has no record yet."""

    def __init__(self, assembly: Assembly, project: Project, parts: list[Part], started: Record) -> None:
        self._assembly, self.project, self._parts, self.started = assembly, project, parts, started

    def require_admission(self) -> None:
        with self._assembly.seated(self.started, dict(self.started)):
            pass

    def open(self, observe: Observe) -> RunLoop:
        """The first records are on the log by then, and are the scheduler's first events."""
        started = self.started
        with self._assembly.seated(started, started) as books:
            run = self._assembly.run(started, books, observe)
            started["config"] = run.recorder.content.put(self.project.document.text)
            unerasable.remember_site_env(self.project, run.recorder.content)
            opening = [started, *(run.plan(*part) for part in self._parts)]
            for record in opening:
                run.recorder.submit(record)
        return RunLoop(run, opening)


@contextmanager
def prepared_run(
    plan: Plan,
    document: Document,
    jobs: int,
    deliver: str,
    ask: Ask,
    observe: Observe,
    retry: Retry | None = None,
    stricter: Record | None = None,
) -> Iterator[RunLoop]:
    with checked_run(plan, document, jobs, deliver, ask, retry, stricter=stricter) as opening:
        yield opening.open(observe)


@contextmanager
def checked_run(
    plan: Plan,
    document: Document,
    jobs: int,
    deliver: str,
    ask: Ask,
    retry: Retry | None,
    folder: Path | None = None,
    stricter: Record | None = None,
) -> Iterator[Opening]:
    """A `folder` has to be in a repository. Without one it is the current folder, which artifacts need not be."""
    needs_one = any(task.kind != "artifact" or task.agent == PLANNER for task in plan.tasks)
    project = Project(folder or Path.cwd(), plain=not (folder or needs_one or in_a_repository()))
    policy = project.policy()
    policy = replace(policy, rules=tighten(policy.rules, retry.stricter if retry else stricter or {}))
    project.add_gates(policy.rules)
    parts = cast(project, policy.rules, plan, document)
    planned = retry.from_model if retry else []
    for part in parts:
        part.record["from_model"] = part.task.id in planned
    if project.repository and project.repository.head() and project.repository.has_branch("sordino"):
        raise SordinoError("a branch named sordino blocks the branches sordino/RUN. Run: git branch -m sordino NEW")
    with ExitStack() as stack:
        log, name = stack.enter_context(Log(project.home)), new_run_name()
        scratch = stack.enter_context(scratch_folder(log, name))
        assembly = Assembly(
            stack, project, log, scratch, plan.tasks, agents_for(project, policy.rules, parts), ask, planned
        )
        branch, base, tree = assembly.checkout.head()
        started = {
            "type": "run.started",
            "rules": RULES,
            **assembly.setup(jobs),
            "repo": encode_path(bytes(project.folder)),
            "plain": project.repository is None,
            "branch": encode_path(os.fsencode(branch)) if branch and project.repository else None,
            "base": base,
            "tree": tree,
            "tasks": len(plan.tasks),
            "gates": [gate.as_json() for gate in project.config.gates],
            "reviews": project.crew.reviews(),
            "deliver": deliver,
            "retries": retry and {"run": retry.run, "base": retry.base},
            "policy": policy.rules,
            "policy_digest": policy.digest,
            "own_files": project.own_files(policy),
            **assembly.memory.fields,
        }
        if retry:
            started["requesters"] = retry.requesters
        if policy.require_independence:
            started["require_independence"] = True
        unerasable.check_start(project, started)
        yield Opening(assembly, project, parts, started)
