"""Builds a bundle. wheelhouse/README.md has its format."""

import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sordino._verify.records import Record
from sordino._verify.tools.wheelhouse import MANIFEST, sha256_of
from sordino.errors import SordinoError

from . import report, signing, site_files, source, tools, wheels

_SCRIPTS = ("install.sh", "launch.sh")
_COPIED = (*_SCRIPTS, "install.py", "README.md")


@dataclass(frozen=True)
class Order:
    output: Path
    target: wheels.Target
    key: Path | None
    extras: Sequence[str]
    added: Sequence[Path]
    snapshot: Path | None
    audit: bool
    source: Path | None


def _check(order: Order) -> None:
    for option, value, pattern, example in (
        ("--python", order.target.python, r"3\.(1[1-9]|[2-9][0-9])", "3.11 or a later version, with no third number"),
        ("--glibc", order.target.glibc, r"2\.(1[7-9]|[2-9][0-9])", "2.17 or a later version"),
        ("--arch", order.target.arch, "x86_64|aarch64", "x86_64 or aarch64"),
    ):
        if not re.fullmatch(pattern, value):
            raise SordinoError(f"{option} cannot be {value}. Give {example}.")
    if order.snapshot and not order.audit:
        raise SordinoError("--osv audits the bundle, and --no-audit forbids that. Leave one out.")
    if os.path.lexists(order.output) and not (order.output.is_dir() and not any(order.output.iterdir())):
        raise SordinoError(f"{order.output} exists and is not an empty folder, so it was left alone. Name another.")
    if order.key:
        signing.check_key(order.key)


def build(order: Order, progress: Callable[[str], None]) -> Record:
    _check(order)
    root, output = source.find(order.source), order.output.resolve()
    extras = sorted({*order.extras, *(["audit"] if order.snapshot else [])})
    locks = [source.extra_lock(root, extra) for extra in extras]
    files = site_files.plan(order.added, order.snapshot, order.key)
    executables = sorted([*_SCRIPTS, *(name for name, path in files.items() if path.stat().st_mode & 0o100)])
    files |= {name: root / "wheelhouse" / name for name in _COPIED}
    facts = {**source.describe(root), "built": int(time.time()), **order.target._asdict(), "extras": extras}
    output.parent.mkdir(parents=True, exist_ok=True)
    # The draft is beside the output, so that the bundle appears whole or not at all.
    with (
        tempfile.TemporaryDirectory(prefix=".wheelhouse-", dir=output.parent) as beside,
        tempfile.TemporaryDirectory() as scratch,
    ):
        draft = Path(beside, "bundle")
        site_files.copy(files, draft)
        (draft / "bundle.json").write_text(
            json.dumps({"format": 1, **facts, "executables": executables}, indent=2) + "\n"
        )
        progress(f"Fetching the build tools that {root} locks.")
        python = tools.install(root, Path(scratch))
        progress(f"Collecting wheels for {order.target}.")
        wheels.collect(python, root, draft, order.target, locks)
        bill = tools.run("write the SBOM", "", python, "-B", root / "wheelhouse/sbom.py", draft)
        (draft / "sbom.cdx.json").write_text(bill)
        audit = report.write(python, draft, order.audit, Path(scratch))
        signing.write_manifest(draft)
        signer = signing.sign(draft, order.key) if order.key else None
        for path in (draft, *draft.rglob("*")):
            path.chmod(0o755 if path.is_dir() or str(path.relative_to(draft)) in executables else 0o644)
        draft.replace(output)
    made = {"path": str(output), "manifest": sha256_of(output / MANIFEST), "signer": signer, "source": str(root)}
    return made | facts | {"wheels": len(list(output.glob("wheels/*"))), "audit": audit}
