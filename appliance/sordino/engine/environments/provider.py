"""Provides the environment for a tree: what its set-up steps make, or else what the developer has installed."""

import fcntl
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import filter as matching
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Protocol

from sordino._verify import records
from sordino._verify.content.git_objects import SUBMODULE
from sordino._verify.globs import matches
from sordino._verify.policy.decisions import digest
from sordino._verify.text import printable
from sordino.config.setup import SetupStep
from sordino.repo.store import ABSENT, Entries, Entry, Store, entries
from sordino.repo.workspace import Workspaces
from sordino.sandbox.guest.multiplexer import Cancelled
from sordino.sandbox.launcher import POLL_SECONDS, Job, Launcher, Outcome
from sordino.sandbox.layers.kept import Slot, locked
from sordino.sandbox.layers.launcher import Layers
from sordino.sandbox.mounts import MountPlan
from sordino.sandbox.programs import program_stamps

from .environment import Environment, Part
from .installed import Installed, can_replace
from .manifests import MAX_MANIFEST, changes_dependencies, ecosystem_of
from .steps import SetupFailed, StepRun, kept_parts

_KEPT_FOR_EACH_STEP = 4
# The manifests in these folders belong to other programs than the one that the gates test.
_OTHER_PROGRAMS = {"docs", "doc", "examples", "example", "samples", "fixtures", "__fixtures__", "testdata", "templates"}
_IGNORES_ITS_MANIFEST = re.compile(r"\buv\b[^;&|\n]*--frozen\b")


class StepRecorder(Protocol):
    """Runs a step's job with access to the mirrors, and records that."""

    def __call__(self, position: int, key: str, tree: str, run: Callable[["RunJob"], Outcome]) -> Outcome: ...


RunJob = Callable[[Launcher, Job], Outcome]


@dataclass(frozen=True)
class Sources:
    """Where the trees and the sandboxes of one repository come from."""

    store: Store
    workspaces: Workspaces
    layers: Layers
    mounts: MountPlan
    kept: Path  # The repository's folder of kept results.
    base: Callable[[], tuple[str, str]]  # The commit and the tree that the run began from.
    landed: Callable[[], list[str]]  # The trees that have landed since, the newest first.


def _select(patterns: Sequence[str], files: Entries) -> Entries:
    """Return the files that match any pattern. A quick test of the last name comes first."""
    selected = {}
    for pattern in patterns:
        last = pattern.rpartition("/")[2]
        by_name = last != "**" and ("*" in pattern or "?" in pattern)
        paths = matching(files, "*" + last.replace("[", "[[]")) if by_name else files
        selected |= {path: files[path] for path in paths if matches(pattern, path)}
    return selected


class Environments:
    """The environments of one run."""

    def __init__(
        self, steps: Sequence[SetupStep], installed: Sequence[Installed], mirrors: Sequence[str], sources: Sources
    ) -> None:
        self.installed = installed
        # With no recorder, as in a replay, a step has no network and its result is not kept for later runs.
        self.recorder: StepRecorder | None = None
        self._steps = steps
        self._mirrors = mirrors
        self._sources = sources
        self._slots = [Slot(sources.kept / f"step-{at}", _KEPT_FOR_EACH_STEP) for at in range(len(steps))]
        self._onto: dict[str, str] = {}  # For each candidate's tree, the tree that it builds on.
        self._users_trees: list[str] = []  # Those with commits that the user made during the run.
        self._failures: dict[tuple[str, str], Outcome] = {}  # By key and tree.
        self._keys = lru_cache(256)(self._compute_keys)
        self._read = lru_cache(32)(lambda blob: sources.store.read_within(blob, MAX_MANIFEST) or blob.encode())

    @property
    def empty(self) -> Environment:
        """The environment of a job that runs none of the repository's code."""
        return self._environment([], [], [])

    def base(self) -> tuple[str, str]:
        """Return the commit and the tree that the run began from."""
        return self._sources.base()

    def note_candidate(self, tree: str, onto: str) -> None:
        """Note that a tree builds on another, and may therefore use what was built for that one."""
        if tree != onto:
            self._onto.setdefault(tree, onto)

    def note_merge(self, tree: str, users_tree: str) -> None:
        """Note a merge of landed work with the user's new commits. Their installation may suit either side."""
        if tree not in self._users_trees:
            self._users_trees = [tree, users_tree, *self._users_trees]

    def trusted_trees(self) -> list[str]:
        """Return the trees whose results may serve any other, the newest first."""
        return [*self._users_trees, *self._sources.landed(), self._sources.base()[1]]

    @contextmanager
    def provide(self, tree: str, cancel: threading.Event) -> Iterator[Environment]:
        """Yield the environment for a tree, and run the steps whose results are missing. Raises SetupFailed."""
        keys = self._keys(tree)
        built_steps = [step for step, key in zip(self._steps, keys, strict=True) if key]
        installed = [each for each in self.installed if not any(each.is_made_by(s.outputs) for s in built_steps)]
        parts = {each.part.name: each.part for each in installed if self._has_folder(tree, each.part.project)}
        with ExitStack() as stack:
            for position, key in enumerate(keys):
                if key:
                    earlier = self._environment(list(parts.values()), keys[: position + 1], installed)
                    folder = self._result(stack, position, earlier, tree, cancel)
                    parts |= {part.name: part for part in kept_parts(folder, self._sources.mounts.repo)}
            downloads = [each.part for each in installed if each.kind == "download"]
            for_jobs = [each for each in installed if each.kind != "download"]
            yield self._environment([part for part in parts.values() if part not in downloads], keys, for_jobs)

    def stale_files(self, tree: str) -> list[str]:
        """Return the manifests and lock files whose dependencies differ from those in this tree's environment."""
        stale = []
        changed = self._sources.store.differences(self._sources.base()[1], tree)
        for path, (old, new) in changed.items():
            if ecosystem_of(path) not in ("python", "javascript") or _OTHER_PROGRAMS.intersection(path.split("/")):
                continue
            steps = [step for step in self._steps if any(matches(pattern, path) for pattern in step.inputs)]
            if path.endswith("pyproject.toml") and not any(each.endswith("uv.lock") for each in changed):
                steps = [step for step in steps if not _IGNORES_ITS_MANIFEST.search(step.run)]
            if not steps and self._changes_dependencies(path, old, new):
                stale.append(path)
        return sorted(stale)

    def close(self) -> None:
        """Keep what landed trees have built, and remove the rest."""
        trusted = set(self.trusted_trees()) if self.recorder else set()
        for slot in self._slots:
            slot.close(trusted)
        self._sources.layers.caches.close(trusted)

    # Which steps a tree needs.

    @cached_property
    def _base_inputs(self) -> list[Entries]:
        files = entries(self._sources.store.git, self._sources.base()[1])
        return [_select(step.inputs, files) for step in self._steps]

    def _inputs(self, tree: str) -> list[Entries]:
        """Return each step's input files in a tree."""
        updates = self._sources.store.updates(self._sources.base()[1], tree)
        merged = (
            base | _select(step.inputs, updates) for step, base in zip(self._steps, self._base_inputs, strict=True)
        )
        return [{path: entry for path, entry in files.items() if entry[0] != ABSENT} for files in merged]

    def _compute_keys(self, tree: str) -> list[str | None]:
        """Return each step's key for a tree, or None where the developer's installation takes its place."""
        if not self._steps:
            return []
        inputs = self._inputs(tree)
        must_run = [not self._is_installed(position, files) for position, files in enumerate(inputs)]
        outputs = {name for step, runs in zip(self._steps, must_run, strict=True) if runs for name in step.outputs}
        image = self._sources.layers.launcher.describe().get("digest")
        keys: list[str | None] = []
        for step, files in zip(self._steps, inputs, strict=True):
            listing = sorted([ascii(path), *entry] for path, entry in files.items())
            # Steps that share an output make it together.
            keys.append(digest([step.as_json(), listing, keys, image]) if outputs.intersection(step.outputs) else None)
        return keys

    def _is_installed(self, position: int, inputs: Entries) -> bool:
        """Return whether the developer's installation is what a step would make from these inputs."""
        outputs = self._steps[position].outputs
        if self._mirrors or not can_replace(self.installed, outputs):
            return False
        # The gate's own tool takes what such a manifest names from its cache, and fails if that is missing.
        is_cache = all(each.kind == "cache" for each in self.installed if each.is_made_by(outputs))
        changed = self._differing(self._base_inputs[position], inputs)
        if is_cache and all(ecosystem_of(path) == "built" for path in changed):
            return True
        for theirs in (self._base_inputs, *map(self._inputs, self._users_trees[1::2])):
            known = theirs[position]
            differing = self._differing(known, inputs)
            if not any(self._changes_dependencies(path, known.get(path), inputs.get(path)) for path in differing):
                return True
        return False

    @staticmethod
    def _differing(one: Entries, other: Entries) -> set[str]:
        return {path for path, _ in one.items() ^ other.items()}

    def _changes_dependencies(self, path: str, old: Entry | None, new: Entry | None) -> bool:
        def read(entry: Entry | None) -> bytes | None:
            if entry is None or entry[0] == ABSENT:
                return None
            return entry[1].encode() if entry[0] == SUBMODULE else self._read(entry[1])

        return changes_dependencies(path, read(old), read(new))

    def _has_folder(self, tree: str, folder: str) -> bool:
        """Return whether a tree still has a project's folder. One that a change removed gets no environment."""
        return not folder or self._sources.store.has_folder(tree, folder)

    # Running the steps.

    def _environment(self, parts: list[Part], keys: Sequence[str | None], installed: list[Installed]) -> Environment:
        identities = [[ascii(each.part.name), each.identity] for each in installed if each.kind != "download"]
        record: records.Environment = {
            "id": digest([keys, identities]),
            "steps": list(keys),
            "installed": len(installed),
        }
        # The variables may hold passwords, so their digest stays out of the record.
        kept_as = digest([record["id"], self._machine])[:32] if keys else record["id"][:32]
        return Environment(parts, record, self._sources.mounts, kept_as)

    @cached_property
    def _machine(self) -> str:
        """The digest of what else a step's result depends on: the programs that it runs, its variables and mirrors."""
        mounts = self._sources.mounts
        programs = [] if mounts.image else program_stamps([step.run for step in self._steps], mounts.repo)
        return digest(ascii([sorted(mounts.env.items()), self._mirrors, programs]))

    def _origin(self, position: int, tree: str, trusted: set[str]) -> list[str]:
        """Return this tree and those under it in the merge train that need the same result, the lowest first."""
        line = [tree]
        while line[0] not in trusted and (onto := self._onto.get(line[0])) and onto not in line:
            if self._keys(onto)[position] != self._keys(tree)[position]:
                break
            line.insert(0, onto)
        return line

    def _result(
        self, stack: ExitStack, position: int, earlier: Environment, tree: str, cancel: threading.Event
    ) -> Path:
        """Return the folder with a step's outputs, which stays locked until `stack` closes."""
        slot = self._slots[position]
        trusted = set(self.trusted_trees())
        line = self._origin(position, tree, trusted)
        own = [*line, *trusted]
        if folder := stack.enter_context(slot.find(earlier.kept_as, own)):
            return folder
        with _one_at_a_time(slot, cancel):
            if not (folder := stack.enter_context(slot.find(earlier.kept_as, own))):
                self._build(position, earlier, line[0], cancel)
                folder = stack.enter_context(slot.find(earlier.kept_as, own))
                if self.recorder:
                    slot.mark_landed(trusted)
        assert folder
        return folder

    def _build(self, position: int, earlier: Environment, tree: str, cancel: threading.Event) -> None:
        """Run a step on a tree, and keep its outputs. A step that has failed on that tree is not tried again."""
        step, key, sources = self._steps[position], earlier.record["steps"][position], self._sources
        assert key
        if (key, tree) in self._failures:
            raise SetupFailed(self._failures[key, tree])
        with (
            sources.workspaces.lease(tree, sources.base()[0], as_child=True) as workspace,
            self._slots[position].create(earlier.kept_as, tree) as draft,
        ):
            step_run = StepRun(step, earlier, workspace, draft)

            def run(run_job: RunJob) -> Outcome:
                if tracked := step_run.tracked_output():
                    return _refusal(f"the tree has its own {tracked}, which the step's `outputs` would hide")
                outcome = run_job(sources.layers.launcher_for(workspace), step_run.job(cancel))
                if outcome.exit == 0 and not step_run.keep_outputs(outcome):
                    outcome.exit = 1
                return outcome

            if self.recorder:
                outcome = self.recorder(position, key, tree, run)
            else:
                outcome = run(lambda launcher, job: launcher.run(job))
            if outcome.ending == "cancelled":
                raise Cancelled
            if outcome.exit != 0:
                outcome.output.add(self._explain(position, outcome).encode(errors="replace"))
                self._failures[key, tree] = outcome
                raise SetupFailed(outcome)

    def _explain(self, position: int, outcome: Outcome) -> str:
        step = self._steps[position]
        command = printable(step.run.strip().partition("\n")[0][:200])
        text = f"\nSordino: the environment could not be built. Set-up step {position + 1} (`{command}`) "
        if outcome.ending == "timeout":
            return text + f"ran past its {step.timeout} s. Raise its `timeout` in sordino.yaml.\n"
        text += "failed."
        if not self._mirrors:
            text += " It had no network: to let it fetch packages, list `mirrors` in the site's profile."
        return text + "\n"


def _refusal(message: str) -> Outcome:
    outcome = Outcome(exit=1)
    outcome.output.add(os.fsencode(f"{message}\n"))
    return outcome


@contextmanager
def _one_at_a_time(slot: Slot, cancel: threading.Event) -> Iterator[None]:
    """Wait until no other job, in any run, is building in this slot. It may be building the same thing."""
    while True:
        slot.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(slot.folder, fcntl.LOCK_EX) as is_held:
            if is_held:
                yield
                return
        if cancel.wait(POLL_SECONDS):
            raise Cancelled
