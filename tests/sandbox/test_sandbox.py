"""What agents and gates cannot reach, as this user and as one who is not root."""

import json
import os
import select
import shlex
import shutil
import socket
from pathlib import Path

import pytest

from harness import SHELL, processes_with, task


def test_neither_an_agent_nor_a_gate_reaches_the_host(any_site, endpoint):
    site = any_site
    site.env |= {"HOST_VARIABLE": "host-value-4711", "MODEL_KEY": "credential-0123456789"}
    (site.home / "diary").write_text("private")
    site.commit({"probe.py": (Path(__file__).parent.parent / "probe.py").read_text()})
    site.write({"untracked.env": "private"})
    path = str(site.folder / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(path, family=socket.AF_UNIX) as unix,
        socket.create_server("\0" + path, family=socket.AF_UNIX) as abstract,
    ):
        secrets = [site.state / name for name in ("keys/signing.key", "keys/hmac.key", "log.jsonl")]
        files = [*map(str, [*secrets, site.home / "diary", site.repo / "untracked.env"])]
        targets = json.dumps({"port": tcp.getsockname()[1], "socket": path, "files": files, "top": str(site.folder)})
        probe = f"python3 probe.py {shlex.quote(targets)}"
        agents = {"shell": {**SHELL, "endpoint": "local"}}
        site.configure(agents=agents, endpoints=endpoint.config(api_key_env="MODEL_KEY"), gates={"probe": probe})
        assert site.run(task("a", f"{probe} && touch a")).code == 0
        assert select.select([tcp, unix, abstract], [], [], 0)[0] == []
        # The same probe on the host does reach these, so its report of failure means something.
        control = site.call("sh", "-c", f"{probe} on-the-host").json
    assert (control["tcp"], control["unix"], control["abstract"], control["readable"]) == (True, True, True, files)
    assert "host-value-4711" in control["visible"]
    for kind in ("agent.finished", "gate.finished"):
        report = json.loads(site.content(site.records(kind)[0], "output"))
        visible = report.pop("visible")
        assert "probe.py" in visible
        assert "host-value-4711" not in visible
        assert "credential-0123456789" not in visible
        closed = dict.fromkeys(["tcp", "unix", "abstract", "vsock", "keyring", "root"], False)
        nothing = {"readable": [], "writable": [], "found": [], "input": "", "interfaces": ["lo"], "descriptors": 4}
        assert report == closed | nothing


def test_the_gateway_serves_an_ordinary_user(ordinary_site, endpoint):
    endpoint.script = lambda x: x.say("```sh\ntouch a\n```" if len(x.body["messages"]) == 2 else "Done.")
    ordinary_site.configure(agents={}, endpoints=endpoint.config())
    assert ordinary_site.run(task("a", "make a")).task("a")["tokens_in"] == 22
    assert (ordinary_site.state / "log.jsonl").stat().st_uid != 0


def test_a_background_child_dies_with_its_agent(site):
    seconds = f"600.{int.from_bytes(os.urandom(4))}"
    assert site.run(task("a", f"setsid sleep {seconds} & touch a")).code == 0
    assert processes_with(seconds) == []


def test_an_agent_that_waits_for_input_gets_none(site):
    assert site.run(task("a", "cat; ! read line </dev/tty && touch a")).code == 0


def test_a_gigabyte_of_output_is_cut_and_the_record_says_so(site):
    assert site.run(task("a", r"echo first; head -c 1000000000 /dev/zero; printf '\377last'; touch a")).code == 0
    record = site.records("agent.finished")[0]
    output = site.content(record, "output")
    assert (record["cut"], record["output_bytes"]) == (True, 1_000_000_011)
    assert (output[:5], output[-5:], len(output) < 1_100_000) == (b"first", b"\xfflast", True)


def test_memory_is_bounded(site):
    site.configure(limits={"memory_mb": 128})
    grab = "python3 -c 'b\"x\" * ({} << 20)' && touch {}"
    ran = site.run(task("small", grab.format(20, "a")), task("large", grab.format(400, "b")))
    assert ran.states == {"small": "landed", "large": "failed"}
    assert site.records("run.started")[0]["sandbox"]["memory"] == 128 << 20


def test_processes_are_bounded(ordinary_site):
    ordinary_site.configure(limits={"processes": 20})
    spawn = "set -e; for n in $(seq {}); do sleep 5 & done; touch {}"
    ran = ordinary_site.run(task("few", spawn.format(5, "a")), task("many", spawn.format(50, "b")))
    assert ran.states == {"few": "landed", "many": "failed"}
    assert ordinary_site.records("run.started")[0]["sandbox"]["processes"] == 20


def test_a_mount_is_read_only(site):
    (site.signals / "data").write_text("shared\n")
    site.configure(mounts=["../signals"], env={"DATA": str(site.signals)})
    assert site.run(task("a", 'cp "$DATA/data" a && ! touch "$DATA/new"')).code == 0
    assert site.read("a") == "shared\n"


@pytest.mark.parametrize(
    ("mount", "words"),
    [
        ("~", "whole home folder"),
        ("/", "state folder"),
        ("../state/keys", "state folder"),
        ("innocent", "state folder"),
        ("../signals", "socket or pipe"),
        ("../signals/deep/s", "socket or pipe"),
        ("/proc", "has its own"),
        ("README", "hide files"),
        (".", "hide files"),
        ("../absent", "does not exist"),
    ],
)
def test_a_mount_that_would_expose_too_much_is_refused(site, mount, words):
    (site.repo / "innocent").symlink_to(site.state)
    (site.signals / "deep").mkdir()
    os.mknod(site.signals / "deep/s", 0o140600)
    site.configure(mounts=[mount])
    ran = site.run(task("a", "touch a"))
    assert (ran.code, site.records("run.started")) == (2, [])
    assert words in ran.err
    assert "sordino.yaml, line" in ran.err


@pytest.mark.parametrize(
    "prompt", ["mv deps other; ln -s / deps", "mv deps other; mkdir -p deps/cache; touch deps/cache/f"]
)
def test_a_tree_can_neither_steer_a_mount_nor_hide_behind_it(site, prompt):
    site.write({"deps/cache/lib": "1"})
    site.configure(mounts=["deps/cache"], gates={"ok": "true"})
    ran = site.run(task("a", f"{prompt}; echo '!/deps/cache' > .gitignore"))
    assert ran.task("a")["cause"] == "gate_unable"
    assert "where a mount belongs" in ran.task("a")["output"]


def test_an_agent_behind_links_into_a_version_manager_starts_and_sees_no_more(site):
    del site.env["SORDINO_HOME"]
    site.state = site.home / ".local/state/sordino"
    release = site.home / ".manager/versions/1.0"
    for name, text in {
        "bin/interpreter": '#!/bin/sh\nexec sh "$@"\n',
        "lib/tool/main": '#!/usr/bin/env interpreter\ncp "$(dirname "$(readlink -f "$0")")/data" a\nfind $1 > seen\n',
        "lib/tool/data": "from the installation\n",
        "../../token": "private",
    }.items():
        (release / name).parent.mkdir(parents=True, exist_ok=True)
        (release / name).write_text(text)
        (release / name).chmod(0o755)
    (release / "bin/tool").symlink_to("../lib/tool/main")
    (site.home / ".manager/current").symlink_to("versions/1.0")
    (site.home / ".local/bin").mkdir(parents=True)
    (site.home / ".local/bin/tool").symlink_to(site.home / ".manager/current/bin/tool")
    site.env["PATH"] += f":{site.home}/.local/bin:{site.home}/.manager/current/bin"
    site.configure(agents={"tool": {"command": ["tool", str(site.home)]}})
    assert site.run(task("a", "go")).code == 0
    assert site.read("a") == "from the installation\n"
    assert "token" not in site.read("seen")
    assert ".local/state" not in site.read("seen")


@pytest.mark.parametrize("fault", ["absent", "denied"])
def test_without_isolation_nothing_runs(site, fault):
    tools = site.folder / "tools"
    tools.mkdir()
    for name in ("git", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    if fault == "denied":
        # The real program, where one file of /proc is masked as in a container. The kernel then refuses a fresh /proc.
        real = shutil.which("bwrap")
        masked = f"{real} --unshare-user --uid 5 --dev-bind / / --ro-bind /dev/null /proc/uptime {real}"
        (tools / "bwrap").write_text(f'#!/bin/sh\nexec {masked} "$@"\n')
        (tools / "bwrap").chmod(0o755)
        assert site.call(tools / "bwrap", "--unshare-net", "--ro-bind", "/", "/", "true").code == 0
    site.env["PATH"] = str(tools)
    ran = site.run(task("a", f": > {site.folder}/ran"))
    assert (ran.code, site.records("run.started"), (site.folder / "ran").exists()) == (2, [], False)
    assert ("install bubblewrap" if fault == "absent" else "isolation does not work here") in ran.err
    doctor = site.sordino("doctor", "--json")
    assert (doctor.code, [check["name"] for check in doctor.json["checks"] if not check["ok"]]) == (2, ["isolation"])


def test_an_environment_that_the_repository_tracks_comes_from_the_candidate(site):
    site.commit({"node_modules/.bin/check": "#!/bin/sh\ntest -e node_modules/new\n"})
    (site.repo / "node_modules/.bin/check").chmod(0o755)
    site.git("commit", "-qam", "executable")
    site.configure(gates={"check": "node_modules/.bin/check"})
    assert site.run(task("a", "touch node_modules/new")).code == 0


@pytest.mark.parametrize("way", ["{folder}/tools/a/..", "{folder}/link/..", "../tools/a/..", "untracked/.."])
def test_an_agents_path_may_hold_two_dots(site, way):
    (site.folder / "tools/a").mkdir(parents=True)
    (site.repo / "untracked").mkdir()
    (site.folder / "link").symlink_to("tools/a")
    way = way.format(folder=site.folder)
    assert site.call("python3", "-m", "venv", "--without-pip", f"{(site.repo / way).resolve()}/.venv").code == 0
    site.configure(agents={"own": {"command": [f"{way}/.venv/bin/python", "-c", "{prompt}"]}})
    ran = site.run(task("a", "import sys; open('prefix', 'w').write(sys.prefix)"))
    assert ran.code == 0, ran
    assert site.read("prefix") == f"{(site.repo / way).resolve()}/.venv"


def test_a_gate_whose_path_leaves_the_sandbox_is_told_the_straight_one(site):
    site.configure(gates={"g": f"{site.home}/{'../' * len(site.home.parts)}usr/bin/true"})
    ran = site.run(task("a", "touch a"))
    assert ran.code == 2 and f"a sandbox has no {site.home}. Write /usr/bin/true" in ran.err
    site.configure(gates={"g": "/usr/lib/../bin/true"})
    assert site.run(task("a", "touch a")).code == 0


@pytest.mark.parametrize("gate", ["timeout -k 5 1m tool", ". .venv/bin/activate && tool"])
def test_a_gates_program_is_found_behind_a_wrapper_or_an_activation(site, gate):
    assert site.call("python3", "-m", "venv", "--without-pip", ".venv").code == 0
    (site.repo / ".venv/bin/tool").symlink_to("/bin/true")
    site.env["PATH"] += f":{site.repo}/.venv/bin" if gate.startswith("timeout") else ""
    site.configure(gates={"g": gate})
    assert site.run(task("a", "touch a")).code == 0


@pytest.mark.parametrize("variable", [True, False])
def test_the_users_choice_of_pyenv_version_reaches_the_sandbox(site, variable):
    shim = site.home / ".pyenv/shims/tool"
    shim.parent.mkdir(parents=True)
    shim.write_text('#!/bin/sh\ntest "$PYENV_VERSION" = 3.12.1\n')
    shim.chmod(0o755)
    site.env |= {"PATH": f"{shim.parent}:{site.env['PATH']}"} | ({"PYENV_VERSION": "3.12.1"} if variable else {})
    site.write({".python-version": "3.9\n" if variable else "3.12.1\n"})
    site.configure(gates={"g": "tool"})
    assert site.run(task("a", "touch a")).code == 0
