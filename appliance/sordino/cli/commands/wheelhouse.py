"""`sordino wheelhouse`."""

import os
import sys
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Annotated

import typer

from sordino._verify.core.lines import JsonObject
from sordino._verify.tools.wheelhouse import MANIFEST, NAMESPACE
from sordino.cli.options import Json, command_group, command_set
from sordino.cli.output import answer, say
from sordino.cli.state import existing_log
from sordino.config import release
from sordino.errors import SordinoError
from sordino.home import user_name
from sordino.ops.advisories import MAX_AGE_DAYS
from sordino.ops.advisories.audit import Report, audit
from sordino.ops.advisories.bundle import Bundle
from sordino.ops.advisories.project import Project
from sordino.ops.wheelhouse.build import BuildOptions, build
from sordino.ops.wheelhouse.wheels import Target

app = command_set()
wheelhouse = command_group(
    app, "wheelhouse", "Build the signed bundle that installs Sordino with no network, and audit it."
)
THIS_PYTHON = "{}.{}".format(*sys.version_info)
THIS_ARCH = os.uname().machine


def _lines(made: JsonObject) -> Iterator[str]:

    audited = made["audit"]
    commit = f"commit {made['commit']}" if made["commit"] else "a source with no git history"
    changes = ", WITH UNCOMMITTED CHANGES" if made["modified"] else ""
    yield f"Wrote {made['path']}: {made['wheels']} wheels of Sordino {made['version']}, from {commit}{changes}."
    yield f"Manifest: {made['manifest']}"
    if made["signer"]:
        yield f"Signed by {made['signer']}."
    else:
        yield f"NOT SIGNED, so it will not install. In it, run: ssh-keygen -Y sign -n {NAMESPACE} -f KEY {MANIFEST}"
    if "reason" in audited:
        yield f"Audit: {audited['result']}, as {audited['reason']}. Pass --osv SNAPSHOT."
    else:
        yield f"Audit: {audited['result']}."
    yield from (f"  {one['name']} {one['version']}: {one['id']}" for one in audited.get("findings", ()))
    yield from (f"  {why}" for why in (audited.get("cause"), audited.get("stale"), *audited.get("gaps", ())) if why)


@wheelhouse.command("build")
def build_command(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder.")],
    key: Annotated[Path | None, typer.Option(metavar="SSH_PRIVATE_KEY", help="Sign with this Ed25519 key.")] = None,
    extra: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Include this extra's packages.")] = None,
    python: Annotated[str, typer.Option(metavar="X.Y", help="The target's Python.")] = THIS_PYTHON,
    glibc: Annotated[str, typer.Option(metavar="X.Y", help="The oldest glibc to support.")] = "2.28",
    arch: Annotated[str, typer.Option(metavar="NAME", help="x86_64 or aarch64.")] = THIS_ARCH,
    add: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Also include this file or folder.")] = None,
    osv: Annotated[
        Path | None, typer.Option(metavar="SNAPSHOT", help="An OSV snapshot to audit against and include.")
    ] = None,
    no_audit: Annotated[bool, typer.Option("--no-audit", help="Do not ask PyPI for known vulnerabilities.")] = False,
    source: Annotated[Path | None, typer.Option(metavar="DIR", help="Sordino's source. Default: look for it.")] = None,
    as_json: Json = False,
) -> None:
    """Collect Sordino and all that it needs, for a machine with no network."""

    order = BuildOptions(output, Target(python, arch, glibc), key, extra or [], add or [], osv, not no_audit, source)
    made = build(order, lambda line: say([line], sys.stderr))
    answer(as_json, made, _lines(made))
    raise typer.Exit(1 if made["audit"]["result"] == "vulnerable" else 0)


@wheelhouse.command("audit")
def audit_command(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A wheelhouse. Default: this install.")] = None,
    osv: Annotated[Path | None, typer.Option(metavar="SNAPSHOT", help="Default: the wheelhouse's own.")] = None,
    max_age: Annotated[int, typer.Option(min=0, metavar="DAYS", help="The snapshot's maximum age.")] = MAX_AGE_DAYS,
    project: Annotated[Path | None, typer.Option(metavar="PATH", help="Audit a project's pins instead.")] = None,
    as_json: Json = False,
) -> None:
    """Look for known vulnerabilities, with pip-audit and a snapshot of OSV's advisories."""
    if project and folder:
        raise SordinoError("give a wheelhouse or --project, not both.")
    report, facts, lines = _project(project, osv, max_age) if project else _wheelhouse(folder, osv, max_age)
    answer(as_json, report.as_json() | facts, lines + report.lines())
    raise typer.Exit(0 if report.result == "clean" else 1)


def _project(path: Path, osv: Path | None, max_age: int) -> tuple[Report, JsonObject, list[str]]:

    if osv is None:
        raise SordinoError("--project needs a snapshot. Name one with --osv, and for a gate list it in `mounts`.")
    project = Project(path)
    report = audit(project.pins, osv, max_age_days=max_age, gaps=project.gaps)
    return report, {"files": list(map(str, project.files))}, [f"read {file}" for file in project.files]


def _wheelhouse(folder: Path | None, osv: Path | None, max_age: int) -> tuple[Report, JsonObject, list[str]]:

    home = folder or release.folder()
    bundle = Bundle(home) if home else None
    if (snapshot := osv or (bundle.snapshot() if bundle else None)) is None:
        raise SordinoError("this install did not come from a wheelhouse, so it has no snapshot. Name one with --osv.")
    pins = bundle.pins() if bundle and folder else [(one.name or "", one.version or "") for one in distributions()]
    with existing_log(signing=True) as log:
        report = audit(pins, snapshot, max_age_days=max_age)
        if bundle and not osv:
            bundle.check_snapshot(snapshot, report.files)
        manifest = bundle.digest if bundle else None
        facts = report.as_json()
        log.append(
            {
                "type": "wheelhouse.audited",
                "manifest": manifest,
                "snapshot": facts["snapshot"],
                "snapshot_time": facts["snapshot_time"],
                "result": facts["result"],
                "packages": facts["packages"],
                "findings": len(report.findings),
                "user": user_name(),
            }
        )
        log.checkpoint()
    return report, {"manifest": manifest}, [f"manifest sha256:{manifest}"] if manifest else []
