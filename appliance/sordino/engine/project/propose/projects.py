"""Finds the projects in a repository: the folders that have a stack, each with the gates that it offers."""

import fnmatch
import posixpath
import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from .folder import Folder, Repository
from .stack import Gate, Stack, Step, stacks

MAX_FOLDERS = 40
# A manifest below a folder with one of these names is not that of the repository's own code.
_NOT_ITS_OWN = re.compile(
    r"\..*|docs?|(?:examples?|samples?|demos?|templates?|bench(?:es|marks?)?|fuzz(?:ing)?|contrib|node_modules"
    r"|_*fixtures_*|test[-_]?data|vendor(?:ed)?|third[-_]?party|3rdparty|external|extern|deps)",
    re.IGNORECASE,
)
_OF_TESTS = re.compile(r"_*tests?_*|testing|spec|e2e", re.IGNORECASE)
_PLAIN_PATH = re.compile(r"[\w.@+/-]+(?: [\w.@+][\w.@+/-]*)*(?<!/)")


def is_plain(path: str) -> bool:
    """Return whether a path can be written in a config as it is, with no character that has a meaning there."""
    return bool(_PLAIN_PATH.fullmatch(path)) and "/ " not in path and path.isprintable()


def is_inside(path: str, folder: str) -> bool:
    """Return whether a path is below a folder. The root is ""."""
    return path != folder and (not folder or path.startswith(f"{folder}/"))


def _fill(text: str, values: dict[str, str]) -> str:
    return re.sub(r"%\{(\w+)\}", lambda found: values[found[1]], text)


@dataclass
class FoundProject:
    stack: Stack
    folder: Folder

    @cached_property
    def _variables(self) -> dict[str, str]:
        values: dict[str, str] = {}
        for name, options in self.stack.variables.items():
            values[name] = ""
            for option in options:
                match = self.folder.match(option.when)
                if match is None:
                    continue
                words = match.split() if option.paths else [match]
                if option.paths and not all(map(self.folder.tracks, words)):
                    continue
                # They come from the repository, and each must stay one word that is no option.
                quoted = shlex.join(f"./{word}" if word.startswith("-") else word for word in words)
                values[name] = _fill(option.value, values | {"match": quoted})
                break
        return values

    def expand(self, text: str) -> str:
        """Return a text of the stack with its variables filled in."""
        return _fill(text, self._variables).strip()

    @cached_property
    def covers_inner(self) -> bool:
        return self.folder.holds(self.stack.covers)

    @cached_property
    def step(self) -> Step | None:
        return next((step for step in self.stack.setup if self.folder.holds(step.when)), None)

    @cached_property
    def gates(self) -> list[Gate]:
        chosen: dict[str, Gate] = {}
        for gate in self.stack.gates:
            if gate.name not in chosen and self.folder.holds(gate.when):
                chosen[gate.name] = gate
        return list(chosen.values())


def _marked_folders(repository: Repository) -> list[str]:
    """Return the root and the folders that have a stack's marker, each after those that it is inside."""
    markers = {marker for stack in stacks() if stack.place != "root" for marker in stack.markers}
    is_marker = re.compile("|".join(map(fnmatch.translate, markers))).match
    folders = {posixpath.dirname(path) for path in repository.files if is_marker(posixpath.basename(path))}
    own = (name for name in folders if not any(map(_NOT_ITS_OWN.fullmatch, name.split("/"))))
    return sorted({"", *own}, key=lambda name: name.split("/"))


def _may_be_in(stack: Stack, folder: Folder, outer: list[FoundProject]) -> bool:
    """Return whether a folder has a project of this stack. `outer` has the projects that it is inside."""
    if folder.name and stack.place == "root":
        return False
    if stack.place != "anywhere" and any(map(_OF_TESTS.fullmatch, folder.name.split("/"))):
        return False
    if not (any(folder.matching(stack.markers)) and folder.holds(stack.when)):
        return False
    relatives = [project for project in outer if project.stack.family == stack.family]
    return folder.holds(stack.standalone) or not any(each.covers_inner for each in relatives)


def _candidates(repository: Repository) -> list[FoundProject]:
    """Return each folder's stacks, before it is known whether they offer a gate."""
    found: list[FoundProject] = []
    folders = set()
    for name in _marked_folders(repository):
        folder = Folder(repository, name, repository.files_in(name))
        outer = [project for project in found if is_inside(name, project.folder.name)]
        by_family: dict[str, Stack] = {}
        for stack in stacks():
            if stack.family not in by_family and _may_be_in(stack, folder, outer):
                by_family[stack.family] = stack
        if not by_family:
            continue
        if name and not is_plain(name):
            repository.notes.append(f"The folder {name} has an unusual name, so no gate is proposed for it.")
            continue
        folders.add(name)
        if len(folders) > MAX_FOLDERS:
            repository.notes.append(f"Gates are proposed for {MAX_FOLDERS} folders at most: none from {name} on.")
            break
        found += [FoundProject(stack, folder) for stack in by_family.values()]
    return found


def find_projects(repository: Repository) -> list[FoundProject]:
    """Return the projects that offer a gate or a set-up step, the outer ones first."""
    candidates = _candidates(repository)
    projects: list[FoundProject] = []
    for candidate in candidates:
        stack, name = candidate.stack, candidate.folder.name
        tested = [each.folder.name for each in projects if "tests" in (gate.name for gate in each.gates)]
        if stack.place == "outermost" and any(is_inside(name, outer) for outer in tested):
            continue
        # The tests of a project inside this one are not this one's.
        inner = tuple(
            f"{each.folder.name}/"
            for each in candidates
            if is_inside(each.folder.name, name) and each.stack.place != "outermost"
        )
        files = [path for path in candidate.folder.files if not candidate.folder.from_root(path).startswith(inner)]
        earlier = [gate.name for each in projects if each.folder.name == name for gate in each.gates]
        project = FoundProject(stack, Folder(repository, name, files, earlier))
        if project.gates or project.step:
            projects.append(project)
    for candidate in candidates:
        if _is_unchecked(candidate, projects):
            where = f"{candidate.stack.title}, in {candidate.folder.name}"
            repository.notes.append(f"{where}: no tests were found, so it has no gate. Add one that checks it.")
    return [each for each in projects if each.gates or _serves_another(each, projects)]


def _is_unchecked(candidate: FoundProject, projects: list[FoundProject]) -> bool:
    """Return whether a project in a sub-folder has no gate: of its own, below it, or of its family above it."""
    name = candidate.folder.name
    if not name or candidate.stack.place == "outermost":
        return False
    for other in projects:
        is_within = other.folder.name == name or is_inside(other.folder.name, name)
        is_above = is_inside(name, other.folder.name) and other.stack.family in (candidate.stack.family, "make")
        if other.gates and (is_within or is_above):
            return False
    return True


def _serves_another(project: FoundProject, projects: list[FoundProject]) -> bool:
    """Return whether a gate could use what a project installs, as `make test` may use a virtual environment."""
    name = project.folder.name
    return any(each.gates and each.folder.name == name and each.stack.family == "make" for each in projects)
