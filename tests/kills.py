"""Kills real runs at random moments, resumes each, and checks what is left. Run it as: python tests/kills.py KILLS"""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from caller import PRELUDE, PYTHON
from harness import SHELL, Site, processes_with, task, wait_for
from scripted import Scripted

NAMES = ("a", "b", "c", "d", "e", "report", "last")


def launch(site, mark):
    asks = PRELUDE + f"got.write(send().read()); got.close(); os.rename('got', 'c') # {mark}"
    return site.launch(
        *(task(name, f"sleep 0.05; echo {name} >> {name} # {mark}") for name in "abd"),
        task("c", asks, agent="python"),
        task("e", f"cat a b >> e # {mark}", needs=["a", "b"]),
        task("report", f"cp $SORDINO_REPO/e . # {mark}", kind="artifact", needs=["e"]),
        task("last", f"cat /sordino/inputs/report/e >> last # {mark}", needs=["report"]),
        jobs=3,
    )


def check(site, ran):
    assert (ran.code, ran.states) == (0, dict.fromkeys(NAMES, "landed")), ran
    assert [site.read(name) for name in ("a", "b", "d", "e", "last")] == ["a\n", "b\n", "d\n", "a\nb\n", "a\nb\n"]
    commits = site.git("log", "--format=%(trailers:key=Sordino-Task,valueonly)").split()
    assert sorted(commits) == sorted(set(NAMES) - {"report"})
    for kind, fields in (("landed", {}), ("agent.finished", {"cause": None})):
        assert Counter(record["task"] for record in site.records(kind, **fields)) == dict.fromkeys(NAMES, 1)
    assert site.git("status", "--porcelain") == "?? sordino.yaml"
    assert not list(site.state.glob("work/2*"))
    verdict = site.verify(site.state, "--repo", site.repo, "--require", "commits", "--require", "receipts")
    assert verdict.code == 0, verdict


def one_run(folder, endpoint, chance, kills):
    """Returns the type of the last record before each kill that hit a live process."""
    site, mark, hit = Site(folder), f"mark{chance.random()}", []
    site.configure(
        agents={"shell": SHELL, "python": PYTHON}, endpoints=endpoint.config(), gates={"g": f"sleep 0.02 # {mark}"}
    )
    process, log = launch(site, mark), site.state / "log.jsonl"
    for _ in range(kills):
        # By records and then by time, so that the moments are spread over a run however slow the machine is.
        goal = log.read_bytes().count(b"\n") + chance.randint(1, 45)
        while process.poll() is None and log.read_bytes().count(b"\n") < goal:
            time.sleep(0.002)
        time.sleep(chance.random() * 0.03)
        process.kill()
        if site.finish(process).code == -signal.SIGKILL:
            hit.append(site.records()[-1]["type"])
        wait_for(lambda: not processes_with(mark), 5)
        process = site.start(site.bin / "sordino", "resume", "--json")
        if site.records("run.finished"):
            break
    check(site, site.finish(process))
    return hit


def sweep(kills, seed=0):
    chance, hit = random.Random(seed), []
    with Scripted() as endpoint:
        while len(hit) < kills:
            with tempfile.TemporaryDirectory() as folder:
                hit += one_run(Path(folder), endpoint, chance, min(4, kills - len(hit)))
    return Counter(hit)


if __name__ == "__main__":
    os.environ["SORDINO_TEST_COLD"] = "1"
    found = sweep(int(sys.argv[1]))
    print(f"{found.total()} kills, and every run ended correctly. The last record before each: {dict(found)}")
