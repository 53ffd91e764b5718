"""Tar archives that copy folders into a hosted sandbox, and copy its changes back. Both ends run this file."""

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


def pack(mounts: Iterable[tuple[str, str]], left_out: Iterable[str] = ()) -> IO[bytes]:
    """Return an archive that holds each source under its absolute target path, without the members `left_out`."""
    unwanted = set(left_out)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    with tarfile.open(fileobj=file, mode="w") as archive:
        for source, target in mounts:
            archive.add(source, target, filter=lambda member: None if member.name in unwanted else member)
    file.seek(0)
    return file


def unpack(file: IO[bytes], root: str = "/") -> None:
    """Extract an archive that the runner sent. It is trusted, so no member is filtered."""
    with tarfile.open(fileobj=file) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(root, numeric_owner=True)


def _files(folder: str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    for entry in os.scandir(folder):
        status = entry.stat(follow_symlinks=False)
        name = prefix + entry.name
        if stat.S_ISDIR(status.st_mode) and name != ".git":
            yield from _files(entry.path, name + "/")
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield name, status


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def stamps(folders: Iterable[str]) -> dict[str, dict[str, tuple[int, ...]]]:
    """Return, for each folder, the metadata by which its files' changes are detected."""
    return {folder: {name: _stamp(status) for name, status in _files(folder)} for folder in folders}


def pack_changes(folder: str, before: dict[str, dict[str, tuple[int, ...]]]) -> IO[bytes]:
    """Return an archive of the files that changed since `before`. Its first member lists the removed files."""
    old = before[folder]
    new = stamps([folder])[folder]
    file = tempfile.TemporaryFile()  # noqa: SIM115
    with tarfile.open(fileobj=file, mode="w") as archive:
        removed = json.dumps(sorted(old.keys() - new.keys())).encode()
        header = tarfile.TarInfo("removed")
        header.size = len(removed)
        archive.addfile(header, io.BytesIO(removed))
        for name, stamp in new.items():
            if stamp != old.get(name):
                archive.inodes.clear()  # type: ignore[attr-defined]  # Or tarfile would store hard links as links.
                archive.add(os.path.join(folder, name), name)
    file.seek(0)
    return file


def _clear_path(folder: str, name: str) -> str:
    """Remove whatever is at `name`, make its parents real folders, and return its full path."""
    parts = name.split("/")
    if {"", ".", ".."} & set(parts) or parts[0] == ".git":
        raise ValueError(f"the path {name[:100]!r} leaves the workspace")
    for depth, part in enumerate(parts, 1):
        folder = os.path.join(folder, part)
        if os.path.islink(folder) or os.path.isfile(folder):
            os.unlink(folder)
        if depth < len(parts):
            os.makedirs(folder, exist_ok=True)
        elif os.path.exists(folder):
            shutil.rmtree(folder)
    return folder


def apply_changes(file: IO[bytes], folder: str) -> None:
    """Apply an untrusted archive from `pack_changes` to a folder on the host."""
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for position, member in enumerate(archive):
            data = archive.extractfile(member) if member.isreg() and not member.issparse() else None
            if data and position == 0:
                for name in json.load(data):
                    _clear_path(folder, str(name))
            elif data:
                with open(_clear_path(folder, member.name), "xb") as copy:
                    shutil.copyfileobj(data, copy)
                    os.fchmod(copy.fileno(), 0o755 if member.mode & 0o100 else 0o644)
            elif member.issym():
                os.symlink(member.linkname, _clear_path(folder, member.name))
            else:
                raise ValueError(f"{member.name[:100]!r} is neither a file nor a link")
