"""Pushes a run's branch with its receipts, opens a pull request, and sets its status. Each step is safe to repeat."""

from typing import TypedDict

from sordino._verify.model import RunStatus
from sordino._verify.records import ForgePublishedBody, RunStarted
from sordino.config.profile import read_profile
from sordino.config.project import Config
from sordino.config.remotes import path_from
from sordino.config.yamlfile import Document
from sordino.engine.jobs.delivery import user_branch
from sordino.engine.project import recorded, remotes
from sordino.errors import SordinoError
from sordino.evidence.group import GroupStatus
from sordino.log.actors import recorded_actor
from sordino.log.details import store_details
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout

from .api import ForgeConnection, HostedRepository
from .receipts import commit_receipts
from .summary import summary, tally
from .transport import transport


class Published(TypedDict):
    """A run's pull request."""

    run: str
    repo: str
    base: str
    commit: str
    pull: int
    url: str


def _hosted_repository(log: Log, started: RunStarted) -> HostedRepository:
    """Return the repository on a forge that this run's repository is a clone of."""
    profile = read_profile(log.home, Config(), Document(""))
    folder = recorded.folder_of(started)
    remotes.check_firewall(profile)
    origin = started.get("forge")
    for name, forge in profile.settings.forges.items():
        for repo, clone in forge.repos.items():
            if origin and (origin["name"], origin["repo"]) != (name, repo):
                continue
            if path_from(profile.folder, clone).resolve() == folder:
                return HostedRepository(ForgeConnection(profile, name), repo)
    raise SordinoError(f"no forge in the site's profile lists {folder}. Add it under `forges`, in `repos`.")


def publish(log: Log, run: str, base: str | None = None) -> Published:
    """Publish a finished run as a pull request into `base`, by default the branch that the run began on."""
    require(log, "run", [run])
    log.signer.file.unlock()
    status = RunStatus.of(log.view().records_of(run))
    group = GroupStatus.of(log.view(), run)
    started, tip = status.started, status.tip["commit"]
    hosted = _hosted_repository(log, started)
    origin = started.get("forge")
    base = base or (origin["branch"] if origin else None) or user_branch(started)
    if not base:
        raise SordinoError(f"run {run} began on no branch. Name the one that it is for, with --base.")

    receipts_ref, receipts_commit = commit_receipts(log, status)
    checkout = Checkout(recorded.folder_of(started))
    with transport(hosted, checkout) as git:
        if not checkout.descends(git.fetch(base), started["base"]):
            raise SordinoError(f"the forge's {base} lacks commits that run {run} began from. Push those first.")
        git.push({f"refs/heads/{status.branch}": tip, receipts_ref: receipts_commit})

    title = f"Sordino's run {run}"
    if origin and origin["issue"]:
        title += f" for #{origin['issue']}"
    pull = hosted.open_pull(status.branch, base, title, summary(status))
    if group and not group.done:
        hosted.set_status(tip, False, f"{tally(status)}; its plan is not done")
    else:
        hosted.set_status(tip, status.result == "done", tally(status))

    with log.locked():
        who = recorded_actor(log, "run", [run])
        record: ForgePublishedBody = {
            "type": "forge.published",
            "of": run,
            "forge": hosted.link.name,
            "commit": tip,
            "pull": pull.number,
            "user": who["user"],
        }
        if "via" in who:
            record["via"] = who["via"]
        if "account" in who:
            record["account"] = who["account"]
        log.append(store_details(log.home, record, "of"))
    log.checkpoint()
    return {"run": run, "repo": hosted.repo, "base": base, "commit": tip, "pull": pull.number, "url": pull.html_url}


def report_back(log: Log, status: RunStatus) -> None:
    """Publish a run that a forge started. If it has nothing to publish, say why in a comment on its issue."""
    if status.has_commits and status.result:
        publish(log, status.name)
    elif issue := status.started["forge"]["issue"]:
        _hosted_repository(log, status.started).comment(issue, summary(status))
