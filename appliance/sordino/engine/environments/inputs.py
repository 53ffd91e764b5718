"""Works out what a tree needs from its set-up inputs and manifests: which steps must run, and what is out of date."""

import re
import threading
from collections.abc import Callable, Sequence
from fnmatch import filter as matching
from functools import cached_property, lru_cache

from sordino._verify.content.git_objects import SUBMODULE
from sordino._verify.globs import matches
from sordino._verify.policy.decisions import digest
from sordino.config.setup import SetupStep
from sordino.repo.store import ABSENT, Entries, Entry, Store, entries

from .installed import Installed, can_replace
from .manifests import MAX_MANIFEST, changes_dependencies, ecosystem_of
from .outdated import InstallationNotes

_IGNORES_ITS_MANIFEST = re.compile(r"\buv\b[^;&|\n]*--frozen\b")

_Changes = dict[str, tuple[Entry, Entry]]  # By path: the base's entry, and a tree's.


def _select(patterns: Sequence[str], files: Entries) -> Entries:
    """Return the files that match any pattern. A quick test of the last name comes first."""
    selected: Entries = {}
    for pattern in patterns:
        last = pattern.rpartition("/")[2]
        by_name = last != "**" and ("*" in pattern or "?" in pattern)
        paths = matching(files, "*" + last.replace("[", "[[]")) if by_name else files
        selected |= {path: files[path] for path in paths if matches(pattern, path)}
    return selected


def _differing(one: Entries, other: Entries) -> set[str]:
    return {path for path, _ in one.items() ^ other.items()}


class Inputs:
    """The set-up inputs and manifests of one run's trees. `replacements` has what may take the place of a step."""

    def __init__(
        self,
        steps: Sequence[SetupStep],
        replacements: Sequence[Installed],
        image: str | None,
        store: Store,
        base_tree: Callable[[], str],
        notes: InstallationNotes,
    ) -> None:
        self.users_trees: list[str] = []  # Those with commits that the user made during the run, the newest first.
        self.keys = lru_cache(256)(self._keys)
        self._steps = steps
        self._replacements = replacements
        self._image = image
        self._store = store
        self._base_tree = base_tree
        self._notes = notes
        self._latest: tuple[str, _Changes] | None = None
        self._lock = threading.Lock()
        self._read = lru_cache(32)(lambda blob: store.read_within(blob, MAX_MANIFEST) or blob.encode())

    def stale_files(self, tree: str) -> list[str]:
        """Return the manifests and lock files whose dependencies differ from those in this tree's environment."""
        stale = []
        changed = self._changes(tree)
        relocked = [step for path in changed if path.endswith("uv.lock") for step in self._steps_reading(path)]
        for path, (old, new) in changed.items():
            if ecosystem_of(path) not in ("python", "javascript"):
                continue
            steps = self._steps_reading(path)
            if path.endswith("pyproject.toml"):
                steps = [step for step in steps if step in relocked or not _IGNORES_ITS_MANIFEST.search(step.run)]
            if not steps and self._changes_dependencies(path, old, new):
                stale.append(path)
        return sorted(stale)

    def _steps_reading(self, path: str) -> list[SetupStep]:
        return [step for step in self._steps if any(matches(pattern, path) for pattern in step.inputs)]

    def _changes(self, tree: str) -> _Changes:
        """Return the inputs and manifests that differ from the base.

        This starts from the last tree that was asked about, so that its cost does not grow as the run's changes do.
        """
        with self._lock:
            latest, known = self._latest or (self._base_tree(), {})
            changes = dict(known)
            for path, (old, new) in self._store.differences(latest, tree).items():
                if ecosystem_of(path) or self._steps_reading(path):
                    in_base, _ = changes.pop(path, (old, old))
                    if in_base != new:
                        changes[path] = (in_base, new)
            self._latest = (tree, changes)
            return changes

    @cached_property
    def _in_base(self) -> list[Entries]:
        files = entries(self._store.git, self._base_tree())
        return [_select(step.inputs, files) for step in self._steps]

    def _in_tree(self, tree: str) -> list[Entries]:
        """Return each step's input files in a tree."""
        updates = {path: new for path, (_, new) in self._changes(tree).items()}
        merged = (base | _select(step.inputs, updates) for step, base in zip(self._steps, self._in_base, strict=True))
        return [{path: entry for path, entry in files.items() if entry[0] != ABSENT} for files in merged]

    def _keys(self, tree: str) -> list[str | None]:
        """Return each step's key for a tree, or None where the developer's installation takes its place."""
        if not self._steps:
            return []
        inputs = self._in_tree(tree)
        to_build = set()  # Steps that share an output make it together.
        for position, step in enumerate(self._steps):
            if not self._is_installed(position, inputs[position]):
                to_build.update(step.outputs)
        keys: list[str | None] = []
        for step, files in zip(self._steps, inputs, strict=True):
            listing = sorted([ascii(path), *entry] for path, entry in files.items())
            key = digest([step.as_json(), listing, keys, self._image])
            keys.append(key if to_build.intersection(step.outputs) else None)
        return keys

    def _is_installed(self, position: int, inputs: Entries) -> bool:
        """Return whether the developer's installation is what a step would make from these inputs."""
        outputs = self._steps[position].outputs
        if not can_replace(self._replacements, outputs):
            return False
        # The gate's own tool takes what such a manifest names from its cache, and fails if that is missing.
        is_cache = all(each.kind == "cache" for each in self._replacements if each.is_made_by(outputs))
        if is_cache and all(ecosystem_of(path) == "built" for path in _differing(self._in_base[position], inputs)):
            return True
        if noted := self._notes.tree_of(self._steps[position]):
            installed_for = [self._in_tree(noted)]
        else:
            installed_for = [self._in_base, *map(self._in_tree, self.users_trees)]
        for theirs in installed_for:
            known = theirs[position]
            changed = _differing(known, inputs)
            if not any(self._changes_dependencies(path, known.get(path), inputs.get(path)) for path in changed):
                return True
        return False

    def _changes_dependencies(self, path: str, old: Entry | None, new: Entry | None) -> bool:
        def read(entry: Entry | None) -> bytes | None:
            if entry is None or entry[0] == ABSENT:
                return None
            return entry[1].encode() if entry[0] == SUBMODULE else self._read(entry[1])

        return changes_dependencies(path, read(old), read(new))
