"""Turns the projects of a repository into set-up steps, gates and notes for the user."""

import posixpath
import re
from dataclasses import dataclass, field

from .folder import Repository
from .paths import concerning_paths
from .projects import FoundProject, find_projects, is_inside, is_plain
from .stack import Gate

Settings = dict[str, str | list[str]]


@dataclass
class Item:
    """One step or gate of the config."""

    title: str  # Of its project.
    settings: Settings
    is_comment: bool = False  # It cannot work here yet.


@dataclass
class Proposal:
    setup: list[Item] = field(default_factory=list)
    gates: list[Item] = field(default_factory=list)
    mounts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _title(project: FoundProject) -> str:
    return project.stack.title + (f", in {project.folder.name}" if project.folder.name else "")


def _item(project: FoundProject, settings: Settings, is_comment: bool = False) -> Item:
    return Item(_title(project), {key: value for key, value in settings.items() if value}, is_comment)


def _untracked(project: FoundProject, names: list[str]) -> list[str]:
    """Return these paths from the root, without any that a layer could not cover because git tracks it."""
    paths = [project.folder.from_root(name) for name in map(project.expand, names) if name]
    tracked = project.folder.repository.modes
    return [path for path in paths if path not in tracked and not any(is_inside(each, path) for each in tracked)]


def _version_module(project: FoundProject) -> str | None:
    """Return the untracked module that installing the project writes its version into.

    It becomes a mount, and what `init` writes is trusted. So the repository can name no other kind of file here.
    """
    for path in _untracked(project, [project.stack.generated]):
        is_inside_root = is_plain(path) and posixpath.normpath(f"/{path}") == f"/{path}"
        if is_inside_root and re.fullmatch(r"_*version_*\.py", posixpath.basename(path)):
            return path
    return None


def _add_step(proposal: Proposal, project: FoundProject) -> None:
    folder, step = project.folder, project.step
    version = _version_module(project)
    if version and folder.repository.is_plain_file(version):
        proposal.mounts.append(version)
    if step is None:
        return
    inputs = [pattern for pattern in map(project.expand, step.inputs) if pattern and any(folder.matching([pattern]))]
    outputs = _untracked(project, step.outputs)
    if not outputs:
        proposal.notes.append(f"{_title(project)}: git tracks what installing it makes, so no set-up is proposed.")
        return
    settings: Settings = {
        "run": project.expand(step.run),
        "cwd": folder.name,
        "inputs": list(map(folder.from_root, inputs)),
        "outputs": [*outputs, version] if version else outputs,
    }
    proposal.setup.append(_item(project, settings))


def _gate_name(proposal: Proposal, project: FoundProject, gate: Gate) -> str:
    """Return a name such as `tests`, or `web-tests` in a sub-folder. One that is taken also gets the family."""
    taken = {str(item.settings["name"]) for item in proposal.gates}
    place = re.sub(r"[^A-Za-z0-9]+", "-", project.folder.name)[-60:].strip("-")
    family = project.stack.family
    choices = ([place, gate.name], [place, family, gate.name], [place, family, gate.name, str(len(taken))])
    return next(name for name in ("-".join(filter(None, words)) for words in choices) if name not in taken)


def _add_gate(proposal: Proposal, project: FoundProject, gate: Gate, paths: list[str]) -> None:
    name = _gate_name(proposal, project, gate)
    is_lacking = not project.folder.holds(gate.needs)
    if is_lacking:
        result = "is written as a comment" if gate.optional else "cannot pass yet"
        proposal.notes.append(f"The gate {name} {result}: {project.expand(gate.lacking)}")
    settings: Settings = {
        "name": name,
        "run": project.expand(gate.run),
        "cwd": project.folder.name,
        "paths": paths,
        "junit": project.expand(gate.junit or ""),
        "caches": _untracked(project, gate.caches),
    }
    proposal.gates.append(_item(project, settings, is_lacking and gate.optional))


def propose(repository: Repository) -> Proposal:
    """Return the steps and gates that suit the projects in a repository."""
    proposal = Proposal()
    projects = find_projects(repository)
    paths = concerning_paths(repository, [project.folder.name for project in projects if project.folder.name])
    for project in projects:
        _add_step(proposal, project)
        for gate in project.gates:
            _add_gate(proposal, project, gate, paths.get(project.folder.name) or [])
        notes = (note for note in project.stack.notes if project.folder.holds(note.when))
        proposal.notes += [f"{_title(project)}: {project.expand(note.text)}" for note in notes]
    proposal.notes += repository.notes
    if not projects and repository.checkout.git("ls-files", "--others", "--exclude-standard", "--directory"):
        proposal.notes.append("Only the files that git tracks were read. Commit the others, since gates need them too.")
    return proposal
