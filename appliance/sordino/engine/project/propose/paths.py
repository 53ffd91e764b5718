"""Works out which files concern each project of a monorepo.

A project is concerned by every file, except those of the other projects that it does not refer to. So code that is
in no project counts for all of them.
"""

import os
import posixpath
import re
from collections.abc import Sequence

from sordino.repo.store import names

from .folder import Repository
from .projects import is_inside, is_plain

_MAX_PATTERNS = 24  # A longer list would be hard to keep right, so the gate then runs for every change.
_PROSE = (".md", ".markdown", ".rst", ".adoc")
_SHARED = ""  # Stands for the files that are in no project.


def _owner(path: str, folders: Sequence[str]) -> str:
    return next((folder for folder in folders if path == folder or is_inside(path, folder)), _SHARED)


def _referring_files(repository: Repository, folder: str) -> list[str]:
    """Return the files that seem to name a folder: as in ../lib, ("..", "lib"), parent / "lib" or libs/lib."""

    def literal(text: str) -> str:
        return re.sub(r"[.+]", r"[\g<0>]", text)

    name = literal(posixpath.basename(folder))
    end = "([^[:alnum:]_-]|$)"
    patterns = [rf"""[.][.][/\\"'](.*[/\\"'])?{name}{end}""", f"""(parent|dirname|root).*["'/]{name}["'/]"""]
    if "/" in folder:
        patterns.append(literal(folder) + end)
    options = [word for pattern in patterns for word in ("-e", pattern)]
    found = names(repository.checkout.git.run("grep", "--no-color", "-lzIiE", *options, ok=(0, 1))[1])
    return [path for path in found if not path.endswith(_PROSE)]


def _uses(repository: Repository, folders: Sequence[str]) -> dict[str, set[str]]:
    """Return the projects that each one refers to. Every one is taken to use the shared files."""
    uses = {folder: {_SHARED} for folder in (_SHARED, *folders)}
    for folder in folders:
        for path in _referring_files(repository, folder):
            # Shared settings such as CI's name every project, and do not make one use another.
            if not (_owner(path, folders) == _SHARED and path.startswith(".")):
                uses[_owner(path, folders)].add(folder)
    for path, mode in repository.modes.items():
        if mode == "120000" and (repository.root / path).is_symlink():
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.readlink(repository.root / path)))
            below = (folder for folder in folders if target == "." or is_inside(folder, target))
            uses[_owner(path, folders)] |= {_owner(target, folders), *below}
    return uses


def _all_but(repository: Repository, excluded: Sequence[str]) -> list[str] | None:
    """Return patterns for all that is tracked outside these folders, or None if they would be too many or odd."""
    above = {folder.rsplit("/", up)[0] for folder in excluded for up in range(1, folder.count("/") + 1)}
    kept = set()
    for path in repository.modes:
        steps = path.split("/")
        leading = ("/".join(steps[: depth + 1]) for depth in range(len(steps)))
        top = next(step for step in leading if step not in above)
        if top not in excluded and "." not in posixpath.basename(top):
            kept.add(top)
    if len(kept) + len(above) > _MAX_PATTERNS or not all(map(is_plain, kept)):
        return None
    # A pattern also covers all that is below what it matches, so `*` would be every file. `*.*` has most new files.
    named = (f"{top}/**" if top not in repository.modes else top for top in sorted(kept))
    return [*named, "*.*", *(f"{folder}/*.*" for folder in sorted(above))]


def concerning_paths(repository: Repository, folders: Sequence[str]) -> dict[str, list[str] | None]:
    """Return the `paths` for the gates in each of these sub-folders, or None where every change concerns them."""
    outermost = sorted({name for name in folders if not any(is_inside(name, other) for other in folders)})
    if len(outermost) < 2:
        return dict.fromkeys(folders)
    uses = _uses(repository, outermost)
    found = {}
    for folder in outermost:
        reached = [folder]
        for user in reached:
            reached += sorted(uses[user].difference(reached))
        excluded = [other for other in outermost if other not in reached]
        found[folder] = _all_but(repository, excluded) if excluded else None
    return {folder: found[_owner(folder, outermost)] for folder in folders}
