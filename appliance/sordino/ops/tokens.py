"""Bearer tokens for the server. A record issues each one, and its details file holds the hash, owner and expiry."""

import secrets
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Literal, TypedDict

from sordino._verify.records import TokenIssued, TokenIssuedBody, TokenRevoked, TokenScope
from sordino.errors import SordinoError
from sordino.home import user_name
from sordino.log.credentials.records import refuse_credentials
from sordino.log.details import store_details, with_details
from sordino.log.ledger_reader import require
from sordino.log.writer import Log, now

TokenState = Literal["valid", "expired", "revoked"]
_ID_LENGTH = 12  # A token's id is the start of its hash.


class _TokenFacts(TypedDict):
    token: str  # Its id.
    account: str
    scope: TokenScope
    expires: str
    user: str  # Who issued it.
    time: str


class Token(_TokenFacts):
    revoked: bool


class ListedToken(_TokenFacts):
    state: TokenState


def digest_of(secret: str) -> str:
    """Return a token's hash. It needs no salt or stretching, because a token has 256 random bits."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def new_secret() -> str:
    return "sordino_" + secrets.token_urlsafe(32)


def in_seconds(seconds: int) -> str:
    """Return the time that many seconds from now, in the log's format."""
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def state_of(token: Token) -> TokenState:
    if token["revoked"]:
        return "revoked"
    return "expired" if token["expires"] <= now() else "valid"


def _facts(source: TokenIssued | Token) -> _TokenFacts:
    return {
        "token": source["token"],
        "account": source["account"],
        "scope": source["scope"],
        "expires": source["expires"],
        "user": source["user"],
        "time": source["time"],
    }


class Tokens:
    """Every token that the log has issued, by its hash."""

    def __init__(self) -> None:
        self.by_digest: dict[str, Token] = {}
        self._size = 0
        self._root = b""

    def catch_up(self, log: Log) -> None:
        """Read the records since the last call. If the log has been replaced, read all of it again."""
        with log.locked():
            index = log.view()
            is_same_log = 0 < self._size <= index.size and index.root(self._size) == self._root
            # Other threads read `by_digest` without a lock, so a copy is changed and then swapped in.
            tokens = dict(self.by_digest) if is_same_log else {}
            for record in index.controls(TokenIssued, TokenRevoked, since=self._size if is_same_log else 0):
                if record["type"] == "token.issued":
                    issued = with_details(log.home, record)
                    if "sha256" in issued:  # A token whose details are lost gives no access.
                        tokens[issued["sha256"]] = {**_facts(issued), "revoked": False}
                else:
                    for digest, token in list(tokens.items()):
                        if token["token"] == record["token"]:
                            tokens[digest] = {**token, "revoked": True}
            self.by_digest = tokens
            self._size = index.size
            self._root = index.root(index.size)


def listed(log: Log) -> list[ListedToken]:
    tokens = Tokens()
    tokens.catch_up(log)
    return [{**_facts(token), "state": state_of(token)} for token in tokens.by_digest.values()]


def issue(log: Log, account: str, scope: TokenScope, seconds: int) -> tuple[str, TokenIssuedBody]:
    """Issue a token. Return its secret, which is stored nowhere, and its record with all details."""
    require(log, "administer")
    refuse_credentials(account, "the account")
    secret = new_secret()
    digest = digest_of(secret)
    record: TokenIssuedBody = {
        "type": "token.issued",
        "token": digest[:_ID_LENGTH],
        "sha256": digest,
        "account": account,
        "scope": scope,
        "expires": in_seconds(seconds),
        "user": user_name(),
    }
    log.append(store_details(log.home, record, "token"))
    log.checkpoint()
    return secret, record


def revoke(log: Log, wanted: str) -> str:
    """Revoke a token and return its id. `wanted` is the id or the secret, which may be all that a leak reveals."""
    require(log, "administer")
    for token in listed(log):
        if token["token"] in (wanted.lower(), digest_of(wanted)[:_ID_LENGTH]):
            if token["state"] != "revoked":
                log.append({"type": "token.revoked", "token": token["token"], "user": user_name()})
                log.checkpoint()
            return token["token"]
    raise SordinoError("this appliance has issued no such token. See: sordino tokens list")
