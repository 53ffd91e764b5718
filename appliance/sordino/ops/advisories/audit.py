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
    stale: str | None  # Why it is.
    packages: int
    findings: list[Finding]
    gaps: list[str]  # What could not be audited.
    files: dict[Path, str] = field(repr=False)  # The snapshot's, with their digests.

    @property
    def result(self) -> Literal["clean", "vulnerable", "stale", "incomplete"]:
        return "vulnerable" if self.findings else "stale" if self.stale else "incomplete" if self.gaps else "clean"

    def as_json(self) -> dict[str, Any]:
        return {"result": self.result} | {key: value for key, value in asdict(self).items() if key != "files"}

    def lines(self) -> list[str]:
        """Not yet safe for a terminal: the words come from files."""
        lines = [f"snapshot sha256:{self.snapshot}, dated {self.snapshot_time}"]
        for found in self.findings:
            aliases = f" ({', '.join(found.aliases)})" if found.aliases else ""
            fix = f"fixed in {', '.join(found.fixed)}" if found.fixed else "no fix is known"
            lines.append(f"{found.name} {found.version}: {found.id}{aliases}, {fix}. {found.summary}".rstrip())
        lines += [f"not audited: {gap}." for gap in self.gaps] + ([self.stale] if self.stale else [])
        return [*lines, f"{self.result}: {plural(len(self.findings), 'finding')} in {plural(self.packages, 'package')}"]


def _staleness(age: timedelta, max_age_days: int) -> str | None:
    if age < -_CLOCK_SLACK:
        return "The snapshot is dated in the future, so its age is unknown. Set the clock, or carry in a sound one."
    if age / timedelta(days=1) > max_age_days:
        return f"The snapshot is {plural(age.days, 'day')} old, past the limit of {max_age_days}. Carry in a newer one."
    return None


def _ask(python: Path | str, job: dict[str, Any]) -> Any:
    command = [os.path.abspath(python), _FLAGS, str(Path(__file__).with_name("service.py"))]
    with tempfile.TemporaryDirectory(prefix="sordino-audit-") as scratch:
        # Nothing of the caller's may choose a proxy, a service, a cache or a module.
        env = {key: os.environ[key] for key in ("LD_LIBRARY_PATH",) if key in os.environ}
        env |= {"HOME": scratch, "TMPDIR": scratch, "PIP_CONFIG_FILE": os.devnull}
        env["PYTHONDONTWRITEBYTECODE"] = "1" if sys.dont_write_bytecode else ""  # pip-audit starts pip.
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=scratch, env=env, process_group=0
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
    """`pins` are (name, version), `python` has pip-audit, and `gaps` are what the caller could not pin."""
    wanted, now = {(normal(name), version) for name, version in pins}, datetime.now(UTC)
    named = sorted(pin for pin in wanted if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", pin[0]))
    gaps = [*gaps, *(f"`{name}` is not a package's name" for name, _ in sorted(wanted.difference(named)))]
    if not wanted:
        gaps.append("no pinned package was found")
    held = read(snapshot, {name for name, _ in named}, now)
    advisories = {name: [one.model_dump(mode="json") for one in some] for name, some in held.advisories.items()}
    told = _ask(python, {"pins": named, "advisories": advisories})
    findings = sorted(
        Finding(one["name"], one["version"], one["id"], sorted(one["aliases"]), one["fix_versions"], one["description"])
        for one in told["findings"]
    )
    time = held.time.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"
    stale = _staleness(now - held.time, max_age_days)
    return Report(held.digest, time, stale, told["packages"], findings, gaps + told["gaps"], held.files)
