"""`sordino wheelhouse`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from .advisories import audit_command
from .options import Json, group

wheelhouse = group("Build the signed bundle that crosses the gap, and audit it.")
THIS_PYTHON, THIS_ARCH = "{}.{}".format(*sys.version_info), os.uname().machine


def _lines(made: dict[str, Any]) -> Iterator[str]:
    from sordino._verify.tools.wheelhouse import MANIFEST, NAMESPACE

    audit, commit = made["audit"], f"commit {made['commit']}" if made["commit"] else "a source with no git history"
    changes = ", WITH UNCOMMITTED CHANGES" if made["modified"] else ""
    yield f"Wrote {made['path']}: {made['wheels']} wheels of Sordino {made['version']}, from {commit}{changes}."
    yield f"Manifest: {made['manifest']}"
    if made["signer"]:
        yield f"Signed by {made['signer']}."
    else:
        yield f"NOT SIGNED, so it will not install. In it, run: ssh-keygen -Y sign -n {NAMESPACE} -f KEY {MANIFEST}"
    yield f"Audit: {audit['result']}" + (f", as {audit['reason']}. Pass --osv SNAPSHOT." if "reason" in audit else ".")
    yield from (f"  {one['name']} {one['version']}: {one['id']}" for one in audit.get("findings", ()))
    yield from (f"  {why}" for why in (audit.get("cause"), audit.get("stale"), *audit.get("gaps", ())) if why)


@wheelhouse.command()
def build(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder.")],
    key: Annotated[Path | None, typer.Option(metavar="SSH_PRIVATE_KEY", help="Sign with this Ed25519 key.")] = None,
    extra: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Include this extra's packages.")] = None,
    python: Annotated[str, typer.Option(metavar="X.Y", help="The target's Python.")] = THIS_PYTHON,
    glibc: Annotated[str, typer.Option(metavar="X.Y", help="The oldest glibc to support.")] = "2.28",
    arch: Annotated[str, typer.Option(metavar="NAME", help="x86_64 or aarch64.")] = THIS_ARCH,
    add: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Carry this file or folder too.")] = None,
    osv: Annotated[Path | None, typer.Option(metavar="SNAPSHOT", help="Audit against this, and carry it.")] = None,
    no_audit: Annotated[bool, typer.Option("--no-audit", help="Do not ask PyPI for known vulnerabilities.")] = False,
    source: Annotated[Path | None, typer.Option(metavar="DIR", help="Sordino's source. Default: look for it.")] = None,
    as_json: Json = False,
) -> None:
    """Collect Sordino and all that it needs, for a machine with no network."""
    from sordino.ops.wheelhouse.build import Order, build
    from sordino.ops.wheelhouse.wheels import Target

    from .output import answer, say

    order = Order(output, Target(python, arch, glibc), key, extra or [], add or [], osv, not no_audit, source)
    made = build(order, lambda line: say([line], sys.stderr))
    answer(as_json, made, _lines(made))
    raise typer.Exit(1 if made["audit"]["result"] == "vulnerable" else 0)


wheelhouse.command("audit")(audit_command)
