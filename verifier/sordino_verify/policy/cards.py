"""Agent cards: A2A's form, signed by the log's key with a detached JWS over RFC 8785 JSON."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, TypedDict

from ..core.notes import VerifierKey
from ..errors import Failure, broken
from ..records import Setup, Text
from ..rules.reviews import endpoint_of
from ..shapes import has_shape, matching

EXTENSION = "urn:sordino:card:1"


class _Claims(TypedDict, total=False):
    adapter: Text
    program: Text
    installation: Text
    settings: Text
    model: Text
    endpoint: Text
    rights: Text


class _Extension(TypedDict):
    uri: Annotated[str, matching(EXTENSION)]
    params: _Claims


class _Capabilities(TypedDict):
    extensions: list[_Extension]


class _Signature(TypedDict):
    protected: Text
    signature: Annotated[str, matching("[A-Za-z0-9_-]{86}")]


class _Card(TypedDict):
    name: Text
    capabilities: _Capabilities
    signatures: list[_Signature]


def base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def payload(card: Mapping[str, object]) -> bytes:
    """Return a card's RFC 8785 form, without its signatures. That needs ASCII keys and no numbers, as in ours."""
    unsigned = {key: value for key, value in card.items() if key != "signatures"}
    return json.dumps(unsigned, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


def card_digest(card: Mapping[str, object]) -> str:
    """Return the digest by which a policy pins a card."""
    return sha256(payload(card)).hexdigest()


def header(key: VerifierKey) -> str:
    """Return the protected header of a JWS by this key."""
    return base64url(b'{"alg":"EdDSA","kid":"%s","typ":"JOSE"}' % key.id.hex().encode())


def signing_input(key: VerifierKey, body: bytes) -> bytes:
    """Return what the key signs for a card with this payload."""
    return f"{header(key)}.{base64url(body)}".encode()


@lru_cache(64)  # Run after run has the same cards.
def _check_signature(key: VerifierKey, body: bytes, signature: str) -> None:
    try:
        key.check(signing_input(key, body), urlsafe_b64decode(signature + "=="), "rules", "the card")
    except Failure:
        raise broken("cards", "a card's signature is wrong") from None


def _check_card(setup: Setup, name: str, keys: Sequence[VerifierKey]) -> str:
    card: object = setup["agents"][name]["card"]
    if not has_shape(card, _Card) or len(card["signatures"]) != 1 or len(card["capabilities"]["extensions"]) != 1:
        raise broken("cards", f"the card of agent {name} is malformed")
    [signature] = card["signatures"]
    key = next((key for key in keys if header(key) == signature["protected"]), None)
    if key is None:
        raise broken("cards", f"the card of agent {name} is not signed by this log")
    body = payload(card)
    _check_signature(key, body, signature["signature"])
    claims = card["capabilities"]["extensions"][0]["params"]
    endpoint = endpoint_of(setup, name)
    model, url = (endpoint["model"], endpoint["url"]) if endpoint else (None, None)
    said = (card["name"], claims.get("adapter"), claims.get("model"), claims.get("endpoint"))
    if said != (name, setup["agents"][name]["adapter"], model, url):
        raise broken("cards", f"the card of agent {name} names another agent, model or endpoint")
    return sha256(body).hexdigest()


def check_cards(setup: Setup, keys: Sequence[VerifierKey]) -> dict[str, str]:
    """Check that each agent's card is signed by this log and agrees with the run. Return their digests."""
    return {name: _check_card(setup, name, keys) for name in setup["agents"]}
