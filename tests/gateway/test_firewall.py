"""The rules that `profile firewall` writes, loaded into a network namespace of the test's own."""

import json
import subprocess
import sys

import pytest

from caller import PRELUDE, PYTHON
from harness import ROOT, task

# In the namespace: servers on two addresses of its loopback, and what becomes of each before and after the rules.
INSIDE = """
import json, socket, subprocess, sys
from scripted import Scripted
def sordino(*words):
    return subprocess.run([sys.argv[1], *words, "--json"], capture_output=True, text=True)
def look():
    reached = {name: socket.socket().connect_ex(to.server_address) == 0 for name, to in servers.items()}
    subprocess.run(["git", "ls-remote", servers["unlisted"].url], capture_output=True)
    reached["git"] = bool(servers["unlisted"].fetched)
    servers["unlisted"].fetched.clear()
    (check,) = [c for c in json.loads(sordino("doctor").stdout)["checks"] if c["name"] == "firewall"]
    return reached | {"doctor": check["ok"], "run": sordino("run", "../plan.yaml").returncode}
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
servers = {"listed": Scripted("127.0.0.2"), "other port": Scripted("127.0.0.2"), "unlisted": Scripted("127.0.0.3")}
json.dump({"endpoints": servers["listed"].config(), "require_firewall": True}, open("../state/profile.yaml", "w"))
seen = [look()]
for user in ("12345", "0", "0"):
    written = json.loads(sordino("profile", "firewall", "--user", user).stdout)
    subprocess.run(["nft", "-f", written["nftables"]], check=True)
    seen += [look()] if len(seen) < 3 else []
print(json.dumps(seen))
"""


def test_the_kernel_lets_the_account_reach_the_listed_endpoint_and_nothing_else(site):
    site.profile()
    site.configure(agents={"python": PYTHON})
    (site.folder / "plan.yaml").write_text(json.dumps({"tasks": [task("a", PRELUDE + "assert send().status == 200")]}))
    site.env |= {"PYTHONPATH": str(ROOT / "tests"), "PATH": site.env["PATH"] + ":/usr/sbin:/sbin"}
    ran = site.call("unshare", "-rn", sys.executable, "-c", INSIDE, site.bin / "sordino")
    assert ran.code == 0, ran
    free = {"listed": True, "other port": True, "unlisted": True, "git": True, "doctor": False, "run": 2}
    confined = {"listed": True, "other port": False, "unlisted": False, "git": False, "doctor": True, "run": 0}
    assert ran.json == [free, free, confined]
    assert [record["firewall"] for record in site.records("run.started")] == [True]
    assert "A firewall was also in force in 1 of those" in site.verify(site.state).json["checks"]["isolation"]["detail"]


def test_the_drop_in_lists_the_same_addresses_and_both_files_are_well_formed(site):
    endpoints = {"e": {"url": "https://model.invalid", "address": "fd00::5", "model": "m"}}
    site.profile(endpoints=endpoints, mirrors={"m": {"url": "http://127.0.0.9:3141"}})
    written = site.sordino("profile", "firewall", "-o", "../out", "--json").json
    assert written["allowed"] == [{"address": "127.0.0.9", "port": 3141}, {"address": "fd00::5", "port": 443}]
    lines = (site.folder / "out/sordino-firewall.conf").read_text().split("\n")[1:-1]
    allowed = [f"IPAddressAllow={address}" for address in ("", "127.0.0.1", "::1", "127.0.0.9", "fd00::5")]
    assert lines == ["[Service]", "IPAddressDeny=any", *allowed]
    subprocess.run(["unshare", "-rn", "/usr/sbin/nft", "-f", written["nftables"]], check=True)


@pytest.mark.parametrize(("arguments", "words"), [(["--user", "no such"], "no account"), (["-o", "."], "left alone")])
def test_an_unknown_account_or_somebodys_file_is_refused(site, arguments, words):
    site.write({"sordino.nft": "mine"})
    ran = site.sordino("profile", "firewall", *arguments)
    assert (ran.code, words in ran.err, site.read("sordino.nft")) == (2, True, "mine")


def test_an_untrusted_repository_opens_nothing(site, endpoint):
    site.configure(endpoints=endpoint.config(), trust=False)
    assert "not trusted" in site.sordino("profile", "firewall").err
