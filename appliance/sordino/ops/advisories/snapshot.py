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

from sordino._verify.text import decode_saved, printable
from sordino.errors import SordinoError

MAX_RECORD = 16 << 20
MAX_ZIP = 512 << 20
MAX_TOTAL = 2 << 30
MAX_RECORDS = 500_000
_REMEDY = "Get a new copy of OSV's PyPI/all.zip."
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
    """Return a package's name in the normal form of PEP 503."""
    return re.sub(r"[-_.]+", "-", name).lower()


def is_part(name: str) -> bool:
    """Return whether a file belongs to a snapshot. The `._` files that macOS adds to copies do not."""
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
    """Yield each record's location and bytes. A file is read once, so its digest is of the bytes that are audited."""
    is_record = path.suffix.lower() == ".json"
    limit = MAX_RECORD if is_record else MAX_ZIP
    if not path.is_file() or path.stat().st_size > limit:
        raise _refuse(path, f"this is not a plain file of at most {limit >> 20} MiB")
    data = path.read_bytes()
    digests[path] = sha256(data).hexdigest()
    if is_record:
        yield str(path), data
        return
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for entry in archive.infolist():
                if not is_part(entry.filename):
                    continue
                if entry.file_size > MAX_RECORD:
                    raise _refuse(f"{path}: {entry.filename}", f"a record may be at most {MAX_RECORD >> 20} MiB")
                with archive.open(entry) as member:
                    yield f"{path}: {entry.filename}", member.read(MAX_RECORD)
    except _ZIP_FAULTS as error:
        raise _refuse(path, f"this is not a valid zip file ({error})") from None


def _parse(place: str, data: bytes) -> Advisory:
    try:
        return Advisory.model_validate_json(decode_saved(data))
    except UnicodeDecodeError:
        raise _refuse(place, "this is not an OSV 1.x record (the file: it is not UTF-8 text)") from None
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
    dates = []
    in_force = 0
    total = 0
    files = sorted(_files(path), key=bytes) if path.is_dir() else [path]
    for count, (place, data) in enumerate((record for file in files for record in _records(file, digests)), 1):
        total += len(data)
        if total > MAX_TOTAL or count > MAX_RECORDS:
            raise _refuse(path, f"a snapshot may hold at most {MAX_RECORDS:,} records and {MAX_TOTAL >> 20} MiB")
        advisory = _parse(place, data)
        entries: dict[str, list[Affected]] = {}
        for entry in advisory.affected or []:
            if entry.package and entry.package.ecosystem.partition(":")[0].lower() == "pypi":
                entries.setdefault(normal(entry.package.name), []).append(entry)
        if entries:  # Only PyPI's advisories show how fresh the PyPI data is.
            dates.append(advisory.modified)
        if entries and not (advisory.withdrawn and advisory.withdrawn <= now):
            in_force += 1
            for name, affected in entries.items():
                if name in wanted:
                    kept.setdefault(name, []).append(advisory.model_copy(update={"affected": affected}))
    if not in_force:
        raise _refuse(path, "this snapshot holds no advisory for PyPI, as JSON, that is in force")
    listing = os.fsencode("".join(f"{digests[file]}  ./{file.relative_to(path)}\n" for file in files))
    return Snapshot(digests.get(path) or sha256(listing).hexdigest(), max(dates), digests, kept)
