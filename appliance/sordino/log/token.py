"""Signing keys that live in a PKCS#11 token, and never leave it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from sordino.errors import SordinoError, needing_extra

from .passphrases import ask_secret

_ED25519 = bytes.fromhex("06032b6570")  # The curve's object identifier, 1.3.101.112, in DER.
_one_at_a_time = threading.Lock()  # A session may not be used by two threads at once.


@contextmanager
def _library(token: str) -> Iterator[Any]:
    with needing_extra("pkcs11", "a key in a token"):
        import pkcs11
    try:
        with _one_at_a_time:
            yield pkcs11
    except pkcs11.PKCS11Error as error:
        remedy = "Check the module's path, the token's label and the PIN, and that the token offers Ed25519."
        raise SordinoError(f"the token {token} cannot be used: {type(error).__name__} {error}. {remedy}") from None


@cache
def _session(module: str, token: str) -> Any:
    with _library(token) as pkcs11:
        found = pkcs11.lib(module).get_token(token_label=token)
        return found.open(rw=True, user_pin=ask_secret(f"the PIN of token {token}", "SORDINO_PIN_FILE"))


def generate(module: str, token: str) -> tuple[bytes, bytes]:
    """Create a key in the token, and return its id there and its public half."""
    session = _session(module, token)
    name = os.urandom(16)
    with _library(token) as pkcs11:
        curve = {pkcs11.Attribute.EC_PARAMS: _ED25519}
        public, _ = session.create_domain_parameters(pkcs11.KeyType.EC_EDWARDS, curve, local=True).generate_keypair(
            mechanism=pkcs11.Mechanism.EC_EDWARDS_KEY_PAIR_GEN,
            id=name,
            label=f"sordino-{name.hex()[:8]}",
            store=True,
            private_template={pkcs11.Attribute.SENSITIVE: True, pkcs11.Attribute.EXTRACTABLE: False},
        )
        return name, bytes(public[pkcs11.Attribute.EC_POINT])[-32:]  # Some tokens wrap the point in DER.


def signing_function(module: str, token: str, name: bytes) -> Callable[[bytes], bytes]:
    session = _session(module, token)
    with _library(token) as pkcs11:
        key = session.get_key(pkcs11.ObjectClass.PRIVATE_KEY, id=name)

    def sign(message: bytes) -> bytes:
        with _library(token) as pkcs11:
            return bytes(key.sign(message, mechanism=pkcs11.Mechanism.EDDSA))

    return sign
