"""Answers OSV's query on loopback, and has pip-audit ask it. A job comes on standard input, as JSON.

This is a script for whichever interpreter has pip-audit, so it imports nothing of Sordino's.
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from itertools import chain
from pathlib import Path
from socketserver import TCPServer
from typing import Any

try:
    from packaging.version import InvalidVersion, Version
except ModuleNotFoundError as missing:
    sys.exit(str(missing))

Json = dict[str, Any]
Pin = tuple[str, Version]


def parse(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def in_range(version: Version, events: list[Json]) -> bool | None:
    """Return whether OSV's algorithm puts the version in this range, or None if PEP 440 cannot order the range."""
    points: dict[Version, set[str]] = {}
    limits: list[bool] = []
    for kind, text in chain.from_iterable(event.items() for event in events):
        if kind == "limit" and "*" in text:
            limits.append(True)
            continue
        point = parse("0.dev0" if (kind, text) == ("introduced", "0") else text)
        if point is None:
            return None
        if kind == "limit":
            limits.append(version < point)
        else:
            points.setdefault(point, set()).add(kind)
    if not any("introduced" in kinds for kinds in points.values()):
        return None
    inside = False
    for point in sorted(point for point in points if point <= version):
        opens = "introduced" in points[point]
        closes = "fixed" in points[point] or ("last_affected" in points[point] and point < version)
        if opens != closes:  # Where one span ends just as another begins, nothing changes.
            inside = opens
    return inside and any(limits or [True])


def is_affected(pin: Pin, advisory: Json) -> tuple[bool | None, list[str]]:
    """Return whether the pin is affected (None if that is unknown), and the later versions that fix it."""
    versions = {pin[1], Version(pin[1].public)}  # 2.1.0+cpu is a build of 2.1.0.
    verdicts: list[bool | None] = []
    fixes: set[Version | None] = set()
    for entry in advisory["affected"]:
        spans = [span["events"] for span in entry["ranges"] or [] if span["type"] != "GIT"]
        verdicts += [in_range(version, events) for events in spans for version in versions]
        if listed := entry["versions"]:
            verdicts.append(not versions.isdisjoint(map(parse, listed)))
        elif not spans:
            verdicts.append(None)
        fixes |= {parse(event["fixed"]) for events in spans for event in events if "fixed" in event}
    later_fixes = [str(fix) for fix in fixes if fix and fix > pin[1]]
    if any(verdicts):
        return True, later_fixes
    return (None if None in verdicts else False), later_fixes


def as_served(name: str, advisory: Json, fixes: list[str]) -> Json:
    """Return the advisory in the form that pip-audit needs: all fixes in one range, under the normalised name."""
    ranges = [{"type": "ECOSYSTEM", "events": [{"fixed": fix} for fix in fixes]}]
    affected = [{"package": {"ecosystem": "PyPI", "name": name}, "ranges": ranges}]
    summary = advisory["summary"] or ""
    aliases = advisory["aliases"] or []
    return {"id": advisory["id"], "aliases": aliases, "summary": summary, "affected": affected}


def pip_audit(answers: dict[Pin, list[Json]]) -> dict[Pin, list[Json]]:
    """Run pip-audit against a local server that gives these answers. Return its findings for each pin."""

    class Query(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps({"vulns": answers[query["package"]["name"], Version(query["version"])]})
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(body.encode())

    # From a lock file pip-audit resolves and builds nothing, and it takes two versions of one package.
    packages = "".join(f'[[packages]]\nname = "{name}"\nversion = "{version}"\n' for name, version in answers)
    Path("pylock.toml").write_text(f'lock-version = "1.0"\n{packages}')
    with TCPServer(("127.0.0.1", 0), Query) as server:  # HTTPServer would look its own name up in the DNS.
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        command = [sys.executable, "-IB" if sys.dont_write_bytecode else "-I", "-m", "pip_audit"]
        command += ["--locked", ".", "--strict", "--cache-dir", "cache"]
        command += ["-s", "osv", "--osv-url", f"http://127.0.0.1:{server.server_address[1]}/v1/query"]
        command += ["-f", "json", "--aliases", "on", "--desc", "on", "--progress-spinner", "off"]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
        server.shutdown()
    if ran.returncode not in (0, 1) or not ran.stdout:  # It exits 1 for a finding and for a crash alike.
        sys.exit(ran.stderr.strip() or f"exit status {ran.returncode}")
    listed = json.loads(ran.stdout)["dependencies"]
    return {(item["name"], Version(item["version"])): item["vulns"] for item in listed if "vulns" in item}


def run(job: Json) -> Json:
    answers: dict[Pin, list[Json]] = {}
    gaps = []
    findings = []
    for name, text in job["pins"]:
        if (version := parse(text)) is None:
            gaps.append(f"{name} {text}: this is not a PEP 440 version")
            continue
        answers[name, version] = []
        for advisory in job["advisories"].get(name, []):
            verdict, fixes = is_affected((name, version), advisory)
            if verdict:
                answers[name, version].append(as_served(name, advisory, fixes))
            elif verdict is None:
                gaps.append(f"{name} {text}: {advisory['id']} gives no versions that can be compared. Read it")
    reported = pip_audit(answers) if answers else {}
    for (name, version), served in answers.items():
        vulns = reported.get((name, version))
        known = {alias for vuln in vulns or [] for alias in (vuln["id"], *vuln["aliases"])}
        if vulns is None or any(advisory["id"] not in known for advisory in served):
            gaps.append(f"{name} {version}: pip-audit skipped it, or one of its advisories")
        findings += [{"name": name, "version": str(version), **vuln} for vuln in vulns or []]
    return {"packages": len(reported), "findings": findings, "gaps": gaps}


if __name__ == "__main__":
    json.dump(run(json.load(sys.stdin)), sys.stdout)
