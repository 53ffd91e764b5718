"""Agent cards: A2A's form, signed by the log's key with a detached JWS over RFC 8785 JSON."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256

from ..core.notes import VerifierKey
from ..errors import Failure, broken
from ..records import Record
from ..shapes import TEXT, fields, list_of, matching, some_of

EXTENSION = "urn:sordino:card:1"
_CLAIMS = some_of(
    **dict.fromkeys(("adapter", "program", "installation", "settings", "model", "endpoint", "rights"), TEXT)
)
_SHAPE = fields(
    name=TEXT,
    capabilities=fields(extensions=list_of(fields(uri=matching(EXTENSION), params=_CLAIMS))),
    signatures=list_of(fields(protected=TEXT, signature=matching("[A-Za-z0-9_-]{86}"))),
)


def base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def payload(card: Record) -> bytes:
    """RFC 8785 comes to this where keys are ASCII and there is no number, as in these cards."""
    unsigned = {key: value for key, value in card.items() if key != "signatures"}
    return json.dumps(unsigned, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


def card_digest(card: Record) -> str:
    return sha256(payload(card)).hexdigest()


def header(key: VerifierKey) -> str:
    return base64url(b'{"alg":"EdDSA","kid":"%s","typ":"JOSE"}' % key.id.hex().encode())


def signing_input(key: VerifierKey, body: bytes) -> bytes:
    return f"{header(key)}.{base64url(body)}".encode()


@lru_cache(64)  # Run after run has the same cards.
def _check_signature(key: VerifierKey, body: bytes, signature: str) -> None:
    try:
        key.check(signing_input(key, body), urlsafe_b64decode(signature + "=="), "rules", "the card")
    except Failure:
        raise broken("cards", "a card's signature is wrong") from None


def check_cards(setup: Record, keys: Sequence[VerifierKey]) -> dict[str, str]:
    """Each agent's card is this log's, and says what the run says. Returns their digests."""
    digests = {}
    for name, agent in setup["agents"].items():
        card, endpoint = agent["card"], setup["endpoints"].get(agent["endpoint"]) or {}
        if not _SHAPE.fits(card) or len(card["signatures"]) != 1 or len(card["capabilities"]["extensions"]) != 1:
            raise broken("cards", f"the card of agent {name} is malformed")
        signed, claims, body = card["signatures"][0], card["capabilities"]["extensions"][0]["params"], payload(card)
        if (key := next((key for key in keys if header(key) == signed["protected"]), None)) is None:
            raise broken("cards", f"the card of agent {name} is not signed by this log")
        _check_signature(key, body, signed["signature"])
        said = (card["name"], claims.get("adapter"), claims.get("model"), claims.get("endpoint"))
        if said != (name, agent["adapter"], endpoint.get("model"), endpoint.get("url")):
            raise broken("cards", f"the card of agent {name} names another agent, model or endpoint")
        digests[name] = sha256(body).hexdigest()
    return digests
