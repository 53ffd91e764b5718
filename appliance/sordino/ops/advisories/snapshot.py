"""Reads a snapshot of OSV records. A record that cannot be read could be the one that matters, so it is an error."""

import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Container, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, ValidationError

from sordino._verify.text import printable
from sordino.errors import SordinoError

MAX_RECORD, MAX_ZIP, MAX_TOTAL, MAX_RECORDS = 16 << 20, 512 << 20, 2 << 30, 500_000
_REMEDY = "Carry in a new copy of OSV's PyPI/all.zip."
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)

Event = Annotated[dict[Literal["introduced", "fixed", "last_affected", "limit"], str], Field(min_length=1)]
Moment = Annotated[
    AwareDatetime,
    Field(strict=True, gt=datetime.min.replace(tzinfo=UTC), lt=datetime.max.replace(tzinfo=UTC)),
    AfterValidator(lambda moment: moment.astimezone(UTC)),
]


class Range(BaseModel):
    type: Literal["ECOSYSTEM", "SEMVER", "GIT"]
    events: list[Event]


class Package(BaseModel):
    ecosystem: str
    name: str


class Affected(BaseModel):
    package: Package | None = None
    ranges: list[Range] | None = None
    versions: list[str] | None = None


class Advisory(BaseModel):
    schema_version: str = Field("1.0.0", pattern=r"^1\.")
    id: str = Field(min_length=1)
    modified: Moment
    withdrawn: Moment | None = None
    aliases: list[str] | None = None
    summary: str | None = None
    affected: list[Affected] | None = None


@dataclass(frozen=True)
class Snapshot:
    digest: str
    time: datetime
    files: dict[Path, str]
    advisories: dict[str, list[Advisory]]  # By package, each with only that package's entries.


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_part(name: str) -> bool:
    """macOS writes a `._` file beside each one that it copies."""
    return name.lower().endswith((".json", ".zip")) and not PurePosixPath(name).name.startswith("._")


def _refuse(place: Path | str, fault: str) -> SordinoError:
    return SordinoError(f"{printable(f'{place}: {fault}')}. {_REMEDY}")


def _files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_dir() and path.is_symlink():
            raise _refuse(path, "a snapshot may not link to a folder")
        if path.is_dir():
            yield from _files(path)
        elif is_part(path.name):
            yield path


def _records(path: Path, digests: dict[Path, str]) -> Iterator[tuple[str, bytes]]:
    """Each file is read once, so the digest is of the very bytes that were judged."""
    limit = MAX_RECORD if (is_record := path.suffix.lower() == ".json") else MAX_ZIP
    if not path.is_file() or path.stat().st_size > limit:
        raise _refuse(path, f"this is not a plain file of at most {limit >> 20} MiB")
    data = path.read_bytes()
    digests[path] = sha256(data).hexdigest()
    if is_record:
        yield str(path), data
        return
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for entry in (entry for entry in archive.infolist() if is_part(entry.filename)):
                if entry.file_size > MAX_RECORD:
                    raise _refuse(f"{path}: {entry.filename}", f"a record may be at most {MAX_RECORD >> 20} MiB")
                with archive.open(entry) as member:
                    yield f"{path}: {entry.filename}", member.read(MAX_RECORD)
    except _ZIP_FAULTS as error:
        raise _refuse(path, f"this is not a sound zip file ({error})") from None


def _parse(place: str, data: bytes) -> Advisory:
    try:
        return Advisory.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the file"
        raise _refuse(place, f"this is not an OSV 1.x record ({field}: {first['msg']})") from None


def read(path: Path, wanted: Container[str], now: datetime) -> Snapshot:
    """Check every record, and keep those that are in force for the wanted packages."""
    if not path.exists():
        raise _refuse(path, "there is no snapshot here")
    digests: dict[Path, str] = {}
    kept: dict[str, list[Advisory]] = {}
    dates, in_force, total = [], 0, 0
    files = sorted(_files(path), key=bytes) if path.is_dir() else [path]
    for count, (place, data) in enumerate((record for file in files for record in _records(file, digests)), 1):
        if (total := total + len(data)) > MAX_TOTAL or count > MAX_RECORDS:
            raise _refuse(path, f"a snapshot may hold at most {MAX_RECORDS:,} records and {MAX_TOTAL >> 20} MiB")
        advisory = _parse(place, data)
        entries: dict[str, list[Affected]] = {}
        for entry in advisory.affected or []:
            if entry.package and entry.package.ecosystem.partition(":")[0].lower() == "pypi":
                entries.setdefault(normal(entry.package.name), []).append(entry)
        if entries:  # Another ecosystem's news says nothing of how fresh PyPI's is.
            dates.append(advisory.modified)
        if entries and not (advisory.withdrawn and advisory.withdrawn <= now):
            in_force += 1
            for name in (name for name in entries if name in wanted):
                kept.setdefault(name, []).append(advisory.model_copy(update={"affected": entries[name]}))
    if not in_force:
        raise _refuse(path, "this snapshot holds no advisory for PyPI, as JSON, that is in force")
    listing = os.fsencode("".join(f"{digests[file]}  ./{file.relative_to(path)}\n" for file in files))
    return Snapshot(digests.get(path) or sha256(listing).hexdigest(), max(dates), digests, kept)
