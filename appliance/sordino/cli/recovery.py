"""`sordino stop`, `inspect` and `gc`."""

import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from sordino._verify.rules.lifecycle import EMPTY_TREE
from sordino._verify.text import printable
from sordino.engine import recorded
from sordino.engine.stopping import ask_to_stop
from sordino.errors import SordinoError
from sordino.evidence.status import RunStatus
from sordino.log.content import MAX_TEXT
from sordino.log.credentials.records import masked_record
from sordino.log.screen import screen_of
from sordino.ops.gc import collect
from sordino.repo.artifact_store import ArtifactStore
from sordino.repo.checkout import Checkout, in_a_repository
from sordino.repo.store import Store, commit_body

from .group import find_run_of_task
from .output import answer
from .state import existing_log, find_run


def stop(wanted: str | None, now: bool, as_json: bool) -> None:
    with existing_log() as log:
        run, now = ask_to_stop(log, wanted and find_run(log, wanted), now)
    how = "at once" if now else "once the attempts under way have landed. To stop it at once, run this again"
    answer(as_json, {"run": run, "now": now}, [f"run {run} stops {how}"])


def inspect(wanted: str, task: str, attempt: int | None, as_json: bool) -> None:
    with existing_log() as log:
        run, status, failure = find_run_of_task(log, wanted, task), RunStatus(), None
        for record in log.view().records_of(run):
            status.feed(masked_record(record) if record["type"] == "approval.signed" else record)
            failed = record["type"] == "attempt.failed" and record["task"] == task and record["cause"] != "stopped"
            if failed and attempt in (None, record["attempt"]):
                each = status.tasks[task]
                failure = (each.attempt_started, each.agent_finished, each.fault, each.plan["kind"] == "code")
        if failure is None:
            raise SordinoError(f"no such attempt of a task `{task}` failed in run {run}. See: sordino status {run}")
        started, finished, fault, is_code = failure
        checkout = Checkout(recorded.folder_of(status.started)) if is_code else ArtifactStore(log.home, run)
        screen = screen_of(log.home, run)
        read = cache(screen.read)
    assert fault
    with tempfile.TemporaryDirectory() as name, closing(Store(checkout, Path(name), [])) as store:
        tree = finished["tree"] if finished["tree"] and store.has(finished["tree"]) else None
        diff = store.diff(started["tree"] if is_code else EMPTY_TREE, tree, MAX_TEXT) if tree else b""
        body = commit_body(tree or "", [started["base"]], f"Attempt {started['attempt']} of task {task}, which failed")
        commit = store.write_commit(body) if tree and is_code else None
    facts = {"run": run, "task": task, "attempt": started["attempt"], "agent": started["agent"], "cause": fault.cause}
    facts |= {"reason": fault.summary(read), "commit": commit, "diff": screen.mask(diff.decode(errors="replace"))}
    facts |= {"output": read(finished["output"]).decode(errors="replace")}
    lines = [f"attempt {started['attempt']} by {started['agent']}: {facts['reason']}"]
    lines += [*(f"    | {line}" for line in fault.tail(read)), ""]
    lines += [printable(line.expandtabs(4)) for line in facts["diff"].split("\n")]
    lines += [f"No gate has passed these files. To look at them: git switch --detach {commit}"] * bool(commit)
    answer(as_json, facts, lines if tree else [*lines, "Its files could not be read, or git gc has removed them."])


def gc(dry_run: bool, as_json: bool) -> None:
    with existing_log() as log:
        found = collect(log, Checkout(Path.cwd()) if in_a_repository() else None, dry_run)
    lines = [f"{'would remove' if dry_run else 'removed'} {name}" for name in found]
    answer(as_json, {"leftovers": found, "removed": not dry_run}, lines or ["nothing is left over"])
