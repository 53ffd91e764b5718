"""Chooses which of the new files that an ignore rule kept out of a change are named to the user."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sordino._verify.text import encode_path, printable

MAX_NAMED = 20
MAX_NAME = 200
_CACHE_FOLDERS = re.compile(
    r"__pycache__|__pypackages__|node_modules|bower_components|htmlcov|\.nyc_output|.+\.egg-info|\.eggs"
    r"|\.(venv|tox|nox|hypothesis|pyre|pytype|ipynb_checkpoints|gradle|kotlin|dart_tool|terraform)"
    r"|\.(npm|pnpm-store|turbo|vite|next|nuxt|svelte-kit|angular|ccache)|\.(.+[-_])?cache"
)
_CACHE_FILES = re.compile(r".+\.(py[co]|class|elc|tsbuildinfo)|\.(eslint|stylelint)cache|\.coverage(\..+)?|\.DS_Store")
# A folder of any name says with one of these that it is a cache, or a virtual environment.
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")


@dataclass(frozen=True)
class Ignored:
    """How many files were left out, and printable names for the first few."""

    count: int = 0
    names: tuple[str, ...] = ()


def without_caches(top: Path, paths: Iterable[str]) -> list[str]:
    """Return the paths below `top` that are neither a tool's cache nor inside one."""

    @cache
    def is_cache(folder: str) -> bool:
        if _CACHE_FOLDERS.fullmatch(os.path.basename(folder)):
            return True
        return any(os.path.lexists(f"{top}/{folder}/{marker}") for marker in _CACHE_MARKERS)

    return [
        path
        for path in paths
        if not _CACHE_FILES.fullmatch(os.path.basename(path)) and not any(map(is_cache, _folders_of(path)))
    ]


def choose_names(paths: list[str], is_in_change: Callable[[str], bool]) -> Ignored:
    """Name the files, taking turns among the ignored folders so that a large one cannot crowd out the others.

    `is_in_change` tells whether a folder is in the tree that would land.
    """
    taken: Counter[str] = Counter()
    turns = []
    for path in sorted(paths):
        ignored_folders = (folder for folder in _folders_of(path) if not is_in_change(folder))
        group = next(ignored_folders, f"*{os.path.splitext(path)[1]}")
        turns.append((taken[group], path))
        taken[group] += 1
    chosen = sorted(path for _, path in sorted(turns)[:MAX_NAMED])
    return Ignored(len(paths), tuple(printable(encode_path(os.fsencode(path)))[:MAX_NAME] for path in chosen))


def _folders_of(path: str) -> list[str]:
    """Return the folders that hold a path, the outermost first."""
    return [path[: slash.start()] for slash in re.finditer("/", path)]
