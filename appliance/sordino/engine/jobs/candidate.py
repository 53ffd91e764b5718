"""Builds a candidate by merging, judges the change that would land, and runs gates on it."""

import json
from dataclasses import replace
from functools import partial

from sordino._verify.content.git_objects import MAX_CHANGES, SUBMODULE, SYMLINK, TooManyChanges, changes
from sordino._verify.core.lines import MAX_LINE
from sordino._verify.globs import covers
from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import EMPTY_TREE, FREE_LOSSES
from sordino._verify.text import decode_path, encode_path
from sordino.config.plan import Task
from sordino.engine import impact
from sordino.engine.context import Built, Run
from sordino.engine.gates.judging_files import note_acceptance, plan_rechecks, restore_test_changes
from sordino.engine.gates.recheck import recheck
from sordino.engine.gates.review import review
from sordino.engine.gates.run import gate_result, process_fields
from sordino.engine.scheduler.state import State
from sordino.errors import SordinoError
from sordino.gateway.connection import GatewayConnection
from sordino.repo.store import commit_body
from sordino.sandbox.guest.multiplexer import Cancelled, Lost
from sordino.sandbox.launcher import Outcome

from . import planning
from .policy_check import Refused, add_digests, judge
from .workspace import gating

MAX_PATH = 4095
_DIGEST_SIZE = len(',"sha256":""') + 64


def propose(run: Run, proposed: Record) -> Built:
    if (name := proposed["task"]) is None:  # The run's work since it last delivered, onto the user's new commits.
        return Built(None, run.status.delivered["tree"], run.status.tip["tree"], proposed["onto"])
    task, status = run.tasks[name], run.status.tasks[name]
    base = status.attempt_started["tree"] if task.kind == "code" else EMPTY_TREE
    return Built(task, base, status.agent_finished["tree"], proposed["onto"], status.attempt_started["agent"])


def build(run: Run, built: Built, proposed: Record) -> Record:
    event = {"type": "candidate.built", "candidate": proposed["candidate"], "tree": None, "cause": None, "waits": False}
    task, onto = built.task, proposed["onto"]
    try:
        tree, conflicts = run.store_of(task).merge(built.base, onto, built.change)
        if tree is None:
            raise Refused("conflict", list(map(encode_path, conflicts)))
        _list_files(run, built, onto, tree)
        if task:
            _judge(run, built, task, tree)
            plan_rechecks(run, task, built, tree)
            waits = judge(run, built, proposed["candidate"], tree, built.files)
            note_acceptance(run, built, proposed["candidate"])
            if waits and task.kind == "code":
                _keep(run, task, built, tree)
            return event | {"tree": tree, "waits": waits}
        # The rest was judged as it landed. A rename of the user's can carry an edit anywhere.
        commits = (each.landed for each in run.status.tasks.values() if each.landed and each.landed["parent"])
        landed = {file["path"] for commit in commits for file in commit["files"]}
        moved = [file for file in built.files if file["path"] not in landed]
        if judge(run, built, proposed["candidate"], tree, moved):
            raise Refused("denied", ["the merge would change a path that needs approval"])
    except Refused as refusal:
        return event | {"cause": refusal.cause, "detail": run.detail(refusal.detail)}
    return event | {"tree": tree}


def restore(run: Run, records: list[Record], state: State) -> None:
    """What the runner knew of each candidate that a stop or a crash left open."""
    for task in state.train:
        if not run.store_of(run.tasks[task.id]).has(run.status.tasks[task.id].agent_finished["tree"]):
            remedy = f"To do the rest anew, run: sordino retry {run.recorder.run}"
            raise SordinoError(f"git gc has removed the work of task {task.id}, which had not landed. {remedy}")
    restore_test_changes(run, records)
    for proposed in (record for record in records if record["type"] == "candidate.proposed"):
        built = run.candidates[proposed["candidate"]] = propose(run, proposed)
        if built.task and (open_one := state.candidates.get(proposed["candidate"])) and open_one.tree:
            _list_files(run, built, built.onto, open_one.tree)
            add_digests(run.store_of(built.task), built.files)
            plan_rechecks(run, built.task, built, open_one.tree)
            note_acceptance(run, built, proposed["candidate"])


def _keep(run: Run, task: Task, built: Built, tree: str) -> None:
    """Under a ref, or `git gc` could take the change while it waits."""
    base = run.status.tasks[task.id].attempt_started["base"]
    work = run.store.write_commit(commit_body(built.change, [base], "As the agent left it"))
    merged = run.store.write_commit(commit_body(tree, [work], f"Task {task.id}, as it would land"))
    run.checkout.keep(run.recorder.run, task.id, merged)


def _list_files(run: Run, built: Built, onto: str, tree: str) -> None:
    def read(name: str) -> bytes:
        return built.trees.setdefault(name, run.store_of(built.task).read(name))

    try:
        built.files = changes(onto, tree, read)
        if len(json.dumps(built.files)) + _DIGEST_SIZE * len(built.files) > MAX_LINE - (1 << 18):
            raise TooManyChanges
    except TooManyChanges:
        raise Refused("too_large", [f"the limit is {MAX_CHANGES} paths, and fewer if they are long"]) from None


def _judge(run: Run, built: Built, task: Task, tree: str) -> None:
    """On the merged tree, since a merge can carry an edit into a path that another task has just renamed."""
    paths = [file["path"] for file in built.files]
    if not paths:
        raise Refused("no_change", ["the same change has already landed"])
    if outside := [path for path in paths if task.owns and not covers(task.owns, path)]:
        raise Refused("outside_owns", outside)
    if task.kind != "code":
        _judge_artifact(run, built, task)
    elif filtered := run.checkout.filtered([decode_path(path) for path in paths]):
        raise Refused("filtered", list(map(encode_path, filtered)))
    if wanted := [signal.exists for signal in task.done_when if signal.exists]:
        present = [encode_path(path) for path in run.store_of(task).paths(tree)]
        if missing := [pattern for pattern in wanted if not any(covers([pattern], path) for path in present)]:
            raise Refused("missing", missing)


def _judge_artifact(run: Run, built: Built, task: Task) -> None:
    # It is kept beside the keys, where a link could lead whoever copies the artifact to those.
    if links := [file["path"] for file in built.files if file["new"]["mode"] in (SYMLINK, SUBMODULE)]:
        raise Refused("link", links)
    room = MAX_PATH - len(bytes(run.shelf.folder / f".draft-{task.id}"))
    if long := [file["path"][:100] for file in built.files if len(decode_path(file["path"])) >= room]:
        raise Refused("too_large", [f"a path may have {room - 1} bytes", *long])
    if planning.is_planning(run, task, built.author):
        try:
            list(planning.additions(run, task, built.files))
        except SordinoError as error:
            raise Refused("invalid_plan", str(error).split("\n")) from None


def _run_command(run: Run, built: Built, started: Record, where: Record, tree: str) -> tuple[str, Outcome]:
    """A gate changes nothing, so one whose worker is lost goes to another. `where` is told of each."""
    name, holder = started["gate"], {"candidate": started["candidate"], "gate": started["gate"]}
    first, said = impact.likeliest(run, built, started) if tree == started["tree"] else (None, "")

    def launch(argv: list[str] | None, words: str, earlier: Outcome) -> Outcome:
        earlier.output.add(words.encode(errors="replace"))
        with gating(run, built.task, name, tree, built.cancel) as (place, job):
            where.update(place.where)
            job = replace(job, argv=argv or job.argv, earlier=earlier)
            door = GatewayConnection(run.recorder, run.guard, holder, None, run.mirrors, 0)
            return run.gateway.run(place.launcher, job, door) if run.mirrors else place.launcher.run(job)

    while len(where.get("lost", ())) <= FREE_LOSSES:
        try:
            outcome = launch(first, said, Outcome())
            if first and gate_result(outcome) == "passed":  # Only the gate's own command passes it, on a clean tree.
                outcome = launch(None, "\nThey passed. The gate itself:\n", outcome)
            return gate_result(outcome), outcome
        except Cancelled:
            return "cancelled", Outcome("cancelled")
        except Lost as lost:
            where.setdefault("lost", []).append(lost.worker)
    raise SordinoError(f"the gate {name} lost each of its workers. Mend the cluster, and run: sordino resume")


def _waits_for_a_person(run: Run, built: Built, started: Record) -> bool:
    """After a failed recheck: whether nobody has accepted the change to the tests yet."""
    assert built.task
    waits = run.conduct.grounds(started["candidate"], recheck_failed=True) is None
    if waits:
        _keep(run, built.task, built, started["tree"])
    return waits


def gate(run: Run, built: Built, started: Record) -> Record:
    fields = {"candidate": started["candidate"], "gate": started["gate"]}
    run_on = partial(_run_command, run, built, started, fields)
    result, outcome = review(run, built, started) if started["gate"] in run.reviews else run_on(started["tree"])
    if result == "passed" and started["gate"] in built.judges:
        try:
            fields["recheck"] = recheck(run, built.judges[started["gate"]], started, run_on, outcome.ms)
        except Cancelled:
            result = "cancelled"
        else:
            fields["waits"] = not fields["recheck"]["passed"] and _waits_for_a_person(run, built, started)
    return {"type": "gate.finished", **fields, "result": result, **process_fields(outcome, run.recorder.content)}
