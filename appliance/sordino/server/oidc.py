"""Logging in through an OpenID provider: the code flow with PKCE, over the appliance's one HTTP client."""

import json
import os
import secrets
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from dataclasses import replace
from hashlib import sha256
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode, urlsplit

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from sordino._verify.records import Record
from sordino.config.profile import Profile
from sordino.config.remotes import Login
from sordino.engine import remotes
from sordino.errors import Forbidden, SordinoError
from sordino.gateway.client import fetch

LOGIN_SECONDS, MAX_PENDING = 600, 10_000
# No HMAC, whose key the client knows too, and never "none".
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"]


class _Pending(NamedTuple):
    nonce: str
    verifier: str
    began: float


class Provider:
    def __init__(self, profile: Profile, login: Login, callback: str) -> None:
        self._login, self._callback = login, callback
        to, parts = remotes.own(profile, ("login",), login), urlsplit(login.url)
        if not to.tls and (to.proxy or not all(ip_address(address).is_loopback for address in to.addresses)):
            raise profile.document.error(("login", "url"), "a provider on another machine needs https.")
        self._to = replace(to, url=f"{parts.scheme}://{parts.netloc}")
        self._secret = os.environ.get(login.client_secret_env, "").strip() if login.client_secret_env else None
        if self._secret == "":
            message = f"${login.client_secret_env} is not set. Export the client's secret in it."
            raise profile.document.error(("login", "client_secret_env"), message)
        self._pending: dict[str, _Pending] = {}
        self._lock = threading.Lock()
        self._described: Record = {}

    def _ask(self, url: object, form: Record | None = None) -> Record:
        if not (isinstance(url, str) and url.startswith(self._to.url + "/")):
            raise SordinoError(f"the provider names {url}, and the profile admits only {self._to.url}.")
        headers = {"Accept": "application/json"}
        headers |= {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
        if form and self._secret:
            pair = f"{quote_plus(self._login.client_id)}:{quote_plus(self._secret)}"
            headers["Authorization"] = "Basic " + b64encode(pair.encode()).decode()
        method, body = ("POST", urlencode(form).encode()) if form else ("GET", None)
        status, data = fetch(self._to, method, url.removeprefix(self._to.url), headers, body)
        try:
            answer = dict(json.loads(data))
        except (ValueError, TypeError, RecursionError):
            raise SordinoError(f"{url} answers with status {status}, and no JSON object. Check the profile.") from None
        if status != 200:
            raise SordinoError(f"{url} answers with status {status}: {str(answer.get('error'))[:200]}.")
        return answer

    def _description(self) -> Record:
        if not self._described:
            found = self._ask(self._login.url + "/.well-known/openid-configuration")
            if str(found.get("issuer")).rstrip("/") != self._login.url:
                raise SordinoError(f"the provider calls itself {found.get('issuer')}. Put that in the profile.")
            if not str(found.get("authorization_endpoint")).startswith(("https://", self._to.url + "/")):
                raise SordinoError("the provider names no https page to log in at. Check its settings.")
            self._described = found
        return self._described

    def begin(self) -> tuple[str, str]:
        """Returns where to send the browser, and the state, which that browser must bring back in a cookie."""
        page, state = self._description()["authorization_endpoint"], secrets.token_urlsafe(32)
        pending = _Pending(secrets.token_urlsafe(32), secrets.token_urlsafe(48), time.monotonic())
        with self._lock:
            self._pending[state] = pending
            if len(self._pending) > MAX_PENDING:
                del self._pending[next(iter(self._pending))]
        query = {
            "response_type": "code",
            "client_id": self._login.client_id,
            "redirect_uri": self._callback,
            "scope": " ".join(dict.fromkeys(["openid", *self._login.scopes])),
            "state": state,
            "nonce": pending.nonce,
            "code_challenge": urlsafe_b64encode(sha256(pending.verifier.encode()).digest()).rstrip(b"="),
            "code_challenge_method": "S256",
        }
        return page + ("&" if "?" in page else "?") + urlencode(query), state

    def finish(self, state: str, code: str) -> tuple[str, str]:
        """Returns the account, and the subject that the provider knows it by."""
        with self._lock:
            pending = self._pending.pop(state, None)
        if pending is None or time.monotonic() - pending.began > LOGIN_SECONDS:
            raise Forbidden("this login has expired, or was used already. Begin again.")
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self._callback}
        form |= {"code_verifier": pending.verifier} | ({} if self._secret else {"client_id": self._login.client_id})
        signed = self._ask(self._description().get("token_endpoint"), form).get("id_token")
        claims, wanted = self._claims(str(signed), pending.nonce), self._login.claim
        account = claims.get(wanted)
        if not (isinstance(account, str) and account.isprintable() and str(claims["sub"]).isprintable()):
            raise Forbidden(f"the provider gives no `{wanted}` for you. Check `claim` and `scopes` in the profile.")
        if wanted == "email" and claims.get("email_verified") is not True:
            raise Forbidden("the provider has not verified your e-mail address. Have it verified.")
        return account, str(claims["sub"])

    def _claims(self, signed: str, nonce: str) -> Record:
        described, client = self._description(), self._login.client_id
        keys: Any = self._ask(described.get("jwks_uri"))  # At each login, so that a retired key is not trusted.
        exact = {"iss": described["issuer"], "aud": client, "nonce": nonce}
        rules: Any = {name: {"essential": True, "value": value} for name, value in exact.items()}
        rules |= {name: {"essential": True} for name in ("sub", "exp", "iat")} | {"azp": {"value": client}}
        try:
            claims = jwt.decode(signed, KeySet.import_key_set(keys), _ALGORITHMS).claims
            jwt.JWTClaimsRegistry(leeway=60, **rules).validate(claims)
        except (JoseError, ValueError, KeyError, TypeError) as error:
            raise Forbidden(f"the provider's ID token is not valid: {error}.") from None
        return claims
