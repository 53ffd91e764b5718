"""Tests a stack's conditions on one folder of a repository."""

import fnmatch
import json
import os
import posixpath
import re
import shutil
import subprocess
import tomllib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from sordino._verify.globs import matches
from sordino._verify.text import decode_saved
from sordino.engine.environments.virtual_environments import find_environments, site_packages
from sordino.repo.checkout import Checkout
from sordino.repo.store import names

from .hooks import has_installed_hooks
from .stack import Condition

MAX_FILE = 1 << 20
_MAX_FILES_SEARCHED = 200


class Repository:
    """The files that a repository tracks. `notes` says which of them could not be read."""

    def __init__(self, checkout: Checkout, has_mirror: bool) -> None:
        self.checkout = checkout
        self.root = checkout.root
        self.has_mirror = has_mirror
        self.notes: list[str] = []
        lines = names(checkout.git.run("ls-files", "--stage", "-z")[1])
        self.modes = {line.partition("\t")[2]: line.partition(" ")[0] for line in lines}
        # A link could lead to any file of the host, so none is ever read.
        self.files = sorted(path for path, mode in self.modes.items() if mode.startswith("100"))
        self._texts: dict[str, str] = {}
        self._documents: dict[str, object] = {}

    def files_in(self, folder: str) -> list[str]:
        """Return the files below a folder, with paths from that folder."""
        if not folder:
            return self.files
        start, end = (bisect_left(self.files, folder + mark) for mark in "/0")  # 0 is the character after /.
        return [path[len(folder) + 1 :] for path in self.files[start:end]]

    def text(self, path: str) -> str:
        """Return the start of a file, or nothing if it is missing or is not text."""
        if path not in self._texts:
            self._texts[path] = self._read(path)
        return self._texts[path]

    def is_plain_file(self, path: str) -> bool:
        """Return whether a path is a regular file, with no link on the way to it."""
        full = self.root / path
        return os.path.isfile(full) and full.resolve() == full and os.access(full, os.R_OK)

    def _read(self, path: str) -> str:
        if not self.is_plain_file(path):
            return ""
        with (self.root / path).open("rb") as file:
            data = file.read(MAX_FILE)
        try:
            return decode_saved(data)
        except UnicodeDecodeError:
            return data.decode(errors="replace")  # What the conditions look for is ASCII.

    def document(self, path: str) -> object:
        """Return a JSON or TOML file's content, or None if it cannot be parsed."""
        if path not in self._documents:
            is_json = path.endswith(".json")
            try:
                document = json.loads(self.text(path)) if is_json else tomllib.loads(self.text(path))
            except (ValueError, RecursionError):
                document = None
            if not isinstance(document, dict):
                kind = "a JSON object" if is_json else "valid TOML"
                self.notes.append(f"{path} is not {kind}, so its settings were not read.")
            self._documents[path] = document
        return self._documents[path]


def _value_at(document: object, key: str) -> object:
    for name in key.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _search(pattern: str, text: str, label: str) -> str | None:
    """Return the group of the first match, or `label` if the pattern has no group."""
    found = re.search(pattern, text, re.MULTILINE)
    if found is None:
        return None
    return found[1] if found.groups() else label


@dataclass
class Folder:
    """A folder that may hold a project."""

    repository: Repository
    name: str  # From the root, which is "".
    files: list[str]  # Its tracked files, from the folder.
    gates: list[str] = field(default_factory=list)  # The names of those proposed so far.

    @property
    def path(self) -> Path:
        return self.repository.root / self.name

    def from_root(self, path: str) -> str:
        return path if path.startswith("~/") else posixpath.join(self.name, path)

    def matching(self, patterns: Sequence[str]) -> Iterator[str]:
        """Yield the tracked files that match each pattern in turn."""
        for pattern in patterns:
            last = pattern.rpartition("/")[2]
            likely = fnmatch.filter(self.files, f"*{last}")  # Much quicker than the exact test.
            yield from (path for path in likely if matches(pattern, path, below=False))

    def tracks(self, name: str) -> bool:
        """Return whether git tracks this file of the folder, or a file below it."""
        path = posixpath.normpath(name)
        return path == "." or any(each == path or each.startswith(f"{path}/") for each in self.files)

    def match(self, condition: Condition) -> str | None:
        """Return a condition's match, which may be empty, or None if it does not hold."""
        first = ""
        for found in self._findings(condition):
            if found is None:
                return None
            first = first or found
        return first

    def holds(self, condition: Condition | None) -> bool:
        return condition is not None and self.match(condition) is not None

    def _findings(self, condition: Condition) -> Iterator[str | None]:
        """Yield what each key of a condition finds, or None for one that finds nothing."""
        if condition.file:
            yield next(self._in_files(condition), None)
        if condition.installed:
            yield next(self._on_disk(condition.installed), None)
        if condition.module:
            yield "" if self._has_module(condition.module) else None
        if condition.program:
            yield "" if self._has_program(condition.program) else None
        if condition.gate:
            yield "" if any(fnmatch.filter(self.gates, pattern) for pattern in condition.gate) else None
        if condition.fact:
            yield "" if self._is_so(condition.fact) else None
        if condition.any:
            yield next((found for found in map(self.match, condition.any) if found is not None), None)
        yield from map(self.match, condition.all)
        if self.holds(condition.unless):
            yield None

    def _in_files(self, condition: Condition) -> Iterator[str]:
        for name in islice(self.matching(condition.file), _MAX_FILES_SEARCHED):
            for label, text in self._places(name, condition):
                found = _search(condition.text, text, label) if condition.text else label
                if found is not None:
                    yield found

    def _places(self, name: str, condition: Condition) -> Iterator[tuple[str, str]]:
        """Yield the name and the text of each of a file's keys that a condition lists, or else those of the file."""
        path = self.from_root(name)
        if not condition.key:
            yield name, self.repository.text(path) if condition.text else ""
        for key in condition.key:
            if value := _value_at(self.repository.document(path), key):
                yield key.rpartition(".")[2], str(value)

    def _on_disk(self, patterns: Sequence[str]) -> Iterator[str]:
        for pattern in patterns:
            top = Path.home() if pattern.startswith("~/") else self.path
            yield from sorted((path.name for path in top.glob(pattern.removeprefix("~/"))), reverse=True)

    def _is_so(self, name: str) -> bool:
        if name == "mirror":
            return self.repository.has_mirror
        if name == "environment":
            return self.environment is not None
        if name == "own environment":
            return bool(find_environments(self.path, is_root=not self.name))
        return has_installed_hooks(self.repository.text(self.from_root(".pre-commit-config.yaml")))

    @property
    def _upwards(self) -> list[Path]:
        """This folder, and each one above it as far as the root."""
        return [path for path in (self.path, *self.path.parents) if path.is_relative_to(self.repository.root)]

    @cached_property
    def environment(self) -> Path | None:
        """The virtual environment that a gate in this folder gets."""
        for folder in self._upwards:
            if found := find_environments(folder, is_root=folder == self.repository.root):
                return found[0]
        return None

    def _has_module(self, name: str) -> bool:
        if self.environment:  # Its interpreter is never run, since it may have come with the clone.
            return any((folder / name).exists() for folder in site_packages(self.environment))
        python = shutil.which("python3")
        if python is None or Path(os.path.abspath(python)).is_relative_to(self.repository.root):
            return False
        command = [python, "-I", "-c", f"import importlib.util as u; assert u.find_spec('{name}')"]
        return subprocess.run(command, cwd="/", capture_output=True, check=False).returncode == 0

    def _has_program(self, name: str) -> bool:
        folders = [folder / "node_modules/.bin" for folder in self._upwards]
        if self.environment:
            folders.append(self.environment / "bin")
        return bool(shutil.which(name)) or any(os.path.lexists(folder / name) for folder in folders)
