"""The checks of a plan that spans several repositories."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sordino._verify.records import Deliver
from sordino.config.group import RepositoryPlan
from sordino.engine.project import Project
from sordino.engine.project.sandboxes import require_readable
from sordino.engine.requests import Start, StartGroup
from sordino.errors import SordinoError


@contextmanager
def naming_errors(repo: str) -> Iterator[None]:
    """Add the repository's name to any error about it."""
    try:
        yield
    except SordinoError as error:
        raise type(error)(f"in the repository `{repo}`: {error}") from None


def as_start(request: StartGroup, share: RepositoryPlan) -> Start:
    """Return the request for one repository's run. It delivers by itself only if the group delivers `each`."""
    if not (share.folder / ".git").exists():
        raise SordinoError(f"{share.folder} is not the top of a git repository. Write its path from the plan's folder.")
    deliver: Deliver = "done" if request.deliver == "each" else "never"
    return Start(
        share.plan, share.document, share.folder, request.jobs, deliver, ticket=request.ticket, review=request.review
    )


def check_together(request: StartGroup, projects: Mapping[str, Project]) -> None:
    """Raise unless the repositories are all different, and each may read those that it needs."""
    if len({project.checkout.common for project in projects.values()}) < len(projects):
        raise SordinoError("two names under `repos` are one repository, or worktrees of one. Keep one name.")
    for repo, share in request.shares.items():
        for need in share.needs:
            require_readable(projects[repo], projects[need["repo"]].folder)
