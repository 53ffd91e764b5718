"""Skill packs: folders with a SKILL.md. A brief lists each one's description, and the agent may read the rest."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from pydantic import ConfigDict

from sordino._verify.policy.decisions import digest
from sordino._verify.text import decode_saved
from sordino.config.fields import Name, Text
from sordino.config.yamlfile import Document, Model, parse_yaml
from sordino.errors import SordinoError
from sordino.sandbox.mounts import INSIDE

SHIPPED = Path(__file__).with_name("skills")
MOUNTED = f"{INSIDE}/skills"
MAX_FILES = 1000
MAX_BYTES = 16 << 20
MAX_DESCRIPTION = 1024
_MAX_DEPTH = 5  # Of a skill below a folder of skills.
_MANIFEST = "SKILL.md"
_KEPT = "kept-skills"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n.*?^(?=---[ \t]*$)", re.DOTALL | re.MULTILINE)


class _FrontMatter(Model):
    model_config = ConfigDict(extra="ignore")  # Other tools add keys of their own.
    name: Name
    description: Text


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    files: dict[str, tuple[bool, bytes]]  # Whether each is executable, and its bytes.
    digest: str

    def copy_to(self, folder: Path) -> None:
        for name, (executable, data) in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            (folder / name).chmod(0o755 if executable else 0o644)


@dataclass(frozen=True)
class Links:
    """Which links a skill may have. One that led anywhere could bring any file of the host into a sandbox."""

    top: Path  # A link must lead to something below this folder.
    is_shared: Callable[[Path], bool] = lambda _: True  # Whether a link inside a skill may lead to this file.

    def target_of(self, link: Path) -> Path:
        """Return where a link leads. Raises if it may not be followed."""
        target = Path(os.path.realpath(link))
        top = self.top.resolve()
        if not target.exists():
            raise SordinoError(f"{link} is a link that leads to nothing. Correct it.")
        if top not in target.parents or ".git" in target.relative_to(top).parts:
            raise SordinoError(f"{link} is a link that leads out of {self.top}. Copy its target in.")
        if link.parent.resolve().is_relative_to(target):
            raise SordinoError(f"{link} is a link to a folder that holds it. Remove it.")
        return target


def _files(pack: Path, links: Links) -> Iterator[tuple[str, tuple[bool, bytes]]]:
    """Yield a pack's files, with the content of each link's target."""
    size = 0
    real_pack = pack.resolve()
    pending = [pack]
    for path in pending:
        if path != pack and path.is_symlink():
            links.target_of(path)
        if path.is_dir():
            pending += (path / name for name in sorted(os.listdir(path)) if name not in (".git", "__pycache__"))
        elif not path.is_file():
            raise SordinoError(f"{path} is a special file, which a skill may not hold. Remove it.")
        size += path.stat().st_size
        if size > MAX_BYTES or len(pending) > MAX_FILES:
            raise SordinoError(f"the skill {pack} exceeds {MAX_FILES} files or {MAX_BYTES >> 20} MiB. Make it smaller.")
        if path.is_file():
            if not path.resolve().is_relative_to(real_pack) and not links.is_shared(path.resolve()):
                raise SordinoError(f"{path} leads to a file that is not committed. Commit it, or copy it in.")
            yield str(path.relative_to(pack)), (bool(path.stat().st_mode & 0o100), path.read_bytes())


def _read(pack: Path, links: Links) -> Skill:
    files = dict(_files(pack, links))
    manifest = pack / _MANIFEST
    if _MANIFEST not in files:
        raise SordinoError(f"{manifest} is not a file. Make it one.")
    try:
        front = _FRONT_MATTER.match(decode_saved(files[_MANIFEST][1]))
    except UnicodeDecodeError:
        raise SordinoError(f"{manifest} is not UTF-8 text. Save the file as UTF-8.") from None
    if front is None:
        raise SordinoError(f"{manifest}, line 1: start with `name` and `description`, between two lines of ---.")
    fields = parse_yaml(Document(str(manifest), front[0])).parse(_FrontMatter)
    hashes = {name: sha256(data).hexdigest() for name, (_, data) in files.items()}
    return Skill(fields.name, " ".join(fields.description.split())[:MAX_DESCRIPTION], files, digest(hashes))


class _Search:
    """Finds the skills in a folder and in those below it."""

    def __init__(self, links: Links, skipped: list[str]) -> None:
        self.found: dict[str, Skill] = {}
        self._links = links
        self._skipped = skipped
        self._seen: set[Path] = set()

    def visit(self, folder: Path, depth: int) -> bool:
        """Add the skill that a folder is, or else those below it. Return whether it had any, whether usable or not."""
        try:
            if folder.is_symlink():
                self._links.target_of(folder)
            if folder.resolve() in self._seen:  # A link has led here already.
                return True
            self._seen.add(folder.resolve())
            if os.path.lexists(folder / _MANIFEST):
                self._add(folder)
                return True
            below = _subfolders(folder) if depth < _MAX_DEPTH else []
        except SordinoError as error:
            self._skipped.append(" ".join(str(error).split("\n")))
        except OSError as error:
            self._skipped.append(f"{error.filename}: {error.strerror}. Check its permissions.")
        else:
            return sum(self.visit(each, depth + 1) for each in below) > 0
        return True

    def _add(self, pack: Path) -> None:
        skill = _read(pack, self._links)
        if self.found.setdefault(skill.name, skill).digest != skill.digest:
            raise SordinoError(f"{pack} has the name `{skill.name}`, as a skill before it does. Rename one of them.")


def _subfolders(folder: Path) -> list[Path]:
    """Return the folders in a folder that are not hidden, and the links that lead to one or to nothing."""
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "__pycache__")))
    return [path for path in visible if os.path.isdir(path) or not os.path.exists(path)]


def read_skills(folder: Path, links: Links, skipped: list[str]) -> dict[str, Skill]:
    """Return the skills below a folder, by name. For each that cannot be used, `skipped` gets the reason."""
    search = _Search(links, skipped)
    for each in _subfolders(folder) if folder.is_dir() else ():
        if not search.visit(each, 1):
            skipped.append(f"{each / _MANIFEST} is missing. Add it, in capitals as here, or move the folder out.")
    return search.found


def store_skill(skill: Skill, home: Path) -> None:
    """Store a copy under its digest, so that a run can be resumed or replayed after the skill has been edited."""
    folder = home / _KEPT / skill.digest
    if folder.exists():
        return
    temporary = folder.with_name(f".{os.urandom(8).hex()}")
    skill.copy_to(temporary)
    try:
        temporary.rename(folder)
    except OSError:
        if not folder.exists():
            raise
        shutil.rmtree(temporary)  # Another run was first.


def stored_skill(wanted: str, home: Path) -> Skill | None:
    """Return the stored skill with this digest, or None if it is missing or has changed."""
    folder = home / _KEPT / wanted
    if not folder.exists():
        return None
    skill = _read(folder, Links(folder))
    return skill if skill.digest == wanted else None
