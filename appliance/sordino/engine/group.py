"""Conducts a plan across repositories. Each has an ordinary run, which is put on the record and held until its turn."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime

from sordino._verify.extensions.groups import HELD
from sordino._verify.text import decode_path
from sordino.config.group import Share
from sordino.errors import SordinoError
from sordino.evidence.group import GroupStatus
from sordino.evidence.status import RunStatus
from sordino.log.actors import recorded_actor
from sordino.log.details import set_aside
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.delivery import Delivery, delivering
from sordino.repo.interrupted_merge import Period
from sordino.repo.worktree import InTheWay

from . import recorded, sibling_repositories
from .assembly import Ask
from .start import Opening, checked_run


def _checked(stack: ExitStack, repo: str, share: Share, jobs: int, deliver: str, ask: Ask) -> Opening:
    try:
        if not (share.folder / ".git").exists():
            raise SordinoError(
                f"{share.folder} is not the top of a git repository. Write its path from the plan's folder."
            )
        opening = stack.enter_context(checked_run(share.plan, share.document, jobs, deliver, ask, None, share.folder))
        opening.require_admission()
    except SordinoError as error:
        raise type(error)(f"in the repository `{repo}`: {error}") from None
    return opening


def open_group(shares: dict[str, Share], deliver: str, jobs: int, ask: Ask) -> str:
    """Every repository passes its checks before any has a record. Returns the first run."""
    with ExitStack() as stack:
        own = "done" if deliver == "each" else "never"
        openings = {repo: _checked(stack, repo, share, jobs, own, ask) for repo, share in shares.items()}
        if len({opening.project.checkout.common for opening in openings.values()}) < len(openings):
            raise SordinoError("two names under `repos` are one repository, or worktrees of one. Keep one name.")
        for repo, share in shares.items():
            for need in share.needs:
                sibling_repositories.require_readable(openings[repo].project, openings[need["repo"]].project.folder)
        runs: dict[str, str] = {repo: opening.started["run"] for repo, opening in openings.items()}
        for repo, opening in openings.items():
            opening.started["group"] = {"runs": runs, "deliver": deliver, "needs": shares[repo].needs}
            opening.open(lambda *_: None).conductor.stop((), HELD, None)
    return next(iter(runs.values()))


def conduct(log: Log, run: str, drive: Callable[[str], RunStatus], driven: str | None = None) -> None:
    """Has each run driven whose turn has come, until one is stopped. Then delivers, if all are done."""
    tried = {driven}
    while group := GroupStatus.of(log.view(), run):
        due = [name for repo, name in group.runs.items() if not (group.outcome(repo) or group.awaited(repo))]
        due = [name for name in due if name not in tried]
        if not due:
            _deliver(log, group, resumed=tried == {driven})
            return
        tried.add(due[0])
        if drive(due[0]).state(live=False) == "stopped":
            return


def _obstacle(checkout: Checkout, delivery: Delivery, member: RunStatus, resumed: bool) -> str | None:
    started, tip = member.started, member.tip["commit"]
    branch, commit, _ = checkout.head()
    if branch != (started["branch"] and os.fsdecode(decode_path(started["branch"]))):
        return "the checkout is no longer where the run began. Switch back"
    if checkout.descends(commit, tip):
        return None  # It was delivered and the record of that was lost, or the user has merged it.
    if operation := checkout.operation_under_way():
        return f"git is in the middle of a {operation}. Finish or abort it"
    if not (checkout.descends(commit, started["base"]) and checkout.descends(tip, commit)):
        return f"your branch has moved, and no gate has seen the two together. Run `git merge sordino/{started['run']}`"
    if resumed and started["rules"] == 1 and member.ended:  # Those runs were delivered by `git merge`.
        since = datetime.fromisoformat(member.ended["time"]).timestamp()
        delivery.undo_git_merge(commit, tip, Period(since, time.time()))
    try:
        delivery.require_room(commit, tip)
    except InTheWay as error:
        return f"{error}. Move them"
    return None


def _deliver(log: Log, group: GroupStatus, resumed: bool) -> None:
    """No branch moves unless all can. The runs' last records are the intent, so a crash leaves nothing in doubt."""
    if not group.owed:
        return
    require(log, "run", list(group.runs.values()))
    log.signer.file.unlock()
    checkouts = {repo: Checkout(recorded.folder_of(group.members[repo].started)) for repo in group.owed}
    with ExitStack() as stack:
        deliveries = {
            repo: stack.enter_context(delivering(checkouts[repo], resumed))
            for repo in sorted(checkouts, key=lambda repo: checkouts[repo].common)
        }
        found = (
            (repo, _obstacle(checkouts[repo], deliveries[repo], group.members[repo], resumed)) for repo in checkouts
        )
        if obstacles := [f"in `{repo}`, {obstacle}." for repo, obstacle in found if obstacle]:
            raise SordinoError("\n".join(["the work was not delivered:", *obstacles]))
        for repo, checkout in checkouts.items():
            (branch, commit, _), tip = checkout.head(), group.members[repo].tip["commit"]
            if not checkout.descends(commit, tip):
                deliveries[repo].fast_forward(branch, commit, tip)
            with log.locked():
                who = recorded_actor(log, "run", [group.runs[repo]])
                record = {"type": "group.delivered", "of": group.runs[repo], "commit": tip, **who}
                log.append(set_aside(log.home, record, "of"))
            log.checkpoint()
