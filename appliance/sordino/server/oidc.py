"""Logs people in through an OpenID provider. Authlib does the code flow with PKCE, over the appliance's HTTP client."""

import json
import os
import secrets
import threading
import time
from dataclasses import dataclass, replace
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from authlib.common.errors import AuthlibBaseError
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.client import OAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from sordino._verify.core.lines import JsonObject
from sordino.config.profile import Profile
from sordino.config.remotes import Login
from sordino.engine.project import remotes
from sordino.errors import Forbidden, SordinoError
from sordino.gateway.client import fetch
from sordino.gateway.destination import Destination

LOGIN_SECONDS = 600
MAX_PENDING = 10_000
_LEEWAY_SECONDS = 60
_UNUSED_CLAIMS = ("amr", "auth_time")  # Authlib refuses some forms of these that providers send.
# No HMAC, whose key the client knows too, and never "none".
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"]


class _Pending(NamedTuple):
    """A login for which the browser has been sent to the provider."""

    nonce: str
    verifier: str
    began: float


@dataclass(frozen=True)
class _Response:
    """A successful answer, as Authlib reads one."""

    body: JsonObject
    status_code: int = 200

    def json(self) -> JsonObject:
        return self.body


@dataclass(frozen=True)
class _PinnedSession:
    """The HTTP session that Authlib is given. It reaches only the provider that the site's profile admits."""

    provider: Destination

    def get(self, url: object) -> JsonObject:
        return self._request("GET", url, {"Accept": "application/json"}, None)

    def post(self, url: str, data: dict[str, str], headers: dict[str, str], auth: ClientAuth) -> _Response:
        url, signed, body = auth.prepare("POST", url, dict(headers), urlencode(data))
        answer = self._request("POST", url, dict(signed), body.encode())
        # Sordino needs only this field, so no odd value in another one can fail a login.
        return _Response({"id_token": answer.get("id_token")})

    def _request(self, method: str, url: object, headers: dict[str, str], body: bytes | None) -> JsonObject:
        if not (isinstance(url, str) and url.startswith(self.provider.url + "/")):
            raise SordinoError(f"the provider names {url}, and the profile admits only {self.provider.url}.")
        status, data = fetch(self.provider, method, url.removeprefix(self.provider.url), headers, body)
        try:
            answer = dict(json.loads(data))
        except (ValueError, TypeError, RecursionError):
            raise SordinoError(f"{url} answers with status {status}, and no JSON object. Check the profile.") from None
        if status != 200:
            raise SordinoError(f"{url} answers with status {status}: {str(answer.get('error'))[:200]}.")
        return answer


class Provider:
    """The site's OpenID provider, and the logins that are under way there."""

    def __init__(self, profile: Profile, login: Login, callback: str) -> None:
        self._login = login
        self._callback = callback
        to = remotes.own_server(profile, ("login",), login)
        if not to.tls and (to.proxy or not all(ip_address(address).is_loopback for address in to.addresses)):
            raise profile.document.error(("login", "url"), "a provider on another machine needs https.")
        parts = urlsplit(login.url)
        self._session = _PinnedSession(replace(to, url=f"{parts.scheme}://{parts.netloc}"))
        self._secret = os.environ.get(login.client_secret_env, "").strip() if login.client_secret_env else None
        if self._secret == "":
            message = f"${login.client_secret_env} is not set. Export the client's secret in it."
            raise profile.document.error(("login", "client_secret_env"), message)
        self._pending: dict[str, _Pending] = {}
        self._lock = threading.Lock()
        self._known_metadata: JsonObject = {}

    def _client(self) -> OAuth2Client[Any, Any]:
        """Return a new client. One keeps the token that it fetches, so no two logins share one."""
        return OAuth2Client(
            self._session,
            self._login.client_id,
            self._secret,
            scope=list(dict.fromkeys(["openid", *self._login.scopes])),
            redirect_uri=self._callback,
            code_challenge_method="S256",
        )

    def _metadata(self) -> JsonObject:
        """Return the provider's discovery document."""
        if not self._known_metadata:
            found = self._session.get(self._login.url + "/.well-known/openid-configuration")
            if str(found.get("issuer")).rstrip("/") != self._login.url:
                raise SordinoError(f"the provider calls itself {found.get('issuer')}. Put that in the profile.")
            if not str(found.get("authorization_endpoint")).startswith(("https://", self._session.provider.url + "/")):
                raise SordinoError("the provider names no https page to log in at. Check its settings.")
            self._known_metadata = found
        return self._known_metadata

    def begin(self) -> tuple[str, str]:
        """Return where to send the browser, and the state, which that browser must bring back in a cookie."""
        pending = _Pending(secrets.token_urlsafe(32), secrets.token_urlsafe(48), time.monotonic())
        url, state = self._client().create_authorization_url(
            self._metadata()["authorization_endpoint"],
            state=secrets.token_urlsafe(32),
            code_verifier=pending.verifier,
            nonce=pending.nonce,
        )
        with self._lock:
            self._pending[state] = pending
            if len(self._pending) > MAX_PENDING:
                del self._pending[next(iter(self._pending))]
        return url, state

    def finish(self, state: str, code: str) -> tuple[str, str]:
        """Exchange the browser's code, and return the account and the subject that the provider knows it by."""
        with self._lock:
            pending = self._pending.pop(state, None)
        if pending is None or time.monotonic() - pending.began > LOGIN_SECONDS:
            raise Forbidden("this login has expired, or was used already. Begin again.")
        endpoint = str(self._metadata().get("token_endpoint"))
        token = self._client().fetch_token(
            endpoint, grant_type="authorization_code", code=code, code_verifier=pending.verifier
        )
        claims = self._checked_claims(str(token.get("id_token")), pending.nonce)
        wanted = self._login.claim
        account = claims.get(wanted)
        if not (isinstance(account, str) and account.isprintable() and str(claims["sub"]).isprintable()):
            raise Forbidden(f"the provider gives no `{wanted}` for you. Check `claim` and `scopes` in the profile.")
        if wanted == "email" and claims.get("email_verified") is not True:
            raise Forbidden("the provider has not verified your e-mail address. Have it verified.")
        return account, str(claims["sub"])

    def _checked_claims(self, id_token: str, nonce: str) -> JsonObject:
        """Return an ID token's claims, once its signature, issuer, audience, nonce and times are checked."""
        metadata = self._metadata()
        keys: Any = self._session.get(metadata.get("jwks_uri"))  # At each login, so that a retired key is not trusted.
        try:
            token = jwt.decode(id_token, KeySet.import_key_set(keys), _ALGORITHMS)
            claims = CodeIDToken(
                {name: value for name, value in token.claims.items() if name not in _UNUSED_CLAIMS},
                token.header,
                {
                    "iss": {"essential": True, "value": metadata["issuer"]},
                    "sub": {"essential": True},
                    "azp": {"value": self._login.client_id},
                },
                {"client_id": self._login.client_id, "nonce": nonce},
            )
            claims.validate(leeway=_LEEWAY_SECONDS)
        except (JoseError, AuthlibBaseError, ValueError, KeyError, TypeError) as error:
            raise Forbidden(f"the provider's ID token is not valid: {error}.") from None
        return dict(claims)
