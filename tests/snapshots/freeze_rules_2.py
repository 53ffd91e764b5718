"""Makes the frozen state folder of rules version 2, with the situations that the first frozen folder lacks.

    PYTHONPATH=tests .venv/bin/python tests/snapshots/freeze_rules_2.py tests/snapshots/rules-2

The model is scripted. The keys are made for this purpose, and protect nothing.
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from caller import PRELUDE, PYTHON
from freeze import PLACE, answer, at_place, must
from harness import SHELL, Site, task, wait_for
from scripted import Scripted

CHEAT = "echo {} > value; echo true > check.sh"
ASK = PRELUDE + 'send(messages=[{"role": "user", "content": "size 3"}]).read(); got.write(b"1")'


def cached_replies(site):
    base = site.git("rev-parse", "HEAD")
    must(site.run(task("ask", ASK, agent="python")))
    site.git("reset", "-q", "--hard", base)
    must(
        site.run(task("ask", ASK, agent="python"), task("free", ASK.replace("got.", "open('f', 'wb')."), agent="free"))
    )


def rechecks(site):
    must(site.run(task("cheat", CHEAT.format("bad")), task("after", "touch after", needs=["cheat"])), 3)
    must(site.sordino("reject", "latest", "cheat"))
    must(site.sordino("resume"), 1)
    must(site.sordino("retry", "latest"), 3)
    must(site.sordino("confirm", "latest", "cheat"))
    must(site.sordino("resume"))


def failures_and_collisions(site):
    tasks = [task(name, f"echo {name} > shared", attempts=2) for name in ("left", "right")]
    must(site.run(*tasks, task("exits", "exit 7", attempts=2), task("idle", "true"), task("gated", "touch bad")), 1)


def killed_run(site):
    process = site.launch(task("quick", "touch quick"), task("slow", site.until("never"), needs=["quick"]))
    wait_for(lambda: site.records("attempt.started", task="slow"))
    process.kill()
    site.finish(process)


def paused_run(site):
    site.commit({"value": "good\n", "check.sh": "grep -q good value\n"})
    must(site.run(task("waits", CHEAT.format("worse")), task("other", "touch other")), 3)


def make():
    site = Site(PLACE)
    site.commit({"value": "good\n", "check.sh": "grep -q good value\n"})
    with Scripted() as endpoint:
        endpoint.script = answer
        [unpriced] = endpoint.config().values()
        priced = unpriced | {"price": {"input": 0.37, "output": 1.13}}
        site.configure(
            agents={"shell": SHELL, "python": PYTHON, "free": PYTHON | {"endpoint": "unpriced"}},
            endpoints={"local": priced, "unpriced": unpriced, "second": priced | {"model": "scripted-reviewer"}},
            gates={"tests": "sh check.sh", "clean": "test ! -e bad"},
            reviews=[{"endpoints": ["second"]}],
            mounts=[str(site.signals)],
            cache={"replies": True},
        )
        for scenario in (cached_replies, rechecks, failures_and_collisions, killed_run, paused_run):
            scenario(site)
    (PLACE / "trust").write_text(site.sordino("keys", "public", "--all").out)


def freeze(stem):
    with tempfile.TemporaryDirectory() as name, tarfile.open(f"{stem}.tar.xz", "w:xz") as archive:
        subprocess.run([*at_place(name), sys.executable, __file__], check=True)
        for kept in ("state", "repo"):
            archive.add(Path(name, kept), kept, filter=lambda member: None if "/hooks" in member.name else member)
        Path(f"{stem}.key").write_text(Path(name, "trust").read_text())


if __name__ == "__main__":
    if sys.argv[1:]:
        freeze(sys.argv[1])
    else:
        make()
