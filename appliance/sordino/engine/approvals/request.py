"""A change that waits, as all that a person needs in order to judge it, here or on another machine."""

import difflib
import json
import re
import shutil
import subprocess
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from sordino._verify.content.git_objects import SUBMODULE, object_id
from sordino._verify.core.lines import strict_object
from sordino._verify.core.notes import b64, unb64
from sordino._verify.policy.approvals import NAMESPACE, statement
from sordino._verify.policy.decisions import change_digest
from sordino._verify.records import FILES, OF_A_RUN, Record
from sordino._verify.shapes import NAME, SHA256, TEXT, Shape, fields, list_of, map_of
from sordino._verify.text import decode_saved, printable
from sordino.errors import SordinoError
from sordino.log.writer import now
from sordino.repo.blobs import Blobs

MAX_FILE = 256 << 20
MAX_COMPARED = 20_000  # Lines. Past this, difflib could take minutes, so both versions are shown whole.
_REQUEST = fields(origin=TEXT, run=NAME, task=NAME, policy=SHA256, files=FILES, blobs=map_of(TEXT), notes=list_of(TEXT))
_SIGNED = ("task", "decision", "change", "signed", "reason", "signature")
_ANSWER = fields(run=NAME, **{name: OF_A_RUN["approval.signed"][name] for name in _SIGNED})


def _load(path: Path, shape: Shape, maker: str) -> Record:
    with path.open("rb") as file:
        data = file.read(MAX_FILE + 1)
    try:
        if len(data) > MAX_FILE or not shape.fits(value := strict_object(decode_saved(data).encode())):
            raise ValueError("it is too large, or a field is missing or malformed")
    except ValueError as error:
        raise SordinoError(f"{path} is not what `{maker}` writes: {error}. Carry it across again.") from None
    return value


def read_answer(path: Path) -> Record:
    answer = _load(path, _ANSWER, "sordino approve REQUEST -o FILE")
    return {name: answer[name] for name in ("run", *_SIGNED)}


def checked_answer(answer: Record) -> Record:
    if not _ANSWER.fits(answer):
        raise SordinoError("a field of the decision is malformed. Send what `sordino approve REQUEST -o FILE` writes.")
    return answer


def blob_ids(files: list[Record]) -> set[str]:
    return {side["id"] for file in files for side in (file["old"], file["new"]) if side and side["mode"] != SUBMODULE}


@dataclass(frozen=True)
class Request:
    origin: str
    run: str
    task: str
    policy: str
    files: list[Record]
    blobs: Mapping[str, bytes]
    notes: list[str]  # Gates and lineage, in the appliance's words. No signature covers them.

    @classmethod
    def read(cls, path: Path) -> Self:
        """The contents are held against the ids that will be signed, so the diff shown is the change approved."""
        found = _load(path, _REQUEST, "sordino review -o FILE")
        try:
            blobs = {name: unb64(found["blobs"][name]) for name in blob_ids(found["files"])}
            sound = all(object_id("blob", data, len(name)) == name for name, data in blobs.items())
            for file in (file for file in found["files"] if file["new"] and file["new"]["mode"] != SUBMODULE):
                sound &= sha256(blobs[file["new"]["id"]]).hexdigest() == file["sha256"]
        except (KeyError, ValueError):
            sound = False
        if not sound or not found["origin"].isprintable():
            raise SordinoError(f"the contents in {path} are not those of its change. Do not approve it.")
        return cls(found["origin"], found["run"], found["task"], found["policy"], found["files"], blobs, found["notes"])

    def __bytes__(self) -> bytes:
        too_large = f"the change is larger than the {MAX_FILE >> 20} MiB that a file can carry. Review it here."
        if isinstance(self.blobs, Blobs) and sum(self.blobs.sizes.values()) * 4 // 3 > MAX_FILE:
            raise SordinoError(too_large)
        data = json.dumps(vars(self) | {"blobs": {name: b64(data) for name, data in self.blobs.items()}}).encode()
        if len(data) > MAX_FILE:
            raise SordinoError(too_large)
        return data + b"\n"

    @property
    def change(self) -> str:
        return change_digest(self.files)

    @property
    def names(self) -> Record:
        return {"run": self.run, "task": self.task, "origin": self.origin, "policy": self.policy, "change": self.change}

    def as_json(self) -> Record:
        diff = [printable(line.expandtabs(4)) for line in self.diff()]
        return self.names | {"notes": self.notes, "files": self.files, "diff": diff}

    def _lines(self, side: Record | None) -> list[str]:
        if side is None or side["mode"] == SUBMODULE:
            return [f"submodule at {side['id']}"] if side else []
        data = self.blobs[side["id"]]
        # No byte is a reason to hide a file: a shell runs a script whatever else it holds.
        wide = data[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) and data.count(0) > len(data) // 3
        if not wide and sum(map(data[:8000].count, b"\0\xff")) > 80:
            runs = (run.decode() for run in re.findall(rb"[\t -~]{6,}|(?<![^\n])[\t -~]+(?![^\n])", data))
            return [f"binary, {len(data):,} bytes, SHA-256 {sha256(data).hexdigest()}, with this text in it:", *runs]
        *lines, last = data.decode("utf-16" if wide else "utf-8", "backslashreplace").split("\n")
        return [*lines, last, "\\ no line end"] if last else lines

    def diff(self) -> Iterator[str]:
        for file in self.files:
            modes = " to ".join(side["mode"] if side else "none" for side in (file["old"], file["new"]))
            yield f"=== {file['path']} (mode {modes})"
            versions = [side["id"] for side in (file["old"], file["new"]) if side and side["mode"] != SUBMODULE]
            if isinstance(self.blobs, Blobs) and (notice := self.blobs.notice(versions)):
                yield notice
                continue
            old, new = self._lines(file["old"]), self._lines(file["new"])
            if min(len(old), len(new)) > MAX_COMPARED:
                yield from [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
            else:
                yield from list(difflib.unified_diff(old, new, lineterm=""))[2:]

    def draft(self, decision: str, reason: str | None) -> Record:
        """A decision, but for its signature."""
        named = {"run": self.run, "task": self.task, "decision": decision, "change": self.change}
        return named | {"signed": now(), "reason": reason}

    def sign(self, key: Path, decision: str, reason: str | None) -> Record:
        """ssh-keygen asks for the passphrase itself, and given a public key it turns to the agent."""
        signed = self.draft(decision, reason)
        if shutil.which("ssh-keygen") is None:
            raise SordinoError("ssh-keygen is missing, and it does the signing. Install OpenSSH's client.")
        command = ["ssh-keygen", "-q", "-Y", "sign", "-n", NAMESPACE, "-f", str(key.absolute())]
        done = subprocess.run(command, input=statement(self.origin, self.policy, signed), capture_output=True)
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").replace("@", "").split())
            raise SordinoError(
                f"cannot sign with {key}: {said}. Name your Ed25519 key, or its .pub if an agent holds it."
            )
        return signed | {"signature": done.stdout.decode()}
