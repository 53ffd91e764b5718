"""`sordino wheelhouse audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sordino.errors import SordinoError
from sordino.ops.advisories import MAX_AGE_DAYS

from .options import Json

if TYPE_CHECKING:
    from sordino._verify.records import Record
    from sordino.ops.advisories.audit import Report


def audit_command(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A wheelhouse. Default: this install.")] = None,
    osv: Annotated[Path | None, typer.Option(metavar="SNAPSHOT", help="Default: the one that was carried.")] = None,
    max_age: Annotated[int, typer.Option(min=0, metavar="DAYS", help="An older snapshot is stale.")] = MAX_AGE_DAYS,
    project: Annotated[Path | None, typer.Option(metavar="PATH", help="Audit a project's pins instead.")] = None,
    as_json: Json = False,
) -> None:
    """Look for known vulnerabilities, with pip-audit and a snapshot of OSV's advisories."""
    from .output import answer

    if project and folder:
        raise SordinoError("give a wheelhouse or --project, not both.")
    report, facts, lines = _project(project, osv, max_age) if project else _wheelhouse(folder, osv, max_age)
    answer(as_json, report.as_json() | facts, lines + report.lines())
    raise typer.Exit(0 if report.result == "clean" else 1)


def _project(path: Path, osv: Path | None, max_age: int) -> "tuple[Report, Record, list[str]]":
    from sordino.ops.advisories.audit import audit
    from sordino.ops.advisories.project import Project

    if osv is None:
        raise SordinoError("--project needs a snapshot. Name one with --osv, and for a gate list it in `mounts`.")
    project = Project(path)
    report = audit(project.pins, osv, max_age_days=max_age, gaps=project.gaps)
    return report, {"files": list(map(str, project.files))}, [f"read {file}" for file in project.files]


def _wheelhouse(folder: Path | None, osv: Path | None, max_age: int) -> "tuple[Report, Record, list[str]]":
    from importlib.metadata import distributions

    from sordino.config import release
    from sordino.home import user_name
    from sordino.ops.advisories.audit import audit
    from sordino.ops.advisories.bundle import Bundle

    from .state import existing_log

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
        record = report.as_json() | {"manifest": manifest, "findings": len(report.findings)}
        fields = ("manifest", "snapshot", "snapshot_time", "result", "packages", "findings")
        log.append({"type": "wheelhouse.audited", **{key: record[key] for key in fields}, "user": user_name()})
        log.checkpoint()
    return report, {"manifest": manifest}, [f"manifest sha256:{manifest}"] if manifest else []
