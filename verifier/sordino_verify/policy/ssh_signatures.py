"""Signatures as `ssh-keygen -Y sign` makes them (OpenSSH's PROTOCOL.sshsig), with Ed25519 keys only."""

import hashlib
import re

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

from ..core.notes import b64, unb64

_ARMOR = re.compile(rb"-----BEGIN SSH SIGNATURE-----\n([A-Za-z0-9+/=\n]+)\n-----END SSH SIGNATURE-----\n?")
MAGIC = b"SSHSIG"
VERSION = b"\0\0\0\1"
KEY_TYPE = b"ssh-ed25519"


def pack(*strings: bytes) -> bytes:
    """Return the strings in SSH's wire format, each after its length."""
    return b"".join(len(string).to_bytes(4, "big") + string for string in strings)


def _unpack(data: bytes, count: int) -> list[bytes]:
    strings, rest = [], data
    for _ in range(count):
        end = 4 + int.from_bytes(rest[:4], "big")
        strings.append(rest[4:end])
        rest = rest[end:]
    if pack(*strings) != data:
        raise ValueError("it is cut short, or has extra bytes")
    return strings


def _ed25519(blob: bytes, size: int) -> bytes:
    if blob != pack(KEY_TYPE, blob[-size:]) or len(blob) < size:
        raise ValueError("its key is not of the type ssh-ed25519")
    return blob[-size:]


def parse_public_key(line: str) -> bytes:
    """Return the 32 bytes of `ssh-ed25519 BASE64 [comment]`. Raises ValueError."""
    if not (found := re.match(r"\s*ssh-ed25519\s+(\S+)", line)):
        raise ValueError("a key has the form: ssh-ed25519 BASE64")
    return _ed25519(unb64(found[1]), 32)


def fingerprint(key: bytes) -> str:
    """Return a key's fingerprint, as `ssh-keygen -l` prints it."""
    return "SHA256:" + b64(hashlib.sha256(pack(KEY_TYPE, key)).digest()).rstrip("=")


def verify(armored: bytes, message: bytes, namespace: str) -> bytes:
    """Return the key that signed. Anyone can sign, so the caller must compare it with those it trusts. Raises
    ValueError.
    """
    found = _ARMOR.fullmatch(armored)
    blob = unb64(found[1].decode().replace("\n", "")) if found else b""
    if not blob.startswith(MAGIC + VERSION):
        raise ValueError("it is not a signature from `ssh-keygen -Y sign`")
    public, purpose, reserved, algorithm, signature = _unpack(blob[len(MAGIC + VERSION) :], 5)
    if purpose != namespace.encode():
        raise ValueError(f"it was made for another purpose than {namespace}")
    if reserved or algorithm not in (b"sha256", b"sha512"):
        raise ValueError("it uses an unknown hash or extension")
    key = _ed25519(public, 32)
    signed = pack(purpose, b"", algorithm, hashlib.new(algorithm.decode(), message).digest())
    try:
        crypto_sign_open(_ed25519(signature, 64) + MAGIC + signed, key)
    except BadSignatureError:
        raise ValueError("it does not match the signed text") from None
    return key
