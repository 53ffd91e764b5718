"""Puts a gated tree on the run's branch, and at the end brings the user's branch up to it."""

from datetime import datetime

from sordino._verify.content.git_objects import checkpoint_trailer
from sordino._verify.policy import ssh_signatures
from sordino._verify.records import CAVEATS, Record
from sordino._verify.text import printable
from sordino._verify.usage import borrowed
from sordino.engine.context import Built, Run
from sordino.engine.old_deliveries import merging_period
from sordino.log.content import MAX_TEXT
from sordino.repo.delivery import Delivery, delivering
from sordino.repo.store import commit_body, with_signature
from sordino.repo.worktree import InTheWay


def _commit(run: Run, intent: Record, parents: list[str], subject: str, trailers: Record) -> tuple[str, bytes]:
    """A function of the intent and of the log up to it, so that the same intent always gives the same commit."""
    checkpoint = run.recorder.log.checkpoint_at(intent["seq"] + 1)
    trailers = {"Run": intent["run"], **trailers, "Time": intent["time"], "Checkpoint": checkpoint_trailer(checkpoint)}
    if run.conduct.policy.get("require_sinks"):  # No commit names a checkpoint that a sink lacks.
        run.sinks.require()
    message = subject + "\n\n" + "\n".join(f"Sordino-{key}: {value}" for key, value in trailers.items() if value)
    when = int(datetime.fromisoformat(intent["time"]).timestamp())
    body = commit_body(intent["tree"], parents, message, when)
    if run.conduct.policy.get("sign_commits"):
        signer = run.recorder.log.signer
        body = with_signature(body, ssh_signatures.sign(signer.public.public, signer.sign, body, "git"))
    return (run.store if parents else run.shelf.store).write_commit(body), body


def land(run: Run, built: Built, intent: Record) -> Record:
    task, content = run.tasks[intent["task"]], run.recorder.content
    status, agent, parent = run.status.tasks[task.id], built.author, intent["parent"]
    usage, upstream = status.attempt_usage, run.upstream(agent)
    model = upstream.model if upstream and usage.calls else None
    # Everything that can fail comes before the branch moves.
    diff = content.put(run.store_of(task).diff(built.onto, intent["tree"], MAX_TEXT))
    trailers = {"Task": task.id, "Agent": agent, "Model": model}
    for decision, name in (("approve", "Approved"), ("override", "Override")):
        trailers[name] = ", ".join(s["person"] or s["key"] for s in intent["approvals"] if s["decision"] == decision)
    trailers["Confirmed"] = printable(intent.get("confirmed_by", ""))
    commit, body = _commit(run, intent, [parent] if parent else [], task.title or f"Task {task.id}", trailers)
    # The verifier keeps the trees of the landing before, so those need not be stored twice in a row.
    for name, tree in built.trees.items():
        if name not in run.stored_trees:
            content.put_object("tree", name, tree)
    content.put_object("commit", commit, body)
    if parent:
        old = None if parent == run.status.started["base"] else parent
        if run.resumed and run.checkout.is_commit_of(tip := run.checkout.tip_of(run.branch), intent):
            old = tip  # The branch moved, and the record of that was lost.
        run.checkout.move_branch(run.branch, commit, old)
        run.test_changes = built.test_changes
    else:
        run.shelf.repository.put(task.id, run.shelf.store, built.files)
    run.stored_trees = set(built.trees)
    del run.candidates[intent["candidate"]]
    return {
        "type": "landed",
        **{name: intent[name] for name in ("task", "attempt", "parent", "tree", "gates", "approvals")},
        **{name: intent[name] for name in CAVEATS if name in intent},
        "commit": commit,
        "agent": agent,
        "model": model,
        "prompt": status.plan["prompt"],
        "skills": status.plan["skills"],
        **usage.fields(),
        "diff": diff,
        "files": built.files,
        **borrowed(usage, status.attempt_started),
    }


def deliver(run: Run, intent: Record) -> Record:
    """Bring the user's branch up to what landed. A fault of the machine raises, so that the run can be resumed."""
    with delivering(run.checkout, run.resumed) as delivery:
        return _deliver(run, intent, delivery)


def _deliver(run: Run, intent: Record, delivery: Delivery) -> Record:
    def finished(outcome: str, commit: str | None = None, tree: str | None = None, said: str | None = None) -> Record:
        fields = {"outcome": outcome, "commit": commit, "tree": tree, "detail": run.detail(said)}
        return {"type": "delivery.finished", **fields}

    delivered, tip = run.status.delivered["commit"], run.status.tip["commit"]
    merging = intent["candidate"] is not None and run.status.delivery
    branch, commit, tree = run.checkout.head()
    if branch != run.user_branch or (branch is None and commit != delivered):
        return finished("switched")
    target = _commit(run, intent, [merging["commit"], tip], f"Merge {run.branch}", {})[0] if merging else tip
    if run.resumed and run.checkout.descends(commit, target):
        return finished("forwarded", target, intent["tree"])  # That was done, and the record of it was lost.
    if commit != (merging["commit"] if merging else delivered):
        if not run.checkout.descends(commit, delivered):
            return finished("rewritten")  # A merge would bring back what the user took out.
        if merging or not run.checkout.descends(tip, commit):
            return finished("moved", commit, tree)
    if operation := run.checkout.operation_under_way():
        return finished("blocked", said=f"git is in the middle of a {operation}")
    if run.resumed and (period := merging_period(run.recorder.log, run.status.started)):
        delivery.undo_git_merge(commit, target, period)
    try:
        delivery.fast_forward(branch, commit, target)
    except InTheWay as error:
        return finished("blocked", said=printable(str(error)))
    return finished("forwarded", target, intent["tree"])
