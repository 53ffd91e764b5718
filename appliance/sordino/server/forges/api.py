"""The calls that Sordino makes to a forge's API."""

import json
import os
import time
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode

from pydantic import BaseModel, TypeAdapter, ValidationError

from sordino._verify.core.lines import JsonObject
from sordino._verify.text import printable
from sordino.config.forges import CHECK
from sordino.config.profile import Profile
from sordino.config.remotes import path_from
from sordino.engine.project import remotes
from sordino.errors import SordinoError, needing_extra
from sordino.gateway.client import fetch
from sordino.gateway.destination import Destination

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
_RIGHTS = dict.fromkeys(("contents", "pull_requests", "statuses", "issues"), "write")
_PAGE_SIZE, _MAX_PAGES = 50, 40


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
    """Return the addresses of a forge's git server and of its API, if the profile allows them."""
    forge, place = profile.settings.forges[name], ("forges", name)
    git, api = (
        remotes.own_server(profile, place, forge.model_copy(update={"url": url})) for url in (forge.url, forge.api_url)
    )
    if not git.tls and (git.proxy or not all(ip_address(address).is_loopback for address in git.addresses)):
        raise profile.document.error((*place, "url"), "a forge on another machine needs https.")
    return git, api


class ForgeConnection:
    """One of the profile's forges, with its checked addresses and its credential."""

    def __init__(self, profile: Profile, name: str) -> None:
        self.profile = profile
        self.name = name
        self.settings = profile.settings.forges[name].with_absolute_paths(profile.folder)
        self.git, self.api = destinations(profile, name)
        self.credential = self.secret("app_key_env" if self.settings.app_id else "token_env")
        if self.settings.app_id:
            self.assertion()  # So that a bad key is found now.

    def secret(self, key: str) -> str:
        """Return the value of the environment variable that this setting names."""
        variable = getattr(self.settings, key)
        value = os.environ.get(variable, "").strip()
        if not (value and value.isascii() and (value.isprintable() or key == "app_key_env")):
            raise self.profile.document.error(
                ("forges", self.name, key), f"${variable} is not set to ASCII. Export it."
            )
        return value

    def folder(self, repo: str) -> Path:
        """Return the local clone of one of the forge's repositories."""
        return path_from(self.profile.folder, self.settings.repos[repo]).resolve()

    def assertion(self) -> str:
        """Return the JWT that authenticates a GitHub App. GitHub allows ten minutes, and advises backdating it."""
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


class HostedRepository:
    """A repository on a forge. Make a new one for each job, since an App's token lasts only an hour."""

    def __init__(self, link: ForgeConnection, repo: str) -> None:
        self.link = link
        self.repo = repo
        self._path = f"/repos/{repo}"

    def _request(
        self, path: str, shape: "TypeForm[T]", body: JsonObject | None = None, bearer: str = "", absent: Any = ...
    ) -> T:
        """Send a GET, or a POST if there is a body, and parse the answer. With `absent`, a 404 returns that value."""
        api = self.link.api
        accepted = "application/vnd.github+json" if self.link.settings.kind == "github" else "application/json"
        headers = {"Authorization": f"Bearer {bearer or self.token}", "User-Agent": "sordino"}
        headers |= {"Accept": accepted, "Content-Type": "application/json"}
        status, data = fetch(api, "POST" if body else "GET", path, headers, json.dumps(body).encode() if body else None)
        if status == 404 and absent is not ...:
            return TypeAdapter(shape).validate_python(absent)
        answer = f"{api.url}{path} answers with status {status}"
        if status not in (200, 201):
            remedy = "Check the credential, its rights, and the repository's name in the profile."
            raise SordinoError(f"{answer}: {printable(data[:300].decode(errors='replace').strip())}. {remedy}")
        try:
            return TypeAdapter(shape).validate_json(data)
        except ValidationError:
            raise SordinoError(
                f"{answer}, but not in the format of {self.link.settings.kind}. Check `url` and `kind`."
            ) from None

    @cached_property
    def token(self) -> str:
        """The access token. For a GitHub App, it is limited to this repository."""
        if not self.link.settings.app_id:
            return self.link.credential
        app = self.link.assertion()
        scope = {"repositories": [self.repo.split("/")[1]], "permissions": _RIGHTS}
        installation = self._request(f"{self._path}/installation", Numbered, bearer=app).id
        return self._request(f"/app/installations/{installation}/access_tokens", Token, scope, app).token

    def _find_pull(self, head: str, base: str) -> Pull | None:
        if self.link.settings.kind == "gitea":
            return self._request(f"{self._path}/pulls/{quote(base, safe='')}/{head}", Pull | None, absent=None)
        query = urlencode({"head": f"{self.repo.split('/')[0]}:{head}", "base": base, "state": "all"})
        return next(iter(self._request(f"{self._path}/pulls?{query}", list[Pull])), None)

    def open_pull(self, head: str, base: str, title: str, body: str) -> Pull:
        """Open a pull request, or return the one that already exists for these branches."""
        wanted = {"head": head, "base": base, "title": title, "body": body}
        return self._find_pull(head, base) or self._request(f"{self._path}/pulls", Pull, wanted)

    def set_status(self, commit: str, passed: bool, description: str) -> None:
        status = {"state": "success" if passed else "failure", "context": CHECK, "description": description}
        self._request(f"{self._path}/statuses/{commit}", Numbered, status)

    def comment(self, issue: int, body: str) -> None:
        self._request(f"{self._path}/issues/{issue}/comments", Numbered, {"body": body})

    def last_labelling(self, issue: int) -> Labelling | None:
        """Return the latest change of the trigger label, from the timeline. Gitea's event does not name the label."""
        last = None
        for page in range(1, _MAX_PAGES + 1):
            entries = self._request(
                f"{self._path}/issues/{issue}/timeline?limit={_PAGE_SIZE}&page={page}", list[Labelling] | None
            )
            if not entries:
                return last
            for entry in entries:
                if entry.type == "label" and entry.label and entry.label.name == self.link.settings.label:
                    last = entry
        raise SordinoError(f"issue {issue} has more than {_MAX_PAGES} pages of history. Open a new one.")
