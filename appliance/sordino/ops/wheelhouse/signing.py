"""The manifest, and its signature. ssh-keygen signs, so a key may have a passphrase or live in an agent."""

import shutil
from pathlib import Path

from sordino._verify.policy import ssh_signatures
from sordino._verify.tools.wheelhouse import MANIFEST, NAMESPACE, entries, sha256_of, signed_manifest
from sordino.errors import SordinoError

from .tools import run

_REMEDY = "Name the private half of an Ed25519 key. To make one: ssh-keygen -t ed25519 -f FILE"


def check_key(key: Path) -> None:
    if not shutil.which("ssh-keygen"):
        raise SordinoError("ssh-keygen is missing, and it does the signing. Install OpenSSH's client.")
    if not run(f"read the key {key}", _REMEDY, "ssh-keygen", "-l", "-f", key.absolute()).endswith("(ED25519)\n"):
        raise SordinoError(f"{key} is not a kind of key that sordino-verify reads. {_REMEDY}")


def write_manifest(bundle: Path) -> None:
    lines = (f"{sha256_of(bundle / name)}  {name}\n" for name in sorted(entries(bundle)))
    (bundle / MANIFEST).write_bytes("".join(lines).encode())


def sign(bundle: Path, key: Path) -> str:
    """Sign the bundle's manifest, and return the key's fingerprint."""
    command = ("ssh-keygen", "-Y", "sign", "-n", NAMESPACE, "-f")
    run(f"sign with {key}", _REMEDY, *command, key.absolute(), bundle / MANIFEST)
    return ssh_signatures.fingerprint(signed_manifest(bundle)[1])
