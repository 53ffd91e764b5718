"""Runs one set-up step in a sandbox, and moves its outputs to where they are kept."""

import json
import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sordino._verify.globs import matches
from sordino.config.setup import SetupStep
from sordino.repo.workspace import Workspace
from sordino.sandbox.launcher import Job, Launcher, Layer, Outcome, WritableMount
from sordino.sandbox.layers.copies import CannotCopy, copy_tree, make_readable

from .environment import Environment, Part, is_output, part_of, target_of

_LISTING = "outputs.json"  # The outputs' names. Each is kept under its position in that list.
_MAX_DEPTH, _MAX_LENGTH = 30, 500  # Of a path that a wildcard is tried on.
MAX_OUTPUTS = 1000

RunJob = Callable[[Launcher, Job], Outcome]


class SetupFailed(Exception):
    """An environment could not be built. The outcome's output says why."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class _Unusable(Exception):
    """A step's outputs cannot be kept."""


def kept_parts(folder: Path, repo: Path) -> list[Part]:
    """Return the outputs that a step left in a kept folder."""
    names = json.loads((folder / _LISTING).read_bytes())
    return [
        part_of(name, Layer(str(folder / str(number)), target_of(name, repo)), repo)
        for number, name in enumerate(names)
    ]


def _is_wildcard(output: str) -> bool:
    return "*" in output or "?" in output


def _is_plain_path(top: Path, name: str) -> bool:
    """Return whether a path is a folder or a regular file, with no link on the way to it or at its end."""
    path = top / name
    return (os.path.isdir(path) or os.path.isfile(path)) and os.path.realpath(path) == str(top.resolve() / name)


def _find_outputs(top: Path, outputs: Sequence[str], skipped: Sequence[str] = ()) -> Iterator[str]:
    """Yield the paths in a workspace that are outputs. A wildcard matches only folders, and the outermost of those."""
    for output in outputs:
        if not _is_wildcard(output) and _is_plain_path(top, output):
            yield output
    patterns = list(filter(_is_wildcard, outputs))
    pending = [""] if patterns else []
    for prefix in pending:
        for entry in sorted(os.scandir(top / prefix), key=lambda entry: entry.name):
            path = prefix + entry.name
            if not entry.is_dir(follow_symlinks=False) or entry.name == ".git" or path in (*outputs, *skipped):
                continue
            if any(matches(pattern, path, below=False) for pattern in patterns):
                yield path
            elif path.count("/") < _MAX_DEPTH and len(path) < _MAX_LENGTH:
                pending.append(f"{path}/")


class StepRun:
    """One run of a step. `draft` is the folder that is kept if it passes."""

    def __init__(self, step: SetupStep, earlier: Environment, workspace: Workspace, draft: Path) -> None:
        self._step = step
        self._repo = earlier.mounts.repo
        self._workspace = workspace
        self._draft = draft
        # What an earlier step made under the same name is copied, so that this step can add to it.
        self._continued = [part for part in earlier.parts if is_output(step.outputs, part.name)]
        self._earlier = replace(earlier, parts=[part for part in earlier.parts if part not in self._continued])
        self._variables = earlier
        layered = [part.name for part in self._earlier.parts]
        # Most outputs are written in the workspace, since tools remove and rename them. These need a mount.
        self._mounted = [
            output
            for output in step.outputs
            if output.startswith("~/") or (not _is_wildcard(output) and is_output(layered, output))
        ]
        self._in_workspace = [output for output in step.outputs if output not in self._mounted]
        self._tracked = list(_find_outputs(workspace.path, self._in_workspace))
        self._layered = layered

    def run(self, launcher: Launcher, cancel: threading.Event, run_job: RunJob) -> Outcome:
        """Run the step. If its exit status is 0, its outputs are in the draft."""
        outcome = Outcome()
        try:
            # A wildcard simply passes over the folders that the tree has.
            if tracked := next((name for name in self._tracked if name in self._in_workspace), None):
                raise _Unusable(f"the tree has its own {tracked}, which the step's `outputs` would hide")
            outcome = run_job(launcher, self._job(cancel))
            if outcome.exit == 0:
                self._keep_outputs(outcome)
        except (_Unusable, CannotCopy) as error:
            outcome.exit = 1
            outcome.output.add(f"\nSordino: {error}\n".encode(errors="replace"))
        return outcome

    def _job(self, cancel: threading.Event) -> Job:
        """Prepare the outputs' folders, and return the job that runs the step."""
        places = {name: self._draft / str(number) for number, name in enumerate(self._mounted)}
        for part in self._continued:
            place = places.get(part.name, self._workspace.path / part.name)
            has_parent = part.name in places or _is_plain_path(self._workspace.path, os.path.dirname(part.name))
            if has_parent and not os.path.lexists(place):
                copy_tree(part.layer.source, place)
        for place in places.values():
            place.mkdir(exist_ok=True)
        writable = [WritableMount(place, target_of(name, self._repo)) for name, place in places.items()]
        argv = ["/bin/sh", "-c", self._step.run]
        binds = self._workspace.binds()
        job = Job(argv, self._workspace.path, self._step.timeout, cancel, binds=binds, writable=writable)
        job = self._variables.give_to(job, self._step.cwd, may_install=True)
        return replace(job, layers=[part.layer for part in self._earlier.parts])

    def _keep_outputs(self, outcome: Outcome) -> None:
        top = self._workspace.path
        make_readable(top)
        make_readable(self._draft)
        found = dict.fromkeys(_find_outputs(top, self._in_workspace, [*self._tracked, *self._layered]))
        made = [name for name in found if not any(str(parent) in found for parent in Path(name).parents)]
        if len(made) > MAX_OUTPUTS:
            raise _Unusable(f"the step's `outputs` match more than {MAX_OUTPUTS} folders. Name fewer")
        for number, name in enumerate(made, len(self._mounted)):
            os.rename(top / name, self._draft / str(number))
        for output in self._in_workspace:
            if not _is_wildcard(output) and not is_output(made, output):
                outcome.output.add(f"\nSordino: the step did not make its output {output}.\n".encode(errors="replace"))
        (self._draft / _LISTING).write_text(json.dumps([*self._mounted, *made]))
        # After a power cut, a half-written environment must not be found under its key.
        subprocess.run(["sync", "-f", str(self._draft)], check=True)
