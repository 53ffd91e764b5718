"""A wheelhouse: a folder whose every file is listed in a manifest that an SSH key has signed."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import Failure, UsageError
from ..io.sources import LOG, Source
from ..io.trust_files import key_lines
from ..policy import ssh_signatures
from ..result import Result
from ..text import plural

MANIFEST = "SHA256SUMS"
SIGNATURE = "SHA256SUMS.sig"
NAMESPACE = "sordino-wheelhouse"
MAX_MANIFEST = 64 << 20
# Any other option of allowed_signers limits the key in a way that would be ignored here. install.sh has this rule too.
_SIGNER = re.compile(rf'(?:[^\s="]+\s+)??(?:namespaces="(?:[^"]*,)?{NAMESPACE}(?:,[^"]*)?"\s+)?(ssh-ed25519\s.*)')


def is_wheelhouse(path: Path) -> bool:
    return not os.path.exists(path / LOG) and any(os.path.exists(path / name) for name in (MANIFEST, "bundle.json"))


def read_signers(key_or_file: str) -> Iterator[bytes]:
    """Yield the release keys in a file, or the one key that is given as text."""
    inline = key_or_file.startswith("ssh-ed25519 ")
    lines = [("the key", key_or_file.strip())] if inline else key_lines(key_or_file)
    for place, line in lines:
        found = _SIGNER.fullmatch(line)
        try:
            yield ssh_signatures.parse_public_key(found[1] if found else "")
        except ValueError as error:
            raise UsageError(f"{place}: {error}. A wheelhouse is checked with its release key's .pub file") from None


def parse_manifest(data: bytes) -> dict[str, str]:
    """Return each file's SHA-256, by name."""
    found = re.findall(r"^([0-9a-f]{64})  (.+)\n", data.decode(errors="replace"), re.M)
    listed = {name: digest for digest, name in found}
    if not listed or len(listed) != data.count(b"\n") or not data.endswith(b"\n"):
        raise Failure("manifest", f"{MANIFEST} is not a list of digests and distinct names")
    return listed


def entries(folder: Path, top: str = "") -> Iterator[str]:
    """Yield the name of everything but real folders. Links are not followed."""
    for entry in list(os.scandir(folder / top)):
        name = top + entry.name
        if entry.is_dir(follow_symlinks=False):
            yield from entries(folder, name + "/")
        else:
            yield name


def sha256_of(path: Path) -> str | None:
    """Return a file's SHA-256, or None for a link or a device, whose content could be anything."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def signed_manifest(folder: Path) -> tuple[bytes, bytes]:
    """Return the manifest, and the key that signed it."""
    source = Source(folder)
    data = source.read(MANIFEST, MAX_MANIFEST, "manifest")
    try:
        return data, ssh_signatures.verify(source.read(SIGNATURE, 1 << 12, "signature"), data, NAMESPACE)
    except ValueError as error:
        raise Failure("signature", f"{SIGNATURE}: {error}") from None


def verify(folder: Path, keys: Sequence[bytes], required: Sequence[str] = ()) -> Result:
    """Check who signed a wheelhouse, and that no file was changed, removed or added."""
    result = Result()
    try:
        data, key = signed_manifest(folder)
        signer = ssh_signatures.fingerprint(key)
        digest = hashlib.sha256(data).hexdigest()
        if keys and key not in keys:
            raise Failure("signature", f"the wheelhouse is signed by {signer}, which is not a pinned key")
        if keys:
            result.proven("signature", f"The wheelhouse is signed by the pinned key {signer}.")
        else:
            result.not_checkable(
                "signature", f"The wheelhouse is signed by {signer}, but no key was pinned with --key."
            )
        listed = parse_manifest(data)
        present = set(entries(folder)) - {MANIFEST, SIGNATURE}
        if differing := present ^ listed.keys():
            name = min(differing)
            raise Failure("manifest", f"{name} is missing" if name in listed else f"{name} was added after signing")
        for name in listed:
            if sha256_of(folder / name) != listed[name]:
                raise Failure("manifest", f"{name} was changed after signing")
        result.proven("manifest", f"This is a wheelhouse of {plural(len(listed), 'file')}, with the manifest {digest}")
        result.facts["wheelhouse"] = {"manifest": digest, "signer": signer}
        result.require(required)
    except Failure as failure:
        result.fail(failure)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or folder}: {error.strerror}") from None
    return result
