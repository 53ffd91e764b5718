"""Finds a project's Python virtual environments, wherever their tools keep them. None of their programs is run."""

import json
import os
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote, urlsplit

_MAX_READ = 1 << 22
_SOURCE_ROOTS = ("src", "lib", "python", ".")
# Careless wheels install these, so having one in common with an environment says nothing.
_COMMON_NAMES = {"test", "tests", "doc", "docs", "examples", "scripts", "setup.py", "conftest.py", "__init__.py"}


def _from_variable(variable: str, default: Path) -> Path:
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else default


def _newest_first(folders: Iterator[Path]) -> list[Path]:
    return sorted(folders, key=lambda folder: folder.stat().st_mtime, reverse=True)


def _of_poetry(project: Path) -> list[Path]:
    """Poetry names an environment NAME-HASH-pyVERSION, where the hash is of the project's path."""
    cache = _from_variable("POETRY_CACHE_DIR", _from_variable("XDG_CACHE_HOME", Path.home() / ".cache") / "pypoetry")
    digest = urlsafe_b64encode(sha256(bytes(project.resolve())).digest()).decode()[:8]
    return _newest_first(_from_variable("POETRY_VIRTUALENVS_PATH", cache / "virtualenvs").glob(f"*-{digest}-py*"))


def _of_pipenv(project: Path) -> list[Path]:
    """Pipenv and virtualenvwrapper write the project's path into the environment's `.project`."""
    data = _from_variable("XDG_DATA_HOME", Path.home() / ".local/share")
    markers = _from_variable("WORKON_HOME", data / "virtualenvs").glob("*/.project")
    return _newest_first(marker.parent for marker in markers if _read(marker).strip() == bytes(project))


def find_environments(project: Path, is_root: bool) -> list[Path]:
    """Return a project's environments. The first is the one whose programs go on PATH."""
    places = [project / name for name in (".venv", "venv", "env", ".env")]
    if is_root and (chosen := os.environ.get("UV_PROJECT_ENVIRONMENT")):
        places.insert(0, Path(os.path.normpath(project / chosen)))
    found = [place for place in places if is_environment(place)]
    return list(dict.fromkeys(found)) or list(filter(is_environment, [*_of_poetry(project), *_of_pipenv(project)]))[:1]


def is_environment(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def site_packages(environment: Path) -> list[Path]:
    return sorted(environment.glob("lib/*/site-packages"))


def _read(path: Path) -> bytes:
    """Return the start of a regular file, or nothing. A sandbox may have made it, so it may be anything."""
    if path.is_symlink() or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.read(_MAX_READ)


def _copied_from(info: Path) -> Path | None:
    """Return the folder that a package was installed from, if it was copied and not linked (PEP 610)."""
    try:
        origin = json.loads(_read(info / "direct_url.json"))
        is_copy = not origin["dir_info"].get("editable")
        return Path(os.path.normpath(unquote(urlsplit(origin["url"]).path))) if is_copy else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _has_copy(packages: Path, root: Path) -> bool:
    """Return whether a module of a source folder is also among the installed packages, under the same name."""
    for name in set(os.listdir(root)) - _COMMON_NAMES:
        if not os.path.lexists(packages / name):
            continue
        modules = [root / name] if name.endswith(".py") else (root / name).glob("**/*.py")
        if any(os.path.isfile(packages / module.relative_to(root)) for module in modules):
            return True
    return False


def shadowed_sources(environment: Path, repo: Path, own_project: str) -> list[Path]:
    """Return the repository's source folders of which the environment holds a copy, as after `pip install .`.

    Unless these come first on Python's path, a gate would test that copy and not the change.
    """
    found = []
    # A wheel does not say where it came from, so the modules of the environment's own project are compared by name.
    for root in (repo / own_project / name for name in _SOURCE_ROOTS):
        is_source = os.path.isdir(root) and os.access(root, os.R_OK) and not os.path.exists(root / "__init__.py")
        if is_source and any(_has_copy(packages, root) for packages in site_packages(environment)):
            found.append(root)
    for info in (info for folder in site_packages(environment) for info in sorted(folder.glob("*.dist-info"))):
        project = _copied_from(info)
        if project is None or not project.is_relative_to(repo):
            continue
        listed = (line.partition(",")[0] for line in _read(info / "RECORD").decode(errors="replace").splitlines())
        modules = [path for path in listed if path.endswith(".py") and not path.startswith((".", "/"))][:20]
        roots = (project / name for name in _SOURCE_ROOTS)
        found += [root for root in roots if any(os.path.isfile(root / path) for path in modules)][:1]
    return list(dict.fromkeys(found))
