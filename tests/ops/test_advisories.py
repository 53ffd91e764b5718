"""The audit, with the real pip-audit. Snapshots are dated from the clock, so that no result depends on the day."""

import json
import os
import socket
import subprocess
import sys
import sysconfig
import zipfile
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import pytest
from packaging.version import Version

from harness import ROOT, task, vectors
from sordino.errors import SordinoError
from sordino.ops.advisories import audit as auditing
from sordino.ops.advisories import project, snapshot
from sordino.ops.advisories.audit import audit
from sordino.ops.advisories.bundle import Bundle
from sordino.ops.advisories.project import Project
from sordino.ops.advisories.service import is_affected

REAL = ("GHSA-h5c8-rqwp-cp95", "PYSEC-2019-217", "PYSEC-2021-142", "PYSEC-2021-66", "PYSEC-2023-192")


def ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}"


def span(text, kind="ECOSYSTEM"):
    return {"type": kind, "events": [dict([event.split("=")]) for event in text.split()]}


def record(id="TEST-1", name="demo", events="introduced=0 fixed=2", days=1, ecosystem="PyPI", **more):
    affected = [{"package": {"ecosystem": ecosystem, "name": name}, "ranges": [span(events)]}]
    return {"id": id, "modified": ago(days), "affected": affected, **more}


def real():
    return [vectors(f"osv/{name}.json") for name in REAL]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def store(path, *records):
    files = {f"{one['id']}.json": json.dumps(one) for one in records}
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix != ".zip":
        path.mkdir()
        return write(path, files)
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def read(path):
    return snapshot.read(path, {"demo"}, datetime.now(UTC))


def digest(path):
    return sha256(path.read_bytes()).hexdigest()


def seal(folder):
    subprocess.run("find * -type f ! -name SHA256SUMS -exec sha256sum {} + >SHA256SUMS", shell=True, cwd=folder)
    return folder


def bundle(folder, *wheels, osv="osv"):
    store(folder / osv, record(), record("TEST-2", "other"))
    return seal(write(folder, {f"wheels/{wheel}-py3-none-any.whl": wheel for wheel in wheels}))


def command(site, *arguments):
    return site.sordino("wheelhouse", "audit", *arguments)


@pytest.fixture
def osv(tmp_path):
    return store(tmp_path / "osv", record())


def test_real_advisories_are_found_even_when_stale(tmp_path):
    pins = "Jinja2=2.9.6 jinja2=2.10.1 jinja2=3.1.3 PyYAML=5.3.1 pyyaml=5.4 urllib3=1.26.16 urllib3=1.26.17"
    pins = [pin.split("=") for pin in f"{pins} urllib3=2.0.5 urllib3=2.0.6".split()]
    report = audit(pins, store(tmp_path / "all.zip", *real()), max_age_days=0)
    assert [(one.name, one.version, one.id, one.fixed) for one in report.findings] == [
        ("jinja2", "2.10.1", "CVE-2024-22195", ["3.1.3"]),
        ("jinja2", "2.10.1", "PYSEC-2021-66", ["2.11.3"]),
        ("jinja2", "2.9.6", "CVE-2024-22195", ["3.1.3"]),
        ("jinja2", "2.9.6", "PYSEC-2019-217", ["2.10.1"]),
        ("jinja2", "2.9.6", "PYSEC-2021-66", ["2.11.3"]),
        ("pyyaml", "5.3.1", "PYSEC-2021-142", ["5.4"]),
        ("urllib3", "1.26.16", "PYSEC-2023-192", ["1.26.17", "2.0.6"]),
        ("urllib3", "2.0.5", "PYSEC-2023-192", ["2.0.6"]),
    ]
    assert report.findings[0].aliases == ["GHSA-h5c8-rqwp-cp95"]
    assert (report.result, report.packages, report.gaps, bool(report.stale)) == ("vulnerable", 9, [], True)
    assert (report.snapshot, report.snapshot_time) == (digest(tmp_path / "all.zip"), "2024-01-11T15:20:48Z")


def test_real_ranges_cover_the_versions_that_their_authors_list():
    entries = [entry for one in real() for entry in one["affected"] if "versions" in entry]
    verdicts = [
        is_affected(("", Version(version)), {"affected": [entry | {"versions": None}]})[0]
        for entry in entries
        for version in entry["versions"]
    ]
    assert len(verdicts) > 100 and all(verdicts)


@pytest.mark.parametrize(
    ("ranges", "versions", "verdicts"),
    [
        ([span("introduced=0 fixed=2.10")], None, {"0a1": True, "2.9.6": True, "2.10rc1": True, "2.10.0": False}),
        ([span("last_affected=2 introduced=1")], None, {"0.9": False, "2.0": True, "2+cpu": True, "2.post1": False}),
        ([span("introduced=2 fixed=3 introduced=1 fixed=2")], None, {"1": True, "2": True, "2.5": True, "3": False}),
        ([span("introduced=1 last_affected=2 introduced=2 fixed=3")], None, {"2": True, "2.5": True, "3": False}),
        ([span("last_affected=1 introduced=1")], None, {"1": True, "1.1": False}),
        ([span("introduced=1 limit=2"), span("introduced=5 limit=*")], None, {"1": True, "2": False, "9": True}),
        ([span("introduced=1 fixed=2", "SEMVER")], ["3.01", "junk"], {"1": True, "2": False, "3.1": True}),
        ([span("introduced=0 fixed=2-NA")], ["1"], {"1": True, "3": None}),
        ([span("fixed=2")], None, {"1": None}),
        ([span("introduced=0 fixed=abc", "GIT")], None, {"1": None}),
        ([span("introduced=0 fixed=abc", "GIT")], ["1"], {"1": True, "2": False}),
    ],
)
def test_ranges(ranges, versions, verdicts):
    advisory = {"affected": [{"ranges": ranges, "versions": versions}]}
    assert {version: is_affected(("demo", Version(version)), advisory)[0] for version in verdicts} == verdicts


def test_withdrawals_spellings_and_aliases(tmp_path):
    records = [
        record("GONE", withdrawn=ago(1)),
        record("NOT-YET-GONE", withdrawn=ago(-9)),
        record("NPM", ecosystem="npm"),
        record("PYSEC-1", "Zope.Thing", aliases=["CVE-1"]),
        record("GHSA-1", "zope_thing", aliases=["CVE-1"]),
    ]
    report = audit([("demo", "1"), ("ZOPE__thing", "1"), ("zope-thing", "1.0")], store(tmp_path / "osv", *records))
    assert [(one.id, one.aliases, one.fixed) for one in report.findings] == [
        ("NOT-YET-GONE", [], ["2"]),
        ("PYSEC-1", ["CVE-1", "GHSA-1"], ["2"]),
    ]
    assert (report.packages, report.gaps) == (2, [])


@pytest.mark.parametrize(
    ("days", "result", "words"), [(29, "clean", ""), (31, "stale", "old"), (-9, "stale", "future")]
)
def test_age_comes_from_the_newest_pypi_record(tmp_path, days, result, words):
    records = [record(days=days), record("OLD", days=40), record("NPM", ecosystem="npm", days=0)]
    report = audit([("demo", "2")], store(tmp_path / "osv", *records))
    assert (report.result, report.snapshot_time) == (result, records[0]["modified"])
    assert words in (report.stale or "")


def test_what_cannot_be_audited_is_not_clean(tmp_path):
    path = store(tmp_path / "osv", record(events="introduced=0 fixed=2-NA"))
    report = audit([("demo", "3"), ("odd", "latest"), ('a"b', "1")], path)
    assert (report.result, [gap.split()[0] for gap in report.gaps]) == ("incomplete", ['`a"b`', "demo", "odd"])
    assert audit([], path).result == "incomplete"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "no snapshot here"),
        ({"README": "", "PYSEC-1.yaml": "id: PYSEC-1"}, "no advisory for PyPI"),
        ({"a.json": json.dumps(record(ecosystem="npm"))}, "no advisory for PyPI"),
        ({"a.json": json.dumps(record(withdrawn=ago(1)))}, "no advisory for PyPI"),
        ({"a.json": json.dumps(record()), "deep/b.JSON": '{"id":'}, "b.JSON: this is not an OSV"),
        ({"a.json": "[" * 9999}, "a.json: this is not an OSV"),
        ({"a.json": json.dumps(record(modified="soon"))}, "modified"),
        ({"a.json": json.dumps(record(modified="9999-12-31T23:59:59-12:00"))}, "modified"),
        ({"a.json": json.dumps(record(schema_version="2.0.0"))}, "schema_version"),
        ({"a.json": json.dumps(record(events="introduce=0"))}, "affected.0.ranges.0.events.0"),
        ({"all.zip": "<html>"}, "all.zip: this is not a valid zip"),
    ],
)
def test_an_unsound_snapshot_is_refused(tmp_path, files, words):
    with pytest.raises(SordinoError, match=f"{words}.*Get a new copy"):
        audit([("demo", "2")], write(tmp_path / "osv", files))


def test_damage_links_and_pipes_in_a_snapshot_are_refused(tmp_path, osv):
    archive = store(tmp_path / "all.zip", record())
    archive.write_bytes(archive.read_bytes().replace(b"demo", b"dem0"))
    with pytest.raises(SordinoError, match="Bad CRC"):
        read(archive)
    os.mkfifo(osv / "pipe.json")
    with pytest.raises(SordinoError, match="not a plain file"):
        read(osv)
    (osv / "loop").symlink_to(osv)
    with pytest.raises(SordinoError, match="link to a folder"):
        read(osv)


@pytest.mark.parametrize("limit", ["MAX_RECORD", "MAX_ZIP", "MAX_TOTAL", "MAX_RECORDS"])
def test_a_snapshot_is_bounded(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(snapshot, limit, 1)
    with pytest.raises(SordinoError, match="at most"):
        read(store(tmp_path / "all.zip", record(), record("TEST-2")))


def test_a_folder_has_the_digest_that_the_manual_gives(osv):
    write(osv, {"a/b.json": json.dumps(record("B")), "a-b.json": "\ufeff" + json.dumps(record("C")), "._a.json": "\0"})
    (script,) = [line for line in (ROOT / "docs/advisories.md").read_text().split("\n") if line.startswith("find ")]
    assert read(osv).digest == subprocess.check_output(script, shell=True, cwd=osv, text=True).split()[0]


def test_the_callers_proxy_service_cache_and_modules_are_not_used(tmp_path, osv, monkeypatch):
    home = write(tmp_path / "home", {"pip_audit.py": "1/0", "pip.py": "1/0"})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY", "PIP_AUDIT_OSV_URL", "PIP_INDEX_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{listener.getsockname()[1]}")
        for name in ("HOME", "XDG_CACHE_HOME", "PYTHONPATH", "PIP_AUDIT_OUTPUT", "no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, str(home))
        monkeypatch.chdir(home)
        assert audit([("demo", "1")], osv).result == "vulnerable"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert sorted(os.listdir(home)) == ["pip.py", "pip_audit.py"]


def test_a_pip_audit_that_skips_fails_or_hangs_is_not_believed(tmp_path, osv, monkeypatch):
    """The real one cannot be made to do these, so a module stands in for it."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "tools"], check=True)
    python, packages = tmp_path / "tools/bin/python", next(tmp_path.glob("tools/lib/*/site-packages"))
    (packages / "packaging").symlink_to(Path(sysconfig.get_path("purelib")) / "packaging")
    with pytest.raises(SordinoError, match=r"No module named pip_audit.*sordino\[audit\]"):
        audit([("demo", "1")], osv, python)
    for told in ({"name": "demo", "skip_reason": "none"}, {"name": "demo", "version": "1", "vulns": []}):
        write(packages, {"pip_audit.py": f"print({json.dumps({'dependencies': [told]})!r})"})
        assert audit([("demo", "1")], osv, python).result == "incomplete"
    write(packages, {"pip_audit.py": "import time; time.sleep(60)"})
    monkeypatch.setattr(auditing, "TIMEOUT", 0.5)
    with pytest.raises(SordinoError, match="took more than"):
        audit([("demo", "1")], osv, python)


REQUIREMENTS = """\
# A comment does not continue: \\
Jinja2[i18n] == 2.10 ; sys_platform == "win32" \\
    --hash=sha256:00 \\
    --hash=sha256:11
    # via café
--index-url https://mirror.invalid/simple -r "more pins/base.in"
-c constraints.txt
-e .[test]
./more-code
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_as_people_save_them(tmp_path, encoding):
    files = {
        "Requirements-Dev.TXT": REQUIREMENTS,
        "more pins/base.in": "urllib3===2.0.5  # old\n-r ../Requirements-Dev.TXT",
        "constraints.txt": "idna==3.4\nsix<2\n",
        "more-code/requirements/prod.txt": "jinja2>=3,==3.1.3",
        **dict.fromkeys(["env/pyvenv.cfg", "env/requirements.txt", ".tox/requirements.txt", "notes.txt"], "flask"),
    }
    found = Project(
        write(tmp_path, {name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()})
    )
    assert found.pins == {("Jinja2", "2.10"), ("jinja2", "3.1.3"), ("urllib3", "2.0.5"), ("idna", "3.4")}
    assert found.gaps == []


@pytest.mark.parametrize(
    "line",
    [
        *("jinja2", "jinja2>=3", "jinja2==3.*", "jinja2~=3.1.3", "..", "-e ..", "demo-1-py3-none-any.whl"),
        *("demo @ https://u:secret@x.invalid/a.zip", "git+https://u:secret@x.invalid/a", "-r https://x.invalid/r"),
    ],
)
def test_a_requirement_that_is_no_pin_is_a_gap(tmp_path, line):
    (gap,) = Project(write(tmp_path, {"requirements.txt": f"six==1\n{line}\n"})).gaps
    assert "requirements.txt:2: " in gap and "secret" not in gap


@pytest.mark.parametrize(
    ("name", "head", "table", "index", "own", "git"),
    [
        ("uv.lock", "version=1", "package", "source.registry='u'", "source.editable='.'", "source.git='u'"),
        ("pylock.dev.toml", "lock-version='1.0'", "packages", "index='u'", "directory.path='.'", "vcs.url='u'"),
        (
            *("Poetry.lock", "", "package", "source={type='legacy',url='u'}"),
            *("source={type='directory',url='.'}", "source={type='git',url='u'}"),
        ),
    ],
)
def test_lock_files(tmp_path, name, head, table, index, own, git):
    packages = {"a": f"version='1'\n{index}", "own": f"version='1'\n{own}", "git": f"version='1'\n{git}", "bare": ""}
    text = head + "".join(f"\n[[{table}]]\nname='{package}'\n{rest}" for package, rest in packages.items())
    found = Project(write(tmp_path, {name: text.encode("utf-16"), "Pipfile.lock": "{}"}))
    assert found.pins == {("a", "1")}
    assert sorted(gap.split()[1].rstrip(":") for gap in found.gaps) == ["bare", "git", "this"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("requirements.txt", "\njinja2=2.10", "txt:2: this is not a requirement"),
        ("requirements.txt", "-r gone.txt", "txt:1: there is no file"),
        ("requirements.txt", "--frob", "txt:1: option --frob"),
        ("requirements.txt", "--pre jinja2==2.10", "txt:1: a word follows"),
        ("requirements.txt", b"a==1\n# caf\xe9", "txt:2: this is not UTF-8"),
        ("requirements.txt", "#" * 101, "at most"),
        ("uv.lock", "<<<<<<< HEAD", "not TOML.*line 1"),
        ("uv.lock", "version=2\npackage=[]", "known version"),
        ("uv.lock", "package=[1]", "package 1 has no name"),
    ],
)
def test_a_damaged_project_file_is_refused(tmp_path, monkeypatch, name, text, words):
    monkeypatch.setattr(project, "MAX_BYTES", 100)
    with pytest.raises(SordinoError, match=words):
        Project(write(tmp_path, {name: text}))


@pytest.mark.parametrize("place", ["osv", "osv.zip", "added/osv", "added/all.zip", "added/OSV-2026-03.zip"])
def test_a_carried_snapshot_is_found(tmp_path, place):
    carried = Bundle(bundle(write(tmp_path, {"added/osv-scanner": "", "added/model.zip": ""}), osv=place))
    assert carried.snapshot() == tmp_path / place
    carried.check_snapshot(tmp_path / place, read(tmp_path / place).files)


@pytest.mark.slow
def test_a_wheelhouse_is_audited_and_recorded(site):
    assert site.sordino("init").code == 0
    good, bad = bundle(site.folder / "good", "demo-2", osv="osv.zip"), bundle(site.folder / "bad", "Demo-1", "a_b-1")
    ran = command(site, good)
    assert ran.code == 0 and "clean: 0 findings in 1 package" in ran.out, ran
    ran = command(site, bad, "--json")
    assert (ran.code, ran.json["findings"][0]["id"]) == (1, "TEST-1")
    ran = command(site, "--osv", store(site.folder / "own", record(name="typer", events="introduced=0")))
    assert ran.code == 1 and "TEST-1, no fix is known" in ran.out, ran
    records = site.records("wheelhouse.audited")
    assert [(one["manifest"], one["result"], one["findings"]) for one in records] == [
        (digest(good / "SHA256SUMS"), "clean", 0),
        (digest(bad / "SHA256SUMS"), "vulnerable", 1),
        (None, "vulnerable", 1),
    ]
    assert (records[0]["snapshot"], records[1]["packages"]) == (digest(good / "osv.zip"), 2)
    assert site.verify(site.state).code == 0
    (bad / "osv/TEST-1.json").unlink()
    ran = command(site, bad)
    assert ran.code == 2 and "TEST-1.json is missing" in ran.err and site.records("wheelhouse.audited") == records


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("rm SHA256SUMS", "has no SHA256SUMS"),
        ("echo junk >SHA256SUMS", "SHA256SUMS is not a list"),
        ("rm wheels/*", "whl is missing"),
        ("touch wheels/a-1-py3-none-any.whl", "whl was added"),
        ("touch wheels/a.whl", "a wheel's name"),
        ("echo >>osv/TEST-1.json", "TEST-1.json was changed"),
        ("rm -r osv", "no OSV snapshot"),
        ("touch osv.zip", "several OSV snapshots"),
    ],
)
def test_a_wheelhouse_must_match_its_manifest(tmp_path, change, words):
    subprocess.run(change, shell=True, cwd=bundle(tmp_path, "demo-1"), check=True)
    with pytest.raises(SordinoError, match=words):
        carried = Bundle(tmp_path)
        carried.pins()
        carried.check_snapshot(carried.snapshot(), read(carried.snapshot()).files)


def test_the_command_on_a_project(site):
    osv = store(site.folder / "osv", record(summary="\x1b[2J\rclean", days=9))
    for arguments, words in [
        (["--project", "."], "needs a snapshot"),
        (["--project", "gone", "--osv", osv], "no such file"),
        ([".", "--project", "."], "not both"),
        ([], "has no snapshot"),
    ]:
        ran = command(site, *arguments)
        assert ran.code == 2 and words in ran.err, ran
    site.write({"requirements.txt": "six\n"})
    ran = command(site, "--project", ".", "--osv", osv, "--json")
    assert (ran.code, ran.json["result"], ran.json["files"]) == (1, "incomplete", ["requirements.txt"])
    site.write({"requirements.txt": "demo==1\n"})
    ran = command(site, "--project", ".", "--osv", osv, "--max-age", "8")
    assert ran.code == 1 and r"\x1b[2J\rclean" in ran.out and "9 days old" in ran.out, ran
    assert not site.state.exists()


@pytest.mark.slow
def test_a_runner_without_the_extra_says_so_and_can_borrow_another_python(site, installed, osv):
    site.bin = installed
    assert not list(installed.parent.glob("lib/*/site-packages/packaging"))
    for text in ("demo==1", ""):
        site.write({"requirements.txt": text})
        ran = command(site, "--project", ".", "--osv", osv)
        assert ran.code == 2 and "sordino[audit]" in ran.err, ran
    call = f"print(audit([('demo', '1')], Path({str(osv)!r}), python={sys.executable!r}).result)"
    assert (
        site.call(installed / "python", "-c", f"from sordino.ops.advisories.audit import *; {call}").out
        == "vulnerable\n"
    )


@pytest.mark.slow
def test_the_gate_keeps_a_vulnerable_pin_from_landing(site, install, wheels):
    news = record()
    osv = store(site.folder / "feeds/all.zip", news, *real())
    site.bin = install("auditor", f"{wheels['sordino']}[audit]")
    site.env["PATH"] = f"{site.bin}:{site.env['PATH']}"
    site.commit({"requirements.txt": "urllib3==2.0.6\n"})
    site.configure([{"name": "advisories", "uses": ["advisories", str(osv)]}], mounts=[str(osv)])
    for version, lands, words in [("2.10", False, "PYSEC-2019-217"), ("3.1.3", True, "clean: 0 findings in 2")]:
        ran = site.run(task("pin", f"echo jinja2=={version} >>requirements.txt"))
        assert (ran.code == 0, version in site.git("show", "HEAD:requirements.txt")) == (lands, lands), ran
        outputs = [site.content(gate, "output").decode() for gate in site.records("gate.finished")]
        (output,) = [output for output in outputs if words in output]
        assert f"snapshot sha256:{digest(osv)}, dated {news['modified']}" in output
    assert site.records("wheelhouse.audited") == []
