"""Runs a review: a gate in which another model reads the diff."""

import json

from sordino._verify.records import Record
from sordino._verify.rules.reviews import reviewer_for
from sordino.agents import reviewing
from sordino.agents.ask import SCHEMA_FILE
from sordino.agents.invocation import invocation
from sordino.engine import impact
from sordino.engine.context import Built, Run
from sordino.gateway.connection import ReviewConnection
from sordino.sandbox.launcher import START_SECONDS, Job, Outcome

_RESULTS = {"approve": "passed", "reject": "failed", "unreadable": "unable"}


def _said(result: str, words: str, outcome: Outcome) -> tuple[str, Outcome]:
    shown = Outcome(exit=outcome.exit, ms=outcome.ms)
    shown.output.add(words.encode(errors="replace"))
    return result, shown


def review(run: Run, built: Built, started: Record) -> tuple[str, Outcome]:
    """The gate's result, and its output."""
    assert built.task
    settings, task = run.reviews[started["gate"]], built.task
    diff = run.store.diff(built.onto, started["tree"], settings.max_bytes + 100)
    if len(diff) > settings.max_bytes:
        return _said("failed", f"the diff passes the {settings.max_bytes:,} bytes that are reviewed", Outcome())
    agent = run.agents[str(reviewer_for(run.status.started, settings.name, built.author))]
    upstream, content = run.upstreams[str(agent.endpoint)], run.recorder.content
    heading = {"task": task.id, "candidate": started["candidate"], "gate": settings.name, "agent": agent.name}
    door = ReviewConnection(run.recorder, run.guard, heading, upstream, settings.timeout + 2 * START_SECONDS)
    told = reviewing.question(
        task.prompt, diff, settings.instructions, impact.for_reviewer(run, built, started["tree"])
    )
    call = invocation(agent, task, told, upstream.model, door.token.text)
    files = call.files | {SCHEMA_FILE: json.dumps(reviewing.SCHEMA).encode()}
    # On the run's first tree, so that the change cannot put a file of its own in the reviewer's way.
    with run.workspaces.lease(run.status.started["tree"], None) as workspace:
        job = Job(call.argv, workspace.path, settings.timeout, built.cancel, call.env, files)
        outcome = run.gateway.run(run.launcher, job, door)
    if door.last_error or outcome.exit != 0:
        ending = outcome.ending if outcome.ending in ("timeout", "cancelled") and not door.tripped_by else "unable"
        return _said(ending, door.last_error or bytes(outcome.output).decode(errors="replace"), outcome)
    verdict, reasons = reviewing.read_verdict(bytes(outcome.output))
    opinion = {"model": upstream.model, "verdict": verdict, "reasons": content.put(reasons)}
    run.recorder.submit({"type": "review.opinion", **heading, **opinion})
    return _said(_RESULTS[verdict], f"The opinion of the model {upstream.model}: {verdict}\n{reasons}", outcome)
