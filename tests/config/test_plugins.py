"""The example plugin, built and installed as a user's would be."""

import shutil
import subprocess
import sys

import pytest

from harness import ROOT, SHELL, task


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    command = [sys.executable, "-m", "uv", "-q", "pip", "install", "--target", folder, ROOT / "examples/plugin"]
    subprocess.run([*command, "--python", sys.executable, "--reinstall"], check=True)
    return folder


@pytest.fixture
def code(site, built):
    site.env["PYTHONPATH"] = str(shutil.copytree(built, site.folder / "packages"))
    return site.folder / "packages/sordino_example/__init__.py"


def test_each_kind_of_part_works_and_the_digest_is_on_the_record(site, code):
    (vault := site.folder / "vault").mkdir()
    sinks = {"vault": {"kind": "flat", "path": str(vault)}}
    site.profile(plugins=["example"], sinks=sinks)
    roles = {"default": {"router": "least-tried", "use": [{"agent": "scribe"}, {"agent": "shell"}]}}
    site.configure(gates=[{"name": "small", "uses": ["largest-file", "10"]}], roles=roles)
    ran = site.run(task("note", "touch by-the-shell"), task("big", "head -c 20000 /dev/zero > big", agent="shell"))
    assert ran.code == 1, ran
    assert (ran.states, site.read("NOTES.md")) == ({"note": "landed", "big": "failed"}, "touch by-the-shell"), ran
    site.profile(plugins=["example"], sinks=sinks, extends="connected", sandbox={"backend": "plain"})
    assert site.run(task("note", "touch by-the-shell")).task("note")["agent"] == "shell"
    [listed], (first, second) = site.sordino("plugins", "--json").json["plugins"], site.records("run.started")
    assert first["plugins"] == {"example": {"package": "sordino-example", "version": "1.0", "digest": listed["digest"]}}
    assert ("+10k" in first["gates"][0]["run"], second["canary"]) == (True, None)
    assert (site.home / "landed.txt").read_text().count("note") == 2
    assert site.sordino("ship").code == 0 and len(list(vault.iterdir())) > 3


def test_only_a_listed_plugin_with_its_pinned_digest_is_ever_run(site, code):
    pinned = site.sordino("plugins").out.split()[0]
    code.write_text(f"open('{site.folder}/ran', 'w')\n{code.read_text()}")
    site.configure(agents={"shell": SHELL, "s": {"adapter": "scribe"}})
    assert "unknown adapter `scribe`" in site.run(task("a", "x", agent="s")).err
    assert "not listed" in site.sordino("plugins").out
    unpinned = [(f"example@{pin}", "write a plugin as") for pin in ("sha256:", pinned[-64:])]
    for listed, words in [(pinned, "now has the digest"), ("absent", "0 installed packages"), *unpinned]:
        site.profile(plugins=[listed])
        ran = site.run(task("a", "touch a"))
        assert (ran.code, words in ran.err, "profile.yaml, line" in ran.err) == (2, True, True), ran
    assert not (site.folder / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("import time", "import absent", "cannot be loaded: ModuleNotFoundError"),
        ("def sordino_gates", "def sordino_gate", "unknown hook 'sordino_gate'"),
        ('{"scribe":', '{"aider":', "names that are not taken"),
        ('[arm["agent"] for', '["claude" for', "must list some of shell"),
        ("int(kib)", "kib.absent", "`largest-file` failed: AttributeError"),
        ('== "landed"', '== "attempt.started" and 1 / 0', "`landings` failed: ZeroDivisionError"),
    ],
)
def test_a_faulty_plugin_is_named_and_nothing_lands(site, code, old, new, words):
    code.write_text(code.read_text().replace(old, new))
    site.profile(plugins=["example"])
    roles = {"default": {"router": "least-tried", "use": [{"agent": "shell"}]}}
    site.configure(gates=[{"name": "small", "uses": ["largest-file", "10"]}], roles=roles)
    ran = site.run(task("a", "touch a"))
    assert (ran.code != 0, words in ran.err, site.records("landed")) == (True, True, []), ran


def test_a_plugin_whose_code_lies_outside_its_digest_is_refused(site, code):
    [record] = site.folder.glob("packages/*.dist-info/RECORD")
    record.write_text("".join(line for line in record.read_text().splitlines(True) if "__init__" not in line))
    site.profile(plugins=["example"])
    assert "is installed without its source files" in site.run(task("a", "touch a")).err
