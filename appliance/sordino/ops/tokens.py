"""Bearer tokens for the server. A record issues each one, and its details hold the hash, the owner and the end."""

import json
import secrets
from datetime import UTC, datetime, timedelta
from hashlib import sha256

from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.home import user_name
from sordino.log.credentials.records import refuse_credentials
from sordino.log.details import set_aside, with_details
from sordino.log.index import CONTROL
from sordino.log.ledger_reader import require
from sordino.log.writer import Log, now


def digest_of(secret: str) -> str:
    """No salt and no stretching: a token has 256 random bits, so its hash gives nothing away."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def new_secret() -> str:
    return "sordino_" + secrets.token_urlsafe(32)


def in_seconds(seconds: int) -> str:
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def state_of(token: Record) -> str:
    return "revoked" if token.get("revoked") else "expired" if token["expires"] <= now() else "valid"


class Tokens:
    """A fold over the control records."""

    def __init__(self) -> None:
        self.by_digest: dict[str, Record] = {}
        self._size, self._root = 0, b""

    def catch_up(self, log: Log) -> None:
        with log.locked():
            index = log.view()
            goes_on = 0 < self._size <= index.size and index.root(self._size) == self._root
            found, start = (dict(self.by_digest), self._size) if goes_on else ({}, 0)
            for seq, line in index.lines_of({CONTROL}, start):
                if seq >= start and b'"type":"token.' in line[:100]:
                    record = with_details(log.home, json.loads(line))
                    if record["type"] == "token.issued":
                        if "sha256" in record:  # A token whose details are lost opens nothing.
                            found[record["sha256"]] = record
                    else:
                        found |= {
                            key: t | {"revoked": True} for key, t in found.items() if t["token"] == record["token"]
                        }
            self.by_digest, self._size, self._root = found, index.size, index.root(index.size)


def listed(log: Log) -> list[Record]:
    (tokens := Tokens()).catch_up(log)
    shown = ("token", "account", "scope", "expires", "user", "time")
    return [{name: each[name] for name in shown} | {"state": state_of(each)} for each in tokens.by_digest.values()]


def issue(log: Log, account: str, scope: str, seconds: int) -> tuple[str, Record]:
    require(log, "administer")
    refuse_credentials(account, "the account")
    digest = digest_of(secret := new_secret())
    record = {"type": "token.issued", "token": digest[:12], "sha256": digest, "account": account, "scope": scope}
    record |= {"expires": in_seconds(seconds), "user": user_name()}
    log.append(set_aside(log.home, record, "token"))
    log.checkpoint()
    return secret, record


def revoke(log: Log, wanted: str) -> str:
    """`wanted` is an id, or the token itself, which may be all that is known of one that has leaked."""
    require(log, "administer")
    for token in listed(log):
        if token["token"] in (wanted.lower(), digest_of(wanted)[:12]):
            if token["state"] != "revoked":
                log.append({"type": "token.revoked", "token": token["token"], "user": user_name()})
                log.checkpoint()
            return str(token["token"])
    raise SordinoError("this appliance has issued no such token. See: sordino tokens list")
