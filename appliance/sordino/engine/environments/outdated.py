"""Remembers which tree the developer's installation was for, once other dependencies have been built in its place.

Without that, a run that begins after a change of dependencies has landed would take the old installation for the new.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from sordino._verify.policy.decisions import digest
from sordino.config.setup import SetupStep
from sordino.home import write_file
from sordino.repo.store import Store

from .installed import Installed


class InstallationNotes:
    """One file for each installation that a step makes. Installing again gives it another name."""

    def __init__(self, folder: Path, installed: Sequence[Installed], store: Store) -> None:
        self._folder = folder
        self._installed = [each for each in installed if each.identity]
        self._has_tree = cache(store.has)

    def _path(self, step: SetupStep) -> Path | None:
        made = [[ascii(each.part.name), each.identity] for each in self._installed if each.is_made_by(step.outputs)]
        return self._folder / f"installed-{digest(made)[:32]}" if made else None

    def tree_of(self, step: SetupStep) -> str | None:
        """Return the tree that the installed outputs of a step are known to be for. Another run may have noted it."""
        path = self._path(step)
        if path is None or not path.exists():
            return None
        tree = path.read_text()
        return tree if self._has_tree(tree) else None

    def note(self, step: SetupStep, tree: str) -> None:
        """Note that they are for this tree, unless an earlier one is known."""
        path = self._path(step)
        if path and self.tree_of(step) is None:
            write_file(path, tree.encode())
