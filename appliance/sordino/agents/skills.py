"""Skill packs: folders with a SKILL.md. A brief lists each one's description, and the agent may read the rest."""

import os
import re
import shutil
from collections.abc import Iterator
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


def _files(pack: Path) -> Iterator[tuple[str, tuple[bool, bytes]]]:
    """Yield a pack's files. Links are refused, since one could bring any file of the host into a sandbox."""
    size = 0
    pending = [pack]
    for path in pending:
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise SordinoError(f"{path} is a link or a special file, and a skill may hold neither. Copy the file in.")
        if path.is_dir():
            pending += (path / name for name in sorted(os.listdir(path)) if name not in (".git", "__pycache__"))
        size += path.stat().st_size
        if size > MAX_BYTES or len(pending) > MAX_FILES:
            raise SordinoError(f"the skill {pack} exceeds {MAX_FILES} files or {MAX_BYTES >> 20} MiB. Make it smaller.")
        if path.is_file():
            yield str(path.relative_to(pack)), (bool(path.stat().st_mode & 0o100), path.read_bytes())


def _read(pack: Path) -> Skill:
    files = dict(_files(pack))
    manifest = pack / "SKILL.md"
    if "SKILL.md" not in files:
        raise SordinoError(f"{manifest} is missing. Add it, in capitals as here, or move the folder out.")
    try:
        front = _FRONT_MATTER.match(decode_saved(files["SKILL.md"][1]))
    except UnicodeDecodeError:
        raise SordinoError(f"{manifest} is not UTF-8 text. Save the file as UTF-8.") from None
    if front is None:
        raise SordinoError(f"{manifest}, line 1: start with `name` and `description`, between two lines of ---.")
    fields = parse_yaml(Document(str(manifest), front[0])).parse(_FrontMatter)
    hashes = {name: sha256(data).hexdigest() for name, (_, data) in files.items()}
    return Skill(fields.name, " ".join(fields.description.split())[:MAX_DESCRIPTION], files, digest(hashes))


def read_skills(folder: Path) -> dict[str, Skill]:
    found: dict[str, Skill] = {}
    if not folder.is_dir():
        return found
    for pack in sorted(folder.iterdir()):
        if pack.is_dir() and not pack.name.startswith("."):
            skill = _read(pack)
            if found.setdefault(skill.name, skill) is not skill:
                raise SordinoError(f"two skills in {folder} have the name `{skill.name}`. Rename one of them.")
    return found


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
    skill = _read(folder)
    return skill if skill.digest == wanted else None
