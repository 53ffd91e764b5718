"""Pushes a run's branch with its receipts, opens a pull request, and sets its status. Each step can be done again."""

import os

from sordino._verify.records import Record
from sordino._verify.text import decode_path
from sordino.config.profile import read_profile
from sordino.config.project import Config
from sordino.config.remotes import path_from
from sordino.config.yamlfile import Document
from sordino.engine import recorded, remotes
from sordino.errors import SordinoError
from sordino.evidence.group import GroupStatus
from sordino.evidence.status import RunStatus
from sordino.log.actors import recorded_actor
from sordino.log.details import set_aside
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout

from .api import Hosted, Link
from .receipts import carry_receipts
from .summary import summary, tally
from .transport import transport


def _hosted(log: Log, started: Record) -> Hosted:
    profile, folder = read_profile(log.home, Config(), Document("")), recorded.folder_of(started)
    remotes.confined(profile)
    origin = started.get("forge")
    for name, forge in profile.settings.forges.items():
        for repo, clone in forge.repos.items():
            fits = not origin or (origin["name"], origin["repo"]) == (name, repo)
            if fits and path_from(profile.folder, clone).resolve() == folder:
                return Hosted(Link(profile, name), repo)
    raise SordinoError(f"no forge in the site's profile lists {folder}. Add it under `forges`, in `repos`.")


def publish(log: Log, run: str, base: str | None = None) -> Record:
    require(log, "run", [run])
    log.signer.file.unlock()
    status, group = RunStatus.of(log.view().records_of(run)), GroupStatus.of(log.view(), run)
    started, head, tip = status.started, f"sordino/{run}", status.tip["commit"]
    hosted, origin = _hosted(log, started), started.get("forge", {})
    base = base or origin.get("branch") or (started["branch"] and os.fsdecode(decode_path(started["branch"])))
    if not base:
        raise SordinoError(f"run {run} began on no branch. Name the one that it is for, with --base.")
    receipts, commit = carry_receipts(log, status)
    checkout = Checkout(recorded.folder_of(started))
    with transport(hosted, checkout) as git:
        if not checkout.descends(git.fetch(base), started["base"]):
            raise SordinoError(f"the forge's {base} lacks commits that run {run} began from. Push those first.")
        git.push({f"refs/heads/{head}": tip, receipts: commit})
    issue = f" for #{origin['issue']}" if origin.get("issue") else ""
    pull = hosted.open_pull(head, base, f"Sordino's run {run}{issue}", summary(status))
    held = group is not None and not group.done
    hosted.set_status(
        tip, status.state(live=False) == "done" and not held, tally(status) + "; its plan is not done" * held
    )
    facts = {"of": run, "forge": hosted.link.name, "commit": tip, "pull": pull.number}
    with log.locked():
        record = {"type": "forge.published", **facts, **recorded_actor(log, "run", [run])}
        log.append(set_aside(log.home, record, "of"))
    log.checkpoint()
    return {"run": run, "repo": hosted.repo, "base": base, "commit": tip, "pull": pull.number, "url": pull.html_url}


def report_back(log: Log, status: RunStatus) -> None:
    """For a run that a forge started. Where there is no pull request to open, its issue is told why."""
    if status.has_commits and status.state(live=False) in ("done", "failed"):
        publish(log, status.started["run"])
    elif issue := status.started["forge"]["issue"]:
        _hosted(log, status.started).comment(issue, summary(status))
