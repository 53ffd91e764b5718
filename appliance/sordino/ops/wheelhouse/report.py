"""The bundle's `audit.json`: what pip-audit knew of its wheels when it was built."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from sordino._verify.core.lines import JsonObject
from sordino.ops.advisories.audit import Finding, audit

from .tools import call
from .wheels import pin

NOT_AUDITED = "not audited"
_OURS = ("sordino", "sordino-verify")  # They are not on PyPI, where a package of the same name could be someone else's.


def online(python: Path, pins: Sequence[tuple[str, str]], temporary: Path) -> JsonObject:
    """Audit the pins against PyPI's advisory service.

    pip-audit exits 1 both for a finding and for an error, so only a report that covers every pin is accepted.
    """
    wanted = temporary / "pins.txt"
    output = temporary / "online.json"
    wanted.write_text("".join(f"{name}=={version}\n" for name, version in pins))
    options = ("--strict", "--no-deps", "--disable-pip", "--format=json", "--progress-spinner=off", "--aliases=on")
    done = call(python, "-Im", "pip_audit", *options, "--cache-dir", temporary / "cache", "-r", wanted, "-o", output)
    packages = json.loads(output.read_bytes())["dependencies"] if output.exists() else []
    if sum("vulns" in package for package in packages) != len(pins):
        # Its error may name the site's proxy, so that is shown to the user and not written into the bundle.
        cause = done.stderr.strip().rpartition("\n")[2]
        return {
            "result": NOT_AUDITED,
            "reason": "the advisory service gave no answer for every package",
            "cause": cause,
        }
    findings = [
        asdict(
            Finding(
                package["name"],
                package["version"],
                vuln["id"],
                vuln["aliases"],
                vuln["fix_versions"],
                vuln.get("description", ""),
            )
        )
        for package in packages
        for vuln in package["vulns"]
    ]
    return {"result": "vulnerable" if findings else "clean", "packages": len(pins), "findings": findings}


def write(python: Path, bundle: Path, wanted: bool, temporary: Path) -> JsonObject:
    """Audit the bundle's wheels, write `audit.json`, and return the report."""
    pins = sorted(pin(wheel) for wheel in bundle.glob("wheels/*.whl"))
    if snapshot := next((bundle / name for name in ("osv", "osv.zip") if (bundle / name).exists()), None):
        report = audit(pins, snapshot, python=python).as_json()
    elif wanted:
        report = online(python, [package for package in pins if package[0] not in _OURS], temporary)
    else:
        report = {"result": NOT_AUDITED, "reason": "it was built with --no-audit"}
    report["time"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    kept = {name: value for name, value in report.items() if name != "cause"}
    (bundle / "audit.json").write_text(json.dumps(kept, indent=2) + "\n")
    return report
