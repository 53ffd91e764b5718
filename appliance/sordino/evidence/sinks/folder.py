"""A folder, as on a mounted share. It is written directly, since fsspec's local files are never synced."""

import os
from datetime import datetime
from pathlib import Path

from sordino.config.remotes import path_from
from sordino.errors import SordinoError
from sordino.home import make_folder, state_folder, sync_folder, write_file

from .sink import MAX_OBJECT, Entry


class Store:
    def __init__(self, entry: Entry) -> None:
        entry.takes("", "lock_content")
        self._root = path_from(entry.profile.folder, entry.settings.path).resolve()
        if self._root.is_relative_to(state_folder()):
            raise entry.error("path", f"{self._root} is in the state folder, and would be lost with it. Name another.")

    def _path(self, name: str) -> Path:
        if not self._root.is_dir():  # To make it would hide a share that is not mounted.
            raise SordinoError(f"there is no folder {self._root}. Mount it, or make it.")
        return self._root / name

    def create(self, name: str, data: bytes) -> bool:
        path = self._path(name)
        for folder in reversed(Path(name).parents):
            make_folder(self._root / folder)
        draft = path.with_name(f".{os.urandom(8).hex()}")
        write_file(draft, data)
        try:
            draft.chmod(0o400)
            os.link(draft, path)  # Unlike a rename, this never replaces.
        except FileExistsError:
            return False
        finally:
            draft.unlink()
            sync_folder(path.parent)
        return True

    def read(self, name: str) -> bytes | None:
        path = self._path(name)
        if not path.exists():
            return None
        if not path.is_file() or path.stat().st_size > MAX_OBJECT:
            raise SordinoError(f"{path} is not a file of at most {MAX_OBJECT >> 20} MiB, so Sordino did not write it.")
        return path.read_bytes()

    def names(self, folder: str) -> list[str]:
        path = self._path(folder)
        return os.listdir(path) if path.exists() else []

    def lock(self, name: str, until: datetime) -> None:
        raise SordinoError("a folder cannot lock its files. Remove `lock_days`.")

    def remove(self, name: str) -> None:
        path = self._path(name)
        path.unlink(missing_ok=True)
        sync_folder(path.parent)

    def close(self) -> None:
        """It holds nothing open."""
