"""A pack's manifest: an in-toto statement of every other member, in a DSSE envelope."""

import hashlib
import json
import re

from ..errors import Failure
from ..io.sources import MANIFEST, Source
from ..shapes import SHA256, TEXT, fields, list_of
from .lines import strict_object
from .notes import VerifierKey, b64, unb64

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT = "https://in-toto.io/Statement/v1"
PREDICATE = "urn:sordino:pack:1"
_ENVELOPE = re.compile(
    rb'\{"payloadType": "[^"]*", "payload": "([^"]*)", "signatures": \[\{"keyid": "\w*", "sig": "([^"]*)"\}\]\}'
)
_SUBJECTS = fields(subject=list_of(fields(name=TEXT, digest=fields(sha256=SHA256))))


def pae(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding, which is what gets signed."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload)


def envelope(payload: bytes, key: VerifierKey, signature: bytes) -> bytes:
    signatures = [{"keyid": key.id.hex(), "sig": b64(signature)}]
    return json.dumps({"payloadType": PAYLOAD_TYPE, "payload": b64(payload), "signatures": signatures}).encode()


def _signed_digests(data: bytes, key: VerifierKey) -> dict[str, str]:
    try:
        if not (found := _ENVELOPE.fullmatch(data)):
            raise ValueError("it is not a DSSE envelope as the appliance spells one")
        payload, signature = unb64(found[1].decode()), unb64(found[2].decode())
        key.check(pae(PAYLOAD_TYPE, payload), signature, "manifest", "the manifest")
        if data != envelope(payload, key, signature):  # So that no byte of a pack is free to change.
            raise ValueError("its envelope was changed")
        statement = strict_object(payload, 100 + len(payload) // 40)
        if not _SUBJECTS.fits(statement) or (statement.get("_type"), statement.get("predicateType")) != (
            STATEMENT,
            PREDICATE,
        ):
            raise ValueError("it does not describe a pack")
        if len({subject["name"] for subject in statement["subject"]}) != len(statement["subject"]):
            raise ValueError("it lists a member twice")
    except ValueError as error:
        raise Failure("manifest", f"{MANIFEST} is malformed: {error}") from None
    return {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}


def check_manifest(source: Source, key: VerifierKey) -> int:
    """Return the number of members that the manifest vouches for."""
    names = list(source.names())
    signed = _signed_digests(source.read(MANIFEST, (1 << 20) + 400 * len(names), "manifest"), key)
    for name in names:
        if name not in signed and name != MANIFEST:
            raise Failure("manifest", f"{name} was added to the pack: the manifest does not list it")
    for name, expected in signed.items():
        digest = hashlib.sha256()
        with source.open(name, "manifest") as member:
            while block := member.read(1 << 20):
                digest.update(block)
        if digest.hexdigest() != expected:
            raise Failure("manifest", f"{name} was changed: its digest is not the one in the manifest")
    return len(signed)
