"""The site's profile, and what a repository's config can and cannot do to it. No test here leaves the loopback."""

import hashlib
import json
import shutil

import pytest

from caller import PRELUDE, PYTHON
from harness import SHELL, task
from sordino.config.profile import read_profile
from sordino.config.project import Config
from sordino.config.remotes import Endpoint, Mirror
from sordino.config.yamlfile import Document
from sordino.errors import SordinoError
from sordino.gateway.destination import admit_endpoint, admit_mirror


def shipped(home, name):
    return read_profile(home, Config(profile=name), Document(""))


@pytest.mark.parametrize(
    ("settings", "airgap", "connected"),
    [
        ({"url": "http://0.0.0.0:8000"}, "127.0.0.1", "127.0.0.1"),
        ({"url": "http://[::ffff:127.0.0.1]"}, "127.0.0.1", "127.0.0.1"),
        ({"url": "https://192.0.2.1"}, "outside the site's networks", "192.0.2.1"),
        ({"url": "http://192.0.2.1"}, "refuses", "needs https"),
        ({"url": "https://3221225985"}, "192.0.2.1 is", "192.0.2.1"),
        ({"url": "https://[::ffff:192.0.2.1]"}, "192.0.2.1 is", "192.0.2.1"),
        ({"url": "https://[2001:db8::1]"}, "refuses", "2001:db8::1"),
        ({"url": "https://model.invalid", "address": "192.0.2.1"}, "refuses", "192.0.2.1"),
        ({"url": "https://127.0.0.1", "address": "192.0.2.1"}, "Remove `address`", "Remove `address`"),
        ({"url": "https://192.0.2.1", "proxy": "http://127.0.0.1:1"}, "refuses", "127.0.0.1"),
        ({"url": "http://127.0.0.1", "proxy": "http://192.0.2.1"}, "refuses", "refuses"),
        ({"url": "https://[fe80::1]"}, "link-local", "link-local"),
    ],
)
def test_each_profile_judges_the_address_however_it_is_spelt(tmp_path, settings, airgap, connected):
    # Only the rule is called. These addresses are reserved for documentation, and nothing connects to them.
    for name, expected in {"airgap": airgap, "connected": connected}.items():
        try:
            assert admit_endpoint(shipped(tmp_path, name), Endpoint(model="m", **settings)).addresses == (expected,)
        except SordinoError as error:
            assert expected in str(error)
            assert not expected.replace(".", "").isdigit()


def test_a_mirror_is_inside_the_site_under_either_profile(tmp_path):
    with pytest.raises(SordinoError, match="refuses"):
        admit_mirror(shipped(tmp_path, "connected"), Mirror(url="https://192.0.2.1"))


def test_an_endpoint_outside_the_sites_networks_is_refused_before_it_is_contacted(site, endpoint):
    site.profile(networks=["127.0.0.2/32"])
    site.configure(agents={"python": PYTHON}, endpoints=endpoint.config())
    ran = site.run(task("a", PRELUDE + "send()"))
    assert (ran.code, site.sordino("doctor").code, endpoint.seen, endpoint.fetched) == (2, 2, [], [])
    assert "sordino.yaml, line 15: 127.0.0.1 is outside the site's networks" in ran.err


def test_the_sites_endpoints_and_mounts_need_no_trust_and_the_verifier_reports_what_was_reached(site, endpoint):
    site.signal("given")
    unused = {"unused": {"url": "http://127.0.0.1:1", "model": "m"}}
    site.profile(endpoints=endpoint.config() | unused, mounts=["../signals"], env={"A": "1"}, limits={"memory_mb": 999})
    site.configure(agents={"python": PYTHON}, trust=False)
    program = f"send().read(); send().read(); open('{site.signals}/given'); os.environ['A']"
    assert site.run(task("a", PRELUDE + program)).code == 0
    (started,) = site.records("run.started")
    assert started["site_profile"] == hashlib.sha256((site.state / "profile.yaml").read_bytes()).hexdigest()
    assert (started["canary"], started["sandbox"]["memory"], site.records("trust.granted")) == (
        "blocked",
        999 << 20,
        [],
    )
    verdict = site.verify(site.state, "--require", "isolation").json
    assert verdict["reached"] == [{"kind": "endpoint", "url": endpoint.url + "/v1", "at": "127.0.0.1", "requests": 2}]
    assert verdict["checks"]["isolation"]["result"] == "proven"


PINNED = {"url": "http://127.0.0.1:1", "model": "m", "api_key_env": "KEY", "max_concurrent": 4}
SAME = {"url": "http://127.0.0.1:1/v1/", "model": "m"}


@pytest.fixture
def pinned(site):
    (site.signals / "inner").mkdir()
    (site.signals / "way-out").symlink_to(site.home)
    (site.repo / "link").symlink_to(site.home)
    shutil.copy("/bin/true", site.home / "tool")
    mirrors = {"one": {"url": "http://127.0.0.2:1"}, "two": {"url": "http://127.0.0.2:2"}}
    endpoints = {"site": PINNED, "other": PINNED | {"model": "n"}}
    site.profile(endpoints=endpoints, mounts=[str(site.signals)], limits={"memory_mb": 999}, mirrors=mirrors)
    return site


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"profile": "connected"}, "allows no outside endpoint"),
        ({"endpoints": {"site": SAME | {"url": "http://127.0.0.1:2"}}}, "does not list m at"),
        ({"endpoints": {"site": SAME | {"model": "x"}}}, "does not list x at"),
        ({"endpoints": {"site": SAME | {"api_key_env": "OTHER"}}}, "sets `api_key_env` otherwise"),
        ({"endpoints": {"site": SAME | {"proxy": "http://127.0.0.1:2"}}}, "sets `proxy` otherwise"),
        ({"endpoints": {"site": SAME | {"price": {"input": 0, "output": 0}}}}, "sets `price` otherwise"),
        ({"endpoints": {"site": SAME | {"max_concurrent": 5}}}, "sets `max_concurrent` otherwise"),
        ({"mounts": ["../home"]}, "does not list"),
        ({"mounts": ["../signals/way-out"]}, "does not list"),
        ({"mounts": ["link"]}, "does not list"),
        ({"gates": {"g": "../home/tool"}}, "no mount that holds the program"),
        ({"limits": {"memory_mb": 1000}}, "at most 999"),
        ({"mirrors": ["three"]}, "no mirror `three`"),
        ({"networks": ["0.0.0.0/0"]}, "unknown key"),
    ],
)
def test_a_repository_cannot_loosen_the_sites_profile_even_with_trust(pinned, config, words):
    pinned.configure(trust=False, **config)
    for ran in (pinned.sordino("init", "--trust"), pinned.run(task("a", "touch a"))):
        assert (ran.code, words in ran.err, "sordino.yaml, line" in ran.err) == (2, True, True), ran


def test_a_plan_cannot_name_a_program_outside_the_sites_mounts(pinned):
    ran = pinned.run(task("a", "touch a", done_when=[{"run": f"{pinned.home}/tool"}]))
    assert (ran.code, "no mount that holds" in ran.err) == (2, True)


def test_a_repository_can_tighten_it(pinned):
    pinned.signal("hidden")
    endpoints, limits = {"mine": SAME | {"max_concurrent": 2}}, {"memory_mb": 500}
    pinned.configure(trust=False, endpoints=endpoints, mounts=["../signals/inner"], limits=limits, mirrors=["two"])
    shown = pinned.sordino("profile", "show", "--json").json
    assert shown["endpoints"] == {"mine": PINNED | {"url": "http://127.0.0.1:1/v1", "max_concurrent": 2}}
    assert (shown["limits"]["memory_mb"], list(shown["mirrors"])) == (500, ["two"])
    assert pinned.run(task("a", f"cd {pinned.signals} && test -d inner -a ! -e hidden && touch $OLDPWD/a")).code == 0
    pinned.profile(extends="connected")
    for asked, name in ((None, "connected"), ("airgap", "airgap")):
        pinned.configure(profile=asked)
        assert pinned.sordino("profile", "show", "--json").json["profile"] == name


def test_without_a_site_profile_going_outside_takes_fresh_trust(site, endpoint):
    site.configure(endpoints=endpoint.config())
    site.configure(endpoints=endpoint.config(), profile="connected", trust=False)
    assert "even if they are outside the site" in site.run(task("a", "touch a")).err


def test_a_site_profile_is_never_passed_over(site):
    def fault(*wrapper):
        ran = site.call(*wrapper, site.bin / "sordino", "profile", "show")
        return ran.err if ran.code == 2 else None

    site.profile(endpoints={"e": PINNED | {"modle": "m"}})
    assert "profile.yaml, line 8: unknown key `modle`. Did you mean `model`?" in fault()
    (site.state / "profile.yaml").rename(site.state / "Profile.yml")
    assert "is not read" in fault()
    (site.state / "Profile.yml").unlink()
    assert "cannot read" in fault("env", "SORDINO_PROFILE=absent.yaml")
    (site.home / "own.yaml").write_text("extends: connected")
    (site.home / "profile.yaml").write_text(json.dumps({"mounts": []}))
    machine = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc", "--ro-bind", site.home, "/etc/sordino"]
    assert fault(*machine) is None
    assert "two site profiles" in fault(*machine, "env", f"SORDINO_PROFILE={site.home}/own.yaml")


def test_a_failed_isolation_test_stops_the_run(site):
    (tools := site.folder / "tools").mkdir()
    leaky = f'[ $# = 1 ] || {{ a=$1 b=$2; shift 2; set -- $a $b --share-net "$@"; }}\nexec {shutil.which("bwrap")} "$@"'
    (tools / "bwrap").write_text(f"#!/bin/sh\n{leaky}\n")
    (tools / "bwrap").chmod(0o755)
    site.env["PATH"] = f"{tools}:{site.env['PATH']}"
    site.configure(agents={"shell": SHELL})
    (site.folder / "plan.yaml").write_text("tasks: [{id: a, prompt: touch a}]")
    ran = site.call(
        shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-net", site.bin / "sordino", "run", "../plan.yaml"
    )
    assert (ran.code, "reached the host's network" in ran.err, site.records("run.started")) == (2, True, []), ran
    ran = site.call("unshare", "-rn", site.bin / "sordino", "run", "../plan.yaml")
    assert (ran.code, "ip link set lo up" in ran.err) == (2, True)
