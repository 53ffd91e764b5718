"""What a run sees of the repositories that it needs: the trees that landed there, read-only."""

from contextlib import closing
from functools import partial
from pathlib import Path

from sordino.agents.brief import BESIDE
from sordino.errors import SordinoError
from sordino.evidence.group import GroupStatus
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces

from . import recorded
from .kept_refs import refs_of_run
from .project import Project
from .stage import Stage


def require_turn(log: Log, run: str) -> None:
    group = GroupStatus.of(log.view(), run)
    if group and (awaited := group.awaited(group.repo_of(run))):
        raise SordinoError(f"run {run} needs {', '.join(awaited)}, which is not done. See: sordino status {run}")


def require_readable(project: Project, other: Path) -> None:
    profile = project.profile
    if profile.settings.mounts is not None and not profile.pins(other):
        remedy = "Remove the `needs` between them, or ask its owner."
        raise SordinoError(f"the site's profile lists no mount that lets {project.folder} read {other}. {remedy}")


def lay_out(stage: Stage, log: Log, run: str) -> None:
    if not (group := GroupStatus.of(log.view(), run)):
        return
    for repo in group.before(group.repo_of(run)):
        other, folder = group.members[repo], stage.scratch / "beside" / repo
        checkout = Checkout(recorded.folder_of(other.started))
        require_readable(stage.project, checkout.root)
        with closing(Store(checkout, folder / "git", [])) as store:
            if not store.has(other.tip["tree"]):
                remedy = f"Restore its branch sordino/{other.started['run']}."
                raise SordinoError(f"{checkout.root} no longer holds what landed there. {remedy}")
            workspaces = Workspaces(store, folder, partial(refs_of_run, log.home, checkout, other.started))
            with workspaces.lease(other.tip["tree"], other.tip["commit"]) as workspace:
                stage.beside_objects += workspace.bind_objects_in_place()
                stage.beside.append((str(workspace.path), f"{BESIDE}/{repo}"))
