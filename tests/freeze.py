"""Makes the frozen evidence of a release: a state folder with every type of record, its sink and repositories, a pack.

Run it once for each release that changes the format or the rules, with that release's own environment:

    RELEASE/.venv/bin/python tests/freeze.py tests/frozen/format-1-rules-1

The model and the forge are scripted. The keys are made for this purpose, and guard nothing.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from hashlib import sha256
from pathlib import Path

from caller import PRELUDE, PYTHON
from certificates import Authority
from github import APP, GitHub
from harness import SHELL, Site, task, wait_for
from office import ssh_key
from scripted import Scripted

PLACE = Path("/srv")  # Records name repositories by their paths, so the evidence is always mounted here.
KEPT = ("state", "sink", "repo", "other/repo", "home/first", "home/second", "home/chief")
GROWING = """
import sys
if "Your files " + "are kept" not in sys.argv[1]:  # The brief quotes this program too.
    for size in (1, 3, 5, 6):
        send(messages=[{"role": "user", "content": f"size {size}"}]).read()
got.write(b"done")
"""


def at_place(folder):
    """The start of a command that sees `folder` at PLACE, and runs as the account `nobody`."""
    return ["bwrap", "--dev-bind", "/", "/", "--bind", folder, PLACE, "--unshare-user", "--uid", "65534"]


def must(ran, code=0):
    assert ran.code == code, ran
    return ran


def answer(exchange):
    said = json.dumps(exchange.body["messages"])
    if exchange.body["model"] == "scripted-reviewer":
        return exchange.say(json.dumps({"reasons": [], "verdict": "approve"}))
    if "The goal:" in said:
        return exchange.say(json.dumps({"tasks": [{"id": "planned", "prompt": "touch planned"}]}))
    size = int(said.split("size ")[1][0]) if "size " in said else 1
    return exchange.say("hello", {"prompt_tokens": 100 * size, "completion_tokens": 1})


def full_policy(site):
    """Every key but `cards`, which pins this machine's programs."""
    people = {name: {"key": ssh_key(site, name), "roles": ["reviewer"]} for name in ("first", "second")}
    people["chief"] = {"key": ssh_key(site, "chief"), "account": "chief", "roles": ["chief"]}
    people["requester"] = {"account": "nobody", "roles": ["operator"]}
    operator = {"may": ["view", "run", "export", "administer"], "models": ["scripted", "scripted-reviewer"]}
    bound = {"tokens": 1_000_000, "cost": 100}
    return {
        "extends": "regulated",
        "people": people,
        "roles": {"operator": operator, "chief": {"may": ["override"]}},
        "deny_paths": ["vendor/**"],
        "required_gates": ["tests"],
        "gates": [{"name": "readme", "run": "test -e README"}],
        "approvals": [{"paths": ["auth/**"], "role": "reviewer", "count": 2, "expires": "3d"}],
        "protect_config": True,
        "budgets": dict.fromkeys(("attempt", "task", "run", "person", "month"), bound),
        "seats": {"people": 5, "agents": 8},
        "secrets": {"changes": True, "requests": True, "allow": ["EXAMPLE"], "allow_paths": ["samples/**"]},
        "growth": {"warn": 200, "restart": 400},
        "anomalies": {"history": 2, "z": 50, "burn": [{"cost": 50, "within": "10m"}]},
        "require_sinks": True,
    }


def sign(site, verb, who, name, *more):
    must(site.sordino(verb, "latest", name, "--key", site.home / who, *more))


def ordinary_runs(site, mirror):
    tasks = [
        task("notes", "echo 1 > found", kind="artifact"),
        task("unneeded", "touch x", when=[{"task": "notes", "lacks": "found"}]),
        task("bad", "sleep 0.5; touch bad", attempts=2),
        task("behind", "sleep 0.7; touch behind"),
        task("never", "true", needs=["bad"]),
        task("caller", f"{PRELUDE}send().read(); send(path='/v1/files').read(); got.write(b'1')", agent="python"),
        task("fetch", f"python3 -c \"import urllib.request as u; u.urlopen('{mirror.url}/pypi/x')\"; touch fetched"),
    ]
    must(site.run(*tasks), 1)
    must(site.sordino("retry", "latest", "bad"), 1)
    must(site.sordino("erase", "latest", "--reference", "TICKET-1"))
    must(site.sordino("-g", "Plan one task."))
    process = site.launch(task("slow", f"{site.until('go')}; touch slow"))
    wait_for(lambda: site.records("attempt.started", task="slow"))
    must(site.sordino("stop", "--now"))
    must(site.finish(process), 130)
    site.signal("go")
    must(site.sordino("resume"))


def other_records(site, forge):
    site.git("clone", "-q", "--bare", site.repo, forge.root / "acme/app.git")
    must(site.run(task("published", "touch published")))
    must(site.sordino("forge", "publish"))
    Site(site.folder / "other").git("commit", "--amend", "-qm", "Another history")
    tasks = [task("api", "touch api", repo="lib"), task("use", "touch use", repo="app", needs=["api"])]
    (site.folder / "group.yaml").write_text(json.dumps({"repos": {"lib": "repo", "app": "other/repo"}, "tasks": tasks}))
    must(site.sordino("run", site.folder / "group.yaml"))
    must(site.sordino("tokens", "create", "first", "--json"))
    must(site.sordino("tokens", "revoke", site.records("token.issued")[0]["token"]))
    (bundle := site.folder / "bundle/wheels").mkdir(parents=True)
    (bundle / "demo-2-py3-none-any.whl").write_text("demo")
    affected = [{"package": {"ecosystem": "PyPI", "name": "other"}, "versions": ["1"]}]
    advisory = {"id": "TEST-1", "modified": site.records()[0]["time"], "affected": affected}
    with zipfile.ZipFile(bundle.parent / "osv.zip", "w") as snapshot:
        snapshot.writestr("TEST-1.json", json.dumps(advisory))
    files = (path for path in sorted(bundle.parent.rglob("*")) if path.is_file())
    sums = [f"{sha256(path.read_bytes()).hexdigest()}  {path.relative_to(bundle.parent)}\n" for path in files]
    (bundle.parent / "SHA256SUMS").write_text("".join(sums))
    must(site.sordino("wheelhouse", "audit", bundle.parent))
    must(site.sordino("keys", "rotate", "--revoke"))
    must(site.sordino("keys", "rotate", "--hmac"))
    with (site.state / "log.jsonl").open("a") as log:
        log.write('{"seq":')
    must(site.sordino("export", "latest", "-o", site.folder / "one-run.zip"))


def governed_runs(site, config):
    policy = full_policy(site)
    site.write({"policy.yaml": json.dumps(policy)})
    site.configure(**config, policy="policy.yaml")
    cards = site.sordino("cards", "shell", "grower", "reviewer--second", "--json").json["digests"]
    site.write({"policy.yaml": json.dumps(policy | {"cards": list(cards.values())})})
    tasks = [task(name, f"mkdir auth; echo {name} > auth/{name}") for name in ("approved", "rejected", "urgent")]
    tasks += [task("denied", "mkdir vendor; touch vendor/x"), task("grows", PRELUDE + GROWING, agent="grower")]
    must(site.run(*tasks), 3)
    sign(site, "approve", "first", "approved")
    sign(site, "approve", "second", "approved")
    sign(site, "reject", "second", "rejected", "--reason", "Not this way")
    sign(site, "approve", "chief", "urgent", "--override", "--reason", "INC-1")
    must(site.sordino("resume"), 1)


def waiting_run(site):
    """It uses no endpoint, so that it can be resumed anywhere."""
    (site.state / "site.yaml").write_text(json.dumps(full_policy(site)))
    site.profile(policy="site.yaml", sinks={"share": {"kind": "folder", "path": str(site.folder / "sink")}})
    site.configure(gates={"tests": "test ! -e bad"})
    waits = task("waits", "mkdir -p deploy; echo 1 > deploy/a")
    must(site.run(waits, task("after", "cp deploy/a copy", needs=["waits"]), task("free", "touch free")), 3)


def make():
    site = Site(PLACE)
    (PLACE / "sink").mkdir()
    authority = Authority(site.home)
    with Scripted() as endpoint, Scripted("127.0.0.2") as mirror, GitHub(PLACE / "hub", authority) as forge:
        endpoint.script, site.env["APP_KEY"] = answer, forge.key.as_pem(private=True).decode()
        hosted = {"kind": "github", "url": forge.url, "address": "127.0.0.1", "ca": authority.ca, "app_id": APP}
        site.profile(
            mirrors={"pypi": {"url": mirror.url + "/pypi/"}},
            forges={"git": hosted | {"app_key_env": "APP_KEY", "repos": {"acme/app": str(site.repo)}}},
            sinks={"share": {"kind": "folder", "path": str(PLACE / "sink")}},
        )
        endpoints = endpoint.config(price={"input": 2, "output": 3})
        endpoints["second"] = endpoints["local"] | {"model": "scripted-reviewer"}
        config = {
            "agents": {"shell": SHELL, "python": PYTHON, "grower": PYTHON | {"args": ["{brief}"]}},
            "endpoints": endpoints,
            "gates": {"tests": "test ! -e bad || { sleep 1; false; }"},
            "reviews": [{"endpoints": ["second"]}],
            "mounts": [str(site.signals)],
        }
        site.configure(**config)
        ordinary_runs(site, mirror)
        other_records(site, forge)
        governed_runs(site, config)
    waiting_run(site)
    must(site.sordino("export", "-o", PLACE / "pack.zip"))
    must(site.sordino("ship"))
    (PLACE / "trust").write_text(site.sordino("keys", "public", "--all").out)


def freeze(stem):
    with tempfile.TemporaryDirectory() as name, tarfile.open(f"{stem}.tar.xz", "w:xz") as archive:
        subprocess.run([*at_place(name), sys.executable, __file__], check=True)
        for kept in KEPT:
            archive.add(Path(name, kept), kept, filter=lambda member: None if "/hooks" in member.name else member)
        shutil.copyfile(Path(name, "pack.zip"), f"{stem}.zip")
        shutil.copyfile(Path(name, "trust"), f"{stem}.key")


if __name__ == "__main__":
    freeze(sys.argv[1]) if sys.argv[1:] else make()
