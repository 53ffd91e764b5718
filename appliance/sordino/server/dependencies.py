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
from sordino._verify.records import Record
from sordino._verify.shapes import NAME_PATTERN
from sordino.engine.recorded import folder_of
from sordino.errors import Forbidden, NotFound, SordinoError
from sordino.evidence.views.visibility import hidden_policies, require_origins, require_repository
from sordino.home import acting_for
from sordino.log.ledger_reader import require, site_policy
from sordino.log.writer import Log

from .access import Access, Caller
from .oidc import Provider
from .webhooks import Hooks

Name = Annotated[str, fastapi.Path(pattern=f"^{NAME_PATTERN.removesuffix('+')}$")]
Day = Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$", description="In UTC.", examples=["2026-03-31"])]


@dataclass(frozen=True)
class Site:
    home: Path
    repos: dict[str, Path]  # Those in which runs may be started, and whose files may be asked about.
    access: Access
    provider: Provider | None
    hooks: Hooks

    def repo(self, name: str | None) -> Path:
        if not self.repos:
            raise SordinoError("this server has no repository. Start it in one, or with --repo.")
        if name is not None and name not in self.repos:
            raise NotFound(f"this server has no repository of that name. Use one of: {', '.join(self.repos)}.")
        return self.repos[name or next(iter(self.repos))]


def require_listed(account: str) -> None:
    """A right that no role names is everyone's, and a provider may know the whole company."""
    site = site_policy()
    if site is None or person_of(site.rules, account) is None:
        raise Forbidden(f"the site's policy lists nobody with the account {account}. Ask its owner to add you.")


@dataclass(frozen=True)
class Visit:
    site: Site
    caller: Caller
    log: Log

    def require(self, right: str, run: str | None = None) -> None:
        """The policy's own word, from the function that the commands ask."""
        require(self.log, right, [run] if run else None, self.caller.account)

    @property
    def hidden(self) -> list[str]:
        """The policies whose runs the caller may not see."""
        return hidden_policies(self.log, self.caller.account)

    def viewed_repo(self, name: str | None) -> Path:
        """Return one of the server's repositories, if the caller may see it."""
        require_repository(self.log, self.caller.account, folder := self.site.repo(name))
        return folder

    def require_origins(self, origins: Iterable[Record | None]) -> None:
        require_origins(self.log, self.caller.account, origins)

    def own_folder(self, run: str) -> Path:
        with self.log.locked():
            folder = folder_of(next(self.log.view().records_of(run)))
        if folder not in self.site.repos.values():
            raise Forbidden("that run's repository is not one of this server's. Use the command line.")
        return folder

    def acting(self) -> AbstractContextManager[None]:
        return acting_for(self.caller.account, self.caller.via)


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


@contextmanager
def visiting(site: Site, caller: Caller, scope: str, right: str, run: str | None) -> Iterator[Visit]:
    if not caller.reaches(scope):
        raise Forbidden(f"this needs a token that may {scope}, and this one has the scope `{caller.scope}`.")
    if caller.token is None:
        require_listed(caller.account)
    with Log(site.home) as log:
        visit = Visit(site, caller, log)
        known = run is None or log.view().last_step(run) is not None
        visit.require(right, run if known else None)
        if not known:
            raise NotFound("the log has no such run. See the list of runs.")
        yield visit


def _visiting(scope: str, right: str) -> Any:
    def visit(request: Request) -> Iterator[Visit]:
        with visiting(site_of(request), request.state.caller, scope, right, request.path_params.get("run")) as opened:
            yield opened

    return Depends(visit, scope="function")


Scraper = Annotated[Visit, _visiting("metrics", "view")]
Viewer = Annotated[Visit, _visiting("read", "view")]
Courier = Annotated[Visit, _visiting("write", "view")]  # The signature that they bring is what counts.
Operator = Annotated[Visit, _visiting("write", "run")]
Exporter = Annotated[Visit, _visiting("write", "export")]
