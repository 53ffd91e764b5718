"""The release that this process runs from, if a wheelhouse's install.sh made it."""

import hashlib
import sys
from pathlib import Path


def folder() -> Path | None:
    """Return the installed release's folder, or None if this is another kind of install.

    It holds the bundle without its wheels, and the two environments. Any one of its marker files identifies it.
    """
    environment = Path(sys.prefix).resolve()
    marks = (environment.with_name(name) for name in ("SHA256SUMS", "SHA256SUMS.sig", "inventory.json"))
    return environment.parent if environment.name == "runner" and any(mark.exists() for mark in marks) else None


def manifest_digest() -> str | None:
    """Return the SHA-256 of the manifest that this install came from. Raises OSError if the manifest is lost."""
    release = folder()
    return hashlib.sha256((release / "SHA256SUMS").read_bytes()).hexdigest() if release else None
