"""Finds what a project pins. Markers are not evaluated: a pin for another platform is audited too."""

import getopt
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sordino._verify.text import decode_saved, printable
from sordino.errors import SordinoError

from . import NEEDS_EXTRA

MAX_BYTES = 64 << 20
_KNOWN = re.compile(
    r"(.*/)?([^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt|pylock(\.[^/.]+)?\.toml|(uv|poetry|pdm|pipfile)\.lock)",
    re.IGNORECASE,
)
_FLAGS = "no-index pre prefer-binary require-hashes no-require-hashes"
_VALUED = """requirement constraint editable index-url pypi-url extra-index-url find-links trusted-host no-binary
    only-binary use-feature all-releases only-final hash config-settings global-option install-option"""
_OPTIONS = [*_FLAGS.split(), *(f"{name}=" for name in _VALUED.split())]


def _refuse(place: Path | str, fault: str) -> SordinoError:
    return SordinoError(printable(f"{place}: {fault}"))


def _find(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not path.is_dir():
            if _KNOWN.fullmatch(f"{folder.absolute().name}/{path.name}"):
                yield path
        elif not (path.is_symlink() or _is_third_party(path)):
            yield from _find(path)


def _is_third_party(folder: Path) -> bool:
    marked = any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    return marked or folder.name.startswith(".") or folder.name in ("node_modules", "site-packages")


def _text(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise _refuse(path, f"there is no file of at most {MAX_BYTES >> 20} MiB here. Check the path.")
    try:
        return decode_saved(path.read_bytes())
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _refuse(f"{path}:{line}", "this is not UTF-8 text. Save the file as UTF-8.") from None


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each logical line with its number. As in pip, continued lines are joined before comments are removed."""
    start = 0
    joined = ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        start = start or number
        is_comment = line.lstrip().startswith("#")
        if line.endswith("\\") and not is_comment:
            joined += line.strip("\\")
            continue
        if whole := re.split(r"(?:^|\s)#", joined + ("" if is_comment else line))[0].strip():
            yield start, whole
        start = 0
        joined = ""


class Project:
    """The packages that a project's files pin, and the gaps: requirements that cannot be audited."""

    def __init__(self, path: Path) -> None:
        self.pins: set[tuple[str, str]] = set()
        self.gaps: list[str] = []
        self.files: list[Path] = []
        self._root = (path if path.is_dir() else path.parent).resolve()
        files = _find(path) if path.is_dir() else [path]
        self._queue = [(file, False) for file in files]  # With whether each file holds only constraints.
        seen = set()
        for file, is_constraint in self._queue:
            if not file.exists():
                raise _refuse(file, "there is no such file or folder. Check the path.")
            key = (file.resolve(), file.parent.resolve(), is_constraint)
            if key not in seen:
                seen.add(key)
                if file not in self.files:
                    self.files.append(file)
                self._read(file, is_constraint)

    def _read(self, file: Path, is_constraint: bool) -> None:
        if file.name.lower() in ("pipfile.lock", "pdm.lock"):
            self.gaps.append(f"{file}: this format is not read. Export a requirements file, and name that")
        elif file.suffix.lower() in (".lock", ".toml") and not file.name.lower().startswith("requirements"):
            self._read_lock(file)
        else:
            for number, line in _lines(_text(file)):
                self._read_line(file, f"{file}:{number}", line, is_constraint)

    def _note_unpinnable(self, file: Path, place: str, folder: object) -> None:
        """Note a gap, unless the source is a folder of the project, whose own code has no advisories.

        A URL is never quoted, since it may hold a credential.
        """
        path = file.parent / folder if isinstance(folder, str) else None
        if not (path and path.is_dir() and path.resolve().is_relative_to(self._root)):
            self.gaps.append(f"{place}: this comes from a URL, an archive or an outside folder. Pin a release")

    def _read_line(self, file: Path, place: str, line: str, is_constraint: bool) -> None:
        wanted, *rest = re.split(r"(?:^|\s)(?=-)", line, maxsplit=1)
        try:
            options, extra_words = getopt.gnu_getopt(shlex.split("".join(rest)), "r:c:e:i:f:C:", _OPTIONS)
        except (getopt.GetoptError, ValueError) as error:
            raise _refuse(place, f"{error}. Write the line as pip reads it.") from None
        if extra_words:
            raise _refuse(place, "a word follows the options. Give each requirement a line of its own.")
        for option, value in options:
            if option in ("-e", "--editable"):
                self._note_unpinnable(file, place, value.partition("[")[0].removeprefix("file:"))
            elif option in ("-r", "--requirement", "-c", "--constraint"):
                if "://" in value:
                    self.gaps.append(f"{place}: a file at a URL is not fetched. Keep it in the project")
                elif (file.parent / value).is_file():
                    self._queue.append((file.parent / value, option in ("-c", "--constraint")))
                else:
                    raise _refuse(place, f"there is no file {file.parent / value}. Fix the path.")
        if re.match(r"\.|[^;@\s]*(/|\.whl|\.zip|\.tar\.gz)", wanted):
            self._note_unpinnable(file, place, re.split(r"[\[;]", wanted)[0].strip())
        elif wanted:
            self._read_requirement(file, place, wanted, is_constraint)

    def _read_requirement(self, file: Path, place: str, text: str, is_constraint: bool) -> None:
        try:
            from packaging.requirements import InvalidRequirement, Requirement
        except ModuleNotFoundError:
            raise SordinoError(f"this install cannot audit. {NEEDS_EXTRA}") from None
        try:
            wanted = Requirement(text.strip())
        except InvalidRequirement as error:
            cause = str(error).partition("\n")[0]
            raise _refuse(place, f"this is not a requirement ({cause}). Write NAME==VERSION.") from None
        exact = {
            clause.version
            for clause in wanted.specifier
            if clause.operator in ("==", "===") and "*" not in clause.version
        }
        self.pins |= {(wanted.name, version) for version in exact}
        if wanted.url:
            self._note_unpinnable(file, place, None)
        elif not (exact or is_constraint):
            self.gaps.append(f"{place}: {wanted.name} is not pinned. Write {wanted.name}==VERSION")

    def _read_lock(self, file: Path) -> None:
        try:
            lock = tomllib.loads(_text(file))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise _refuse(file, f"this is not TOML ({error}). Lock the project again.") from None
        is_pylock = "lock-version" in lock
        packages: Any = lock.get("packages" if is_pylock else "package")
        if not isinstance(packages, list) or str(lock.get("lock-version", lock.get("version", 1))).split(".")[0] != "1":
            raise _refuse(file, "this is not a pylock.toml, uv.lock or poetry.lock of a known version. Name one.")
        for number, package in enumerate(packages, 1):
            fields = package if isinstance(package, dict) else {}
            name = fields.get("name")
            source = fields.get("source", {})
            if not (isinstance(source, dict) and isinstance(name, str)):
                raise _refuse(file, f"package {number} has no name, or a damaged source. Lock the project again.")
            match package if is_pylock else source:
                case {"directory": {"path": folder}} | {"type": "directory", "url": folder}:
                    self._note_unpinnable(file, f"{file}: {name}", folder)
                case {"editable": folder} | {"virtual": folder} | {"directory": folder}:
                    self._note_unpinnable(file, f"{file}: {name}", folder)
                case {"vcs": _} | {"archive": _} | {"git": _} | {"path": _} | {"url": _} if (
                    source.get("type") != "legacy"  # Poetry's word for an index of the user's own.
                ):
                    self._note_unpinnable(file, f"{file}: {name}", None)
                case _ if isinstance(package.get("version"), str):
                    self.pins.add((name, package["version"]))
                case _:
                    self.gaps.append(f"{file}: {name} has no version. Lock the project again")
