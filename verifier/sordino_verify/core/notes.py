"""Ed25519 keys and checkpoints, in the C2SP signed-note and tlog-checkpoint formats. See SPEC.md, section 2."""

import re
from binascii import a2b_base64, b2a_base64
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Self

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

from ..errors import CRLF, Failure

MAX_NOTE = 1 << 16
ED25519 = 1  # The type of a log's key.
COSIGNATURE = 4  # The type of a witness's key.
_KEY = re.compile(r"([^\s+]+)\+([0-9a-fA-F]{8})\+(\S+)")
_SIGNATURE = re.compile(r"— ([^\s+]+) (\S+)")
_BODY = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n(\S{44})\n(?:[^\n]+\n)*")


def b64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()


def unb64(text: str) -> bytes:
    """Decode base64 in its one canonical spelling. Raises ValueError."""
    data = a2b_base64(text, strict_mode=True)
    if b64(data) != text:  # Spare bits would let two texts stand for one signature.
        raise ValueError("base64 that is not canonical")
    return data


@dataclass(frozen=True)
class VerifierKey:
    """A named Ed25519 public key."""

    name: str
    public: bytes
    kind: int = ED25519

    @classmethod
    def parse(cls, text: str, kind: int = ED25519) -> Self:
        """Read `name+hash+base64`. Raises ValueError."""
        found = _KEY.fullmatch(text)
        if not found:
            raise ValueError("a key has the form name+hash+base64")
        material = unb64(found[3])
        if len(material) != 33 or material[0] != kind:
            raise ValueError("it is not the Ed25519 key of a " + ("log" if kind == ED25519 else "witness"))
        key = cls(found[1], material[1:], kind)
        if key.id.hex() != found[2].lower():
            raise ValueError("its hash does not match its name and key, so it was copied wrongly")
        return key

    @cached_property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + bytes([self.kind]) + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64(bytes([self.kind]) + self.public)}"

    def check(self, message: bytes, signature: bytes, check: str, what: str) -> None:
        """Raise a Failure of the check `check` unless this key signed the message. `what` names the message in it."""
        try:
            if len(signature) != 64:
                raise BadSignatureError
            crypto_sign_open(signature + message, self.public)
        except BadSignatureError:
            raise Failure(check, f"{what} has no valid signature by {self}") from None


@dataclass(frozen=True)
class Note:
    """A text and its signature lines. Nothing in it is trusted until `check` has returned."""

    text: str
    signatures: tuple[tuple[str, bytes], ...]

    @classmethod
    def parse(cls, data: bytes) -> Self:
        try:
            if b"\r\n" in data:
                raise ValueError(CRLF)
            text, blank, block = data.decode().rpartition("\n\n")
            if not blank or not block.endswith("\n") or re.search("[\0-\t\v-\x1f]", text + block):
                raise ValueError("it needs text, a blank line and signature lines, with LF line ends")
            signatures = []
            for line in block[:-1].split("\n"):
                found = _SIGNATURE.fullmatch(line)
                if not found:
                    raise ValueError("a signature line is malformed")
                signatures.append((found[1], unb64(found[2])))
        except ValueError as error:
            raise Failure("signature", f"the checkpoint is not a signed note: {error}") from None
        return cls(text + "\n", tuple(signatures))

    def signatures_by(self, key: VerifierKey) -> list[bytes]:
        """Return the signatures that claim to be by this key, unchecked."""
        return [blob[4:] for name, blob in self.signatures if name == key.name and blob[:4] == key.id]

    def check(self, key: VerifierKey) -> None:
        """Raise unless the note has a signature by this key, and every one that claims to be is valid."""
        for signature in self.signatures_by(key) or [b""]:  # An empty signature fails, as a missing one must.
            key.check(self.text.encode(), signature, "signature", "the checkpoint")

    def cosigned_at(self, witness: VerifierKey) -> int:
        """Check a witness's cosignature, and return the time in it (C2SP tlog-cosignature, version 1)."""
        blob = next(iter(self.signatures_by(witness)), b"")
        time = int.from_bytes(blob[:8])
        witness.check(cosigned_text(self.text, time), blob[8:], "witness", "the checkpoint")
        return time

    def __bytes__(self) -> bytes:
        lines = "".join(f"— {name} {b64(blob)}\n" for name, blob in self.signatures)
        return f"{self.text}\n{lines}".encode()


@dataclass(frozen=True)
class Checkpoint:
    """A note that states a log's size and root. Parsing does not check its signature."""

    origin: str
    size: int
    root: bytes
    note: Note

    @classmethod
    def parse(cls, data: bytes) -> Self:
        note = Note.parse(data)
        found = _BODY.fullmatch(note.text)
        try:
            root = unb64(found[3]) if found else b""
            if not found or len(root) != 32:
                raise ValueError("it needs an origin, a size and a SHA-256 root")
        except ValueError as error:
            raise Failure("signature", f"the checkpoint is malformed: {error}") from None
        return cls(found[1], int(found[2]), root, note)


def cosigned_text(text: str, time: int) -> bytes:
    """Return what a witness signs."""
    return f"cosignature/v1\ntime {time}\n{text}".encode()


def checkpoint_text(origin: str, size: int, root: bytes) -> str:
    """Return what the log's key signs."""
    return f"{origin}\n{size}\n{b64(root)}\n"
