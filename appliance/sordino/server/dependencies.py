"""What routes depend on: the log, and a caller whose token and roles allow what they ask."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import fastapi
from fastapi import Depends, Request
from pydantic import Field

from sordino._verify.policy.decisions import person_of
from sordino._verify.records import Right
from sordino._verify.shapes import NAME_PATTERN
from sordino.engine.project.recorded import folder_of
from sordino.errors import Forbidden, NotFound, SordinoError
from sordino.evidence.views.origins import Origin
from sordino.evidence.views.visibility import hidden_policies, require_origins
from sordino.home import acting_for
from sordino.log.ledger_reader import require, site_policy
from sordino.log.writer import Log

from .access import Access, Caller
from .oidc import Provider
from .repository_access import require_repository
from .webhooks import Hooks

Name = Annotated[str, fastapi.Path(pattern=f"^{NAME_PATTERN.removesuffix('+')}$")]
Day = Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$", description="In UTC.", examples=["2026-03-31"])]


@dataclass(frozen=True)
class Site:
    """What all requests to one server share."""

    home: Path
    repos: dict[str, Path]  # Those in which runs may be started, and whose files may be asked about.
    access: Access
    provider: Provider | None
    hooks: Hooks

    def repo(self, name: str | None) -> Path:
        """Return the repository with this name, by default the first."""
        if not self.repos:
            raise SordinoError("this server has no repository. Start it in one, or with --repo.")
        if name is not None and name not in self.repos:
            raise NotFound(f"this server has no repository of that name. Use one of: {', '.join(self.repos)}.")
        return self.repos[name or next(iter(self.repos))]


def require_listed(account: str) -> None:
    """Raise unless the site's policy lists this account.

    A right that no role names is everyone's, and a provider may know the whole company.
    """
    site = site_policy()
    if site is None or person_of(site.rules, account) is None:
        raise Forbidden(f"the site's policy lists nobody with the account {account}. Ask its owner to add you.")


@dataclass(frozen=True)
class RequestContext:
    """One request: who is calling, and the open log."""

    site: Site
    caller: Caller
    log: Log

    def require(self, right: Right, run: str | None = None) -> None:
        """Raise unless the policy gives the caller this right. The commands ask the same function."""
        require(self.log, right, [run] if run else None, self.caller.account)

    @property
    def hidden(self) -> list[str]:
        """The policies whose runs the caller may not see."""
        return hidden_policies(self.log, self.caller.account)

    def viewed_repo(self, name: str | None) -> Path:
        """Return one of the server's repositories, if the caller may see it."""
        folder = self.site.repo(name)
        require_repository(self.log, self.caller.account, folder)
        return folder

    def require_origins(self, origins: Iterable[Origin | None]) -> None:
        require_origins(self.log, self.caller.account, origins)

    def own_folder(self, run: str) -> Path:
        """Return a run's repository, which must be one of this server's."""
        with self.log.locked():
            folder = folder_of(self.log.view().started(run))
        if folder not in self.site.repos.values():
            raise Forbidden("that run's repository is not one of this server's. Use the command line.")
        return folder

    def acting(self) -> AbstractContextManager[None]:
        """Return a context in which new records name the caller."""
        return acting_for(self.caller.account, self.caller.via)


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


@contextmanager
def open_context(site: Site, caller: Caller, scope: str, right: Right, run: str | None) -> Iterator[RequestContext]:
    """Open the log for a caller whose token has this scope, and who has this right."""
    if not caller.has_scope(scope):
        raise Forbidden(f"this needs a token that may {scope}, and this one has the scope `{caller.scope}`.")
    if caller.token is None:
        require_listed(caller.account)
    with Log(site.home) as log:
        ctx = RequestContext(site, caller, log)
        known = run is None or log.view().last_step(run) is not None
        ctx.require(right, run if known else None)
        if not known:
            raise NotFound("the log has no such run. See the list of runs.")
        yield ctx


def _context_for(scope: str, right: Right) -> Any:
    def dependency(request: Request) -> Iterator[RequestContext]:
        with open_context(
            site_of(request), request.state.caller, scope, right, request.path_params.get("run")
        ) as opened:
            yield opened

    return Depends(dependency, scope="function")


Scraper = Annotated[RequestContext, _context_for("metrics", "view")]
Viewer = Annotated[RequestContext, _context_for("read", "view")]
DecisionSender = Annotated[
    RequestContext, _context_for("write", "view")
]  # It is the signature that needs a right, and not who sends it.
Operator = Annotated[RequestContext, _context_for("write", "run")]
Exporter = Annotated[RequestContext, _context_for("write", "export")]
