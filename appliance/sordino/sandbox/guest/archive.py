"""Folders on their way to a hosted sandbox, and what it changed on the way back. Both ends run this file."""

from __future__ import annotations

import io
import json
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO


def load(places: Iterable[tuple[str, str]]) -> IO[bytes]:
    """Each source goes to its absolute target."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    with tarfile.open(fileobj=file, mode="w") as archive:
        for source, target in places:
            archive.add(source, target)
    file.seek(0)
    return file


def unload(file: IO[bytes], root: str = "/") -> None:
    """In the sandbox or on a worker, of what the runner sent."""
    with tarfile.open(fileobj=file) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(root, numeric_owner=True)


def _files(folder: str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    for entry in os.scandir(folder):
        status, name = entry.stat(follow_symlinks=False), prefix + entry.name
        if stat.S_ISDIR(status.st_mode) and name != ".git":
            yield from _files(entry.path, name + "/")
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield name, status


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def stamps(folders: Iterable[str]) -> dict[str, dict[str, tuple[int, ...]]]:
    return {folder: {name: _stamp(status) for name, status in _files(folder)} for folder in folders}


def changes(folder: str, before: dict[str, dict[str, tuple[int, ...]]]) -> IO[bytes]:
    """The first member lists what was removed."""
    old, new, file = before[folder], stamps([folder])[folder], tempfile.TemporaryFile()  # noqa: SIM115
    with tarfile.open(fileobj=file, mode="w") as archive:
        head, removed = tarfile.TarInfo("removed"), json.dumps(sorted(old.keys() - new.keys())).encode()
        head.size = len(removed)
        archive.addfile(head, io.BytesIO(removed))
        for name in (name for name in new if new[name] != old.get(name)):
            archive.inodes.clear()  # type: ignore[attr-defined]  # Or a second name for a file would be a link.
            archive.add(os.path.join(folder, name), name)
    file.seek(0)
    return file


def _cleared(folder: str, name: str) -> str:
    """The place for a name, with nothing in it, and only real folders on the way there."""
    parts = name.split("/")
    if {"", ".", ".."} & set(parts) or parts[0] == ".git":
        raise ValueError(f"the path {name[:100]!r} leaves the workspace")
    for at, part in enumerate(parts, 1):
        folder = os.path.join(folder, part)
        if os.path.islink(folder) or os.path.isfile(folder):
            os.unlink(folder)
        if at < len(parts):
            os.makedirs(folder, exist_ok=True)
        elif os.path.exists(folder):
            shutil.rmtree(folder)
    return folder


def apply(file: IO[bytes], folder: str) -> None:
    """On the host, of what a sandbox sent."""
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for at, member in enumerate(archive):
            data = archive.extractfile(member) if member.isreg() and not member.issparse() else None
            if data and at == 0:
                for name in json.load(data):
                    _cleared(folder, str(name))
            elif data:
                with open(_cleared(folder, member.name), "xb") as copy:
                    shutil.copyfileobj(data, copy)
                    os.fchmod(copy.fileno(), 0o755 if member.mode & 0o100 else 0o644)
            elif member.issym():
                os.symlink(member.linkname, _cleared(folder, member.name))
            else:
                raise ValueError(f"{member.name[:100]!r} is neither a file nor a link")
