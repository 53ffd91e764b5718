"""Identifies an installed program by its version and digests, for an agent's card. The program is never run."""

import hashlib
import json
import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from sordino._verify.policy.decisions import digest
from sordino.home import store_file

from .programs import locate

_WORTH_CACHING = 8 << 20


def file_digest_hex(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _program_digest(program: Path, cache: Path) -> str:
    """Return a program's digest. That of a large one is cached, as a folder's is."""
    status = program.stat()
    if status.st_size < _WORTH_CACHING:
        return file_digest_hex(program)
    cached = cache / digest([str(program.resolve()), status.st_ino, status.st_size, status.st_ctime_ns])
    if not cached.exists():
        store_file(cached, file_digest_hex(program).encode())
    return cached.read_text()


def _installation(program: Path) -> Path | None:
    """Return the npm package or virtual environment that holds the program's code."""
    for folder in reversed(program.resolve().parents):
        container = folder.parent
        if container.name.startswith("@"):  # A scoped package.
            container = container.parent
        if container.name == "node_modules" and not folder.name.startswith("@"):
            return folder
    for path in (program, program.resolve()):
        if (path.parent.parent / "pyvenv.cfg").exists():
            return path.parent.parent
    return None


def _files(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir(follow_symlinks=False):
            yield entry
        elif entry.name != "__pycache__":  # Python rewrites these whenever it likes.
            yield from _files(entry.path)


def _content_of(entry: os.DirEntry[str]) -> str | bool:
    """Return a link's target, a file's digest, or False for anything else."""
    if entry.is_symlink():
        return os.readlink(entry)
    return entry.is_file() and file_digest_hex(entry.path)


def _folder_digest(folder: Path, cache: Path) -> str:
    """Return the digest of a folder's files.

    It is cached until a file's inode or ctime changes. No program can change a file and keep both.
    """
    entries = list(_files(str(folder)))
    stamps = []
    for entry in entries:
        status = entry.stat(follow_symlinks=False)
        stamps.append([entry.path, status.st_ino, status.st_size, status.st_ctime_ns])
    cached = cache / digest(stamps)
    if not cached.exists():
        contents = {os.path.relpath(entry, folder): _content_of(entry) for entry in entries}
        store_file(cached, digest(contents).encode())
    return cached.read_text()


def _version(program: Path, installation: Path | None) -> str:
    """Return the version from the package's metadata. Asking the program would mean running it."""
    if installation and (installation / "package.json").is_file():
        try:
            return str(json.loads((installation / "package.json").read_bytes())["version"])[:100]
        except (ValueError, LookupError, TypeError):
            return "unknown"
    folders = [str(folder) for folder in installation.glob("lib/python*/site-packages")] if installation else []
    name = program.resolve().name
    owners = (found for found in metadata.distributions(path=folders) if name in found.entry_points.names)
    return next((owner.version[:100] for owner in owners), "unknown")


def installed_claims(word: str, repo: Path, home: Path) -> dict[str, str]:
    """Return what a card says about the program that the command `word` runs."""
    program = locate(word, repo)
    installation = _installation(program) if program else None
    if program is None or (program.resolve().is_relative_to(repo) and installation is None):
        return {"version": "unknown"}
    cache = home / "work/digests"
    claims = {"version": _version(program, installation), "program": _program_digest(program, cache)}
    if installation:
        claims["installation"] = _folder_digest(installation, cache)
    return claims
