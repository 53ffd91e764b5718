"""Reads a wheelhouse's wheels and snapshot for an audit.

The audit's record names the manifest, so the audited files must be exactly those that it lists.
"""

import re
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

from sordino._verify.errors import Failure
from sordino._verify.io.sources import Source
from sordino._verify.text import printable
from sordino._verify.tools.wheelhouse import MANIFEST, MAX_MANIFEST, parse_manifest, sha256_of
from sordino.errors import SordinoError

from .snapshot import is_part

_REMEDY = "Copy the wheelhouse to this machine again."


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._manifest = folder / MANIFEST
        if not self._manifest.is_file():
            raise SordinoError(f"{folder} has no SHA256SUMS. Name a wheelhouse, or give a project with --project.")
        try:
            data = Source(folder).read(MANIFEST, MAX_MANIFEST, "manifest")
            self._listed = {folder / name: digest for name, digest in parse_manifest(data).items()}
        except Failure as failure:
            raise SordinoError(f"{folder}: {failure}. {_REMEDY}") from None
        self.digest = sha256(data).hexdigest()

    def _compare(self, under: Path, found: dict[Path, str], is_relevant: Callable[[str], bool]) -> None:
        """Raise unless the digests `found` are exactly those of the relevant files that the manifest lists there."""
        listed = {
            path: digest
            for path, digest in self._listed.items()
            if path.is_relative_to(under) and is_relevant(path.name)
        }
        for path, _ in sorted(listed.items() ^ found.items()):
            if path not in found:
                fault = "is missing"
            elif path in listed:
                fault = "was changed"
            else:
                fault = "was added"
            raise SordinoError(f"{printable(str(path))} {fault}, according to {self._manifest}. {_REMEDY}")

    def pins(self) -> list[tuple[str, str]]:
        """Return the name and version of each wheel, after checking the wheels against the manifest."""
        found = {}
        pins = []
        for path in (self.folder / "wheels").rglob("*.whl"):
            parts = path.name.split("-")
            digest = sha256_of(path)
            if len(parts) not in (5, 6) or not digest:
                raise SordinoError(f"{printable(str(path))} is not a plain file with a wheel's name. {_REMEDY}")
            found[path] = digest
            pins.append((parts[0], parts[1]))
        self._compare(self.folder / "wheels", found, lambda name: name.endswith(".whl"))
        return pins

    def snapshot(self) -> Path:
        found = [
            path
            for path in sorted([*self.folder.glob("osv*"), *self.folder.glob("added/*")])
            if re.match(r"osv(?![a-z])|all\.zip$", path.name.lower())
            and (path.is_dir() or path.suffix.lower() == ".zip")
        ]
        if len(found) != 1:
            holds = f"several OSV snapshots: {printable(', '.join(map(str, found)))}" if found else "no OSV snapshot"
            raise SordinoError(f"{self.folder} has {holds}. Name one with --osv.")
        return found[0]

    def check_snapshot(self, path: Path, files: dict[Path, str]) -> None:
        self._compare(path, files, lambda name: name == path.name or is_part(name))
