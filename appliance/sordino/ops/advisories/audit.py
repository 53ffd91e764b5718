"""Audits pinned packages against a snapshot, with pip-audit and no network."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from sordino._verify.text import plural, printable
from sordino.errors import SordinoError

from . import MAX_AGE_DAYS, NEEDS_EXTRA
from .snapshot import normal, read

TIMEOUT = 600
_FLAGS = "-IB" if sys.dont_write_bytecode else "-I"  # An install runs with -B, so that its files stay as signed.
_CLOCK_SLACK = timedelta(days=1)


@dataclass(frozen=True, order=True)
class Finding:
    name: str
    version: str
    id: str
    aliases: list[str]
    fixed: list[str]
    summary: str


@dataclass(frozen=True)
class Report:
    snapshot: str  # Its SHA-256.
    snapshot_time: str
    stale: str | None  # Why the snapshot is too old to rely on, if it is.
    packages: int
    findings: list[Finding]
    gaps: list[str]  # What could not be audited.
    files: dict[Path, str] = field(repr=False)  # The snapshot's, with their digests.

    @property
    def result(self) -> Literal["clean", "vulnerable", "stale", "incomplete"]:
        if self.findings:
            return "vulnerable"
        if self.stale:
            return "stale"
        return "incomplete" if self.gaps else "clean"

    def as_json(self) -> dict[str, Any]:
        return {"result": self.result} | {key: value for key, value in asdict(self).items() if key != "files"}

    def lines(self) -> list[str]:
        """Return the report as text. It quotes files, so escape it before printing it to a terminal."""
        lines = [f"snapshot sha256:{self.snapshot}, dated {self.snapshot_time}"]
        for found in self.findings:
            aliases = f" ({', '.join(found.aliases)})" if found.aliases else ""
            fix = f"fixed in {', '.join(found.fixed)}" if found.fixed else "no fix is known"
            lines.append(f"{found.name} {found.version}: {found.id}{aliases}, {fix}. {found.summary}".rstrip())
        lines += [f"not audited: {gap}." for gap in self.gaps]
        if self.stale:
            lines.append(self.stale)
        return [*lines, f"{self.result}: {plural(len(self.findings), 'finding')} in {plural(self.packages, 'package')}"]


def _staleness(age: timedelta, max_age_days: int) -> str | None:
    if age < -_CLOCK_SLACK:
        return "The snapshot is dated in the future, so its age is unknown. Set the clock, or copy in a valid one."
    if age / timedelta(days=1) > max_age_days:
        return f"The snapshot is {plural(age.days, 'day')} old, past the limit of {max_age_days}. Copy in a newer one."
    return None


def _run_service(python: Path | str, job: dict[str, Any]) -> Any:
    command = [os.path.abspath(python), _FLAGS, str(Path(__file__).with_name("service.py"))]
    with tempfile.TemporaryDirectory(prefix="sordino-audit-") as temporary:
        # The caller's environment must not choose a proxy, a service, a cache or a module.
        env = {key: os.environ[key] for key in ("LD_LIBRARY_PATH",) if key in os.environ}
        env |= {"HOME": temporary, "TMPDIR": temporary, "PIP_CONFIG_FILE": os.devnull}
        env["PYTHONDONTWRITEBYTECODE"] = "1" if sys.dont_write_bytecode else ""  # pip-audit starts pip.
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=temporary, env=env, process_group=0
        ) as process:
            try:
                out, err = process.communicate(json.dumps(job).encode(), TIMEOUT)
            except subprocess.TimeoutExpired:
                raise SordinoError(f"pip-audit took more than {TIMEOUT} s. Audit fewer packages at once.") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode or not out:
        cause = printable(err.decode(errors="replace").strip().rpartition("\n")[2]) or f"status {process.returncode}"
        raise SordinoError(f"{python} could not run pip-audit ({cause}). {NEEDS_EXTRA}")
    return json.loads(out)


def audit(
    pins: Iterable[tuple[str, str]],
    snapshot: Path,
    python: Path | str = sys.executable,
    max_age_days: int = MAX_AGE_DAYS,
    gaps: Iterable[str] = (),
) -> Report:
    """Audit packages against a snapshot.

    `pins` are pairs of name and version, `python` has pip-audit, and `gaps` are what the caller could not pin.
    """
    wanted = {(normal(name), version) for name, version in pins}
    now = datetime.now(UTC)
    valid = sorted(pin for pin in wanted if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", pin[0]))
    gaps = [*gaps, *(f"`{name}` is not a package's name" for name, _ in sorted(wanted.difference(valid)))]
    if not wanted:
        gaps.append("no pinned package was found")
    loaded = read(snapshot, {name for name, _ in valid}, now)
    advisories = {name: [item.model_dump(mode="json") for item in listed] for name, listed in loaded.advisories.items()}
    answer = _run_service(python, {"pins": valid, "advisories": advisories})
    findings = sorted(
        Finding(
            item["name"],
            item["version"],
            item["id"],
            sorted(item["aliases"]),
            item["fix_versions"],
            item["description"],
        )
        for item in answer["findings"]
    )
    time = loaded.time.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"
    stale = _staleness(now - loaded.time, max_age_days)
    return Report(loaded.digest, time, stale, answer["packages"], findings, gaps + answer["gaps"], loaded.files)
