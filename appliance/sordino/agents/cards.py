"""An agent's signed card: what program it is, with what model and rights."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from sordino import __version__
from sordino._verify.policy.cards import EXTENSION, base64url, header, payload, signing_input
from sordino._verify.policy.decisions import digest
from sordino._verify.records import Record
from sordino.home import store_file
from sordino.log.keys import Signer
from sordino.sandbox.programs import locate

from .catalog import Agent


def _sha256(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _installation(program: Path) -> Path | None:
    """The npm package or the virtual environment whose code a launcher starts."""
    for folder in reversed(program.resolve().parents):
        scoped = folder.parent.name[:1] == "@"
        if (folder.parent.parent if scoped else folder.parent).name == "node_modules" and folder.name[:1] != "@":
            return folder
    return next(
        (at.parent.parent for at in (program, program.resolve()) if (at.parent.parent / "pyvenv.cfg").exists()), None
    )


def _files(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir(follow_symlinks=False):
            yield entry
        elif entry.name != "__pycache__":  # Python rewrites these whenever it likes.
            yield from _files(entry.path)


def _folder_digest(folder: Path, cache: Path) -> str:
    """Kept for as long as no file's inode or ctime changes, which no program can prevent."""
    entries = [(entry, entry.stat(follow_symlinks=False)) for entry in _files(str(folder))]
    kept = cache / digest(
        [[entry.path, status.st_ino, status.st_size, status.st_ctime_ns] for entry, status in entries]
    )
    if not kept.exists():
        contents = (os.readlink(e) if e.is_symlink() else e.is_file() and _sha256(e.path) for e, _ in entries)
        names = (os.path.relpath(entry, folder) for entry, _ in entries)
        store_file(kept, digest(dict(zip(names, contents, strict=True))).encode())
    return kept.read_text()


def _version(program: Path, installation: Path | None) -> str:
    """From its package's own files. Asking the program would mean running it."""
    if installation and (installation / "package.json").is_file():
        try:
            return str(json.loads((installation / "package.json").read_bytes())["version"])[:100]
        except (ValueError, LookupError, TypeError):
            return "unknown"
    folders = [str(folder) for folder in installation.glob("lib/python*/site-packages")] if installation else []
    name = program.resolve().name
    owners = (found for found in metadata.distributions(path=folders) if name in found.entry_points.names)
    return next((owner.version[:100] for owner in owners), "unknown")


def program_claims(agent: Agent, repo: Path, home: Path, image: str | None = None) -> dict[str, str]:
    """No digest is claimed for a program that the repository holds, since an earlier task may change it."""
    if agent.script:
        return {"version": __version__, "program": _sha256(agent.script)}
    if image:  # Only a name that holds its digest pins anything.
        named = re.search(r"(?:^|@)sha256:([0-9a-f]{64})$", image)
        return {"version": "unknown"} | ({"program": named[1]} if named else {})
    return installed_claims(agent.program, repo, home)


def installed_claims(word: str, repo: Path, home: Path) -> dict[str, str]:
    program = locate(word, repo)
    installation = _installation(program) if program else None
    if program is None or (program.resolve().is_relative_to(repo) and installation is None):
        return {"version": "unknown"}
    claims = {"version": _version(program, installation), "program": _sha256(program)}
    return claims | ({"installation": _folder_digest(installation, home / "work/digests")} if installation else {})


def make_card(
    agent: Agent, program: dict[str, str], endpoint: Record | None, rights: list[str], signer: Signer
) -> Record:
    settings = digest([agent.recipe.model_dump(exclude_defaults=True), agent.settings.args, agent.settings.env])
    claims = {name: value for name, value in program.items() if name != "version"}
    claims |= {"adapter": agent.adapter, "settings": settings, "rights": "; ".join(rights)}
    claims |= {"model": endpoint["model"], "endpoint": endpoint["url"]} if endpoint else {}
    card = {
        "name": agent.name,
        "description": "A coding agent that runs in a Sordino sandbox.",
        "version": program["version"] or "unknown",
        "supportedInterfaces": [{"url": "urn:sordino:sandbox", "protocolBinding": EXTENSION, "protocolVersion": "1.0"}],
        "capabilities": {"extensions": [{"uri": EXTENSION, "params": claims}]},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/x-diff"],
        "skills": [{"id": "edit", "name": "Edit", "description": "Changes files for one task.", "tags": ["code"]}],
    }
    return signed(card, signer)


def signed(card: Record, signer: Signer) -> Record:
    signature = signer.sign(signing_input(signer.public, payload(card)))
    return card | {"signatures": [{"protected": header(signer.public), "signature": base64url(signature)}]}
