"""A forge's API, over the appliance's one HTTP client."""

import json
import os
import time
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode

from pydantic import BaseModel, TypeAdapter, ValidationError

from sordino._verify.records import Record
from sordino._verify.text import printable
from sordino.config.forges import CHECK
from sordino.config.profile import Profile
from sordino.config.remotes import path_from
from sordino.engine import remotes
from sordino.errors import SordinoError, needing_extra
from sordino.gateway.client import fetch
from sordino.gateway.destination import Destination

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
_RIGHTS = dict.fromkeys(("contents", "pull_requests", "statuses", "issues"), "write")
_PAGE, _PAGES = 50, 40


class Numbered(BaseModel):
    id: int


class Named(BaseModel):
    name: str


class Pull(BaseModel):
    number: int
    html_url: str


class Labelling(Numbered):
    """An entry of an issue's timeline in Gitea."""

    type: str
    body: str
    user: Numbered | None
    label: Named | None


class Token(BaseModel):
    token: str


def destinations(profile: Profile, name: str) -> tuple[Destination, Destination]:
    """Of git, and of the API."""
    forge, place = profile.settings.forges[name], ("forges", name)
    git, api = (
        remotes.own(profile, place, forge.model_copy(update={"url": url})) for url in (forge.url, forge.api_url)
    )
    if not git.tls and (git.proxy or not all(ip_address(address).is_loopback for address in git.addresses)):
        raise profile.document.error((*place, "url"), "a forge on another machine needs https.")
    return git, api


class Link:
    """One of the profile's forges, admitted."""

    def __init__(self, profile: Profile, name: str) -> None:
        self.profile, self.name, self.settings = profile, name, profile.settings.forges[name].anchored(profile.folder)
        self.git, self.api = destinations(profile, name)
        self.credential = self.secret("app_key_env" if self.settings.app_id else "token_env")
        if self.settings.app_id:
            self.assertion()  # So that a bad key is found now.

    def secret(self, key: str) -> str:
        value = os.environ.get(variable := getattr(self.settings, key), "").strip()
        if not (value and value.isascii() and (value.isprintable() or key == "app_key_env")):
            raise self.profile.document.error(
                ("forges", self.name, key), f"${variable} is not set to ASCII. Export it."
            )
        return value

    def folder(self, repo: str) -> Path:
        return path_from(self.profile.folder, self.settings.repos[repo]).resolve()

    def assertion(self) -> str:
        """The App's word that it is the App. GitHub takes one of up to ten minutes, and advises backdating it."""
        with needing_extra("serve", "a GitHub App"):
            from joserfc import jwt
            from joserfc.errors import JoseError
            from joserfc.jwk import RSAKey
        claims = {"iss": self.settings.app_id, "iat": int(time.time()) - 60, "exp": int(time.time()) + 300}
        try:
            return jwt.encode({"alg": "RS256"}, claims, RSAKey.import_key(self.credential))
        except (JoseError, ValueError, TypeError):
            message = f"${self.settings.app_key_env} holds no RSA private key. Export the App's PEM file in it."
            raise self.profile.document.error(("forges", self.name, "app_key_env"), message) from None


class Hosted:
    """A repository on a forge. An App's token lasts an hour, so one of these serves one job."""

    def __init__(self, link: Link, repo: str) -> None:
        self.link, self.repo, self._path = link, repo, f"/repos/{repo}"

    def _ask(
        self, path: str, shape: "TypeForm[T]", body: Record | None = None, bearer: str = "", absent: Any = ...
    ) -> T:
        to, github = self.link.api, self.link.settings.kind == "github"
        headers = {"Authorization": f"Bearer {bearer or self.token}", "User-Agent": "sordino"}
        headers |= {"Accept": f"application/{'vnd.github+' * github}json", "Content-Type": "application/json"}
        status, data = fetch(to, "POST" if body else "GET", path, headers, json.dumps(body).encode() if body else None)
        if status == 404 and absent is not ...:
            return TypeAdapter(shape).validate_python(absent)
        said = f"{to.url}{path} answers with status {status}"
        if status not in (200, 201):
            remedy = "Check the credential, its rights, and the repository's name in the profile."
            raise SordinoError(f"{said}: {printable(data[:300].decode(errors='replace').strip())}. {remedy}")
        try:
            return TypeAdapter(shape).validate_json(data)
        except ValidationError:
            raise SordinoError(f"{said}, and not as {self.link.settings.kind} would. Check `url` and `kind`.") from None

    @cached_property
    def token(self) -> str:
        if not self.link.settings.app_id:
            return self.link.credential
        app, narrow = self.link.assertion(), {"repositories": [self.repo.split("/")[1]], "permissions": _RIGHTS}
        installation = self._ask(f"{self._path}/installation", Numbered, bearer=app).id
        return self._ask(f"/app/installations/{installation}/access_tokens", Token, narrow, app).token

    def _pull_of(self, head: str, base: str) -> Pull | None:
        if self.link.settings.kind == "gitea":
            return self._ask(f"{self._path}/pulls/{quote(base, safe='')}/{head}", Pull | None, absent=None)
        query = urlencode({"head": f"{self.repo.split('/')[0]}:{head}", "base": base, "state": "all"})
        return next(iter(self._ask(f"{self._path}/pulls?{query}", list[Pull])), None)

    def open_pull(self, head: str, base: str, title: str, body: str) -> Pull:
        """Or finds the one that was opened before."""
        wanted = {"head": head, "base": base, "title": title, "body": body}
        return self._pull_of(head, base) or self._ask(f"{self._path}/pulls", Pull, wanted)

    def set_status(self, commit: str, passed: bool, description: str) -> None:
        status = {"state": "success" if passed else "failure", "context": CHECK, "description": description}
        self._ask(f"{self._path}/statuses/{commit}", Numbered, status)

    def comment(self, issue: int, body: str) -> None:
        self._ask(f"{self._path}/issues/{issue}/comments", Numbered, {"body": body})

    def last_labelling(self, issue: int) -> Labelling | None:
        """Gitea's event does not say which label changed, so its timeline has to."""
        last = None
        for page in range(1, _PAGES + 1):
            entries = self._ask(
                f"{self._path}/issues/{issue}/timeline?limit={_PAGE}&page={page}", list[Labelling] | None
            )
            if not entries:
                return last
            for entry in entries:
                if entry.type == "label" and entry.label and entry.label.name == self.link.settings.label:
                    last = entry
        raise SordinoError(f"issue {issue} has more than {_PAGES} pages of history. Open a new one.")
