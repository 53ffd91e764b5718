"""Replaces a sandbox's usual paths with the real ones, for the backend `none`, which cannot mount anything."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

# The files of a virtual environment that hold its own path, or the path of an editable install.
_WITH_PATHS = ("bin/*", *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "__editable__*.py")))
_MAX_SCRIPT = 1 << 20


class Relocation:
    """A set of paths, each with the one that takes its place."""

    def __init__(self, replacements: Mapping[str, str]) -> None:
        self._replacements = replacements
        longest_first = sorted(replacements, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, longest_first))})(?![\w-])")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._replacements[found[0]], text)

    def inverse(self) -> Self:
        return type(self)({new: old for old, new in self._replacements.items()})

    def rewrite_environments(self, top: Path) -> None:
        """Replace the paths in each virtual environment at or below a folder. No link is followed."""
        for environment in _virtual_environments(top):
            for pattern in _WITH_PATHS:
                for path in list(environment.glob(pattern)):
                    self._rewrite(path)

    def _rewrite(self, path: Path) -> None:
        is_plain = os.path.realpath(path) == str(path) and os.path.isfile(path)
        if not (is_plain and os.access(path, os.R_OK) and os.access(path.parent, os.W_OK)):
            return
        status = path.stat()
        if status.st_size > _MAX_SCRIPT:
            return
        old = path.read_bytes()
        new = os.fsencode(self(os.fsdecode(old)))
        if new == old or b"\0" in old:
            return
        path.unlink()  # It may be a hard link into an installer's cache.
        path.write_bytes(new)
        path.chmod(status.st_mode)
        # Python would take this for current if the size and the second were the same.
        for compiled in path.parent.glob("__pycache__/__editable__*.pyc"):
            if compiled.resolve() == compiled:
                compiled.unlink()


def _virtual_environments(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        if "pyvenv.cfg" in files:
            folders.clear()
            yield Path(folder)
        folders[:] = [name for name in folders if name not in (".git", "node_modules")]
