"""Trivial tasks with one trivial gate: Sordino against a bare shell script, and against itself."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from common import BIN, CONTAINED, Row, make_repository, report

HERE = Path(__file__).resolve().parent
PEER_SECONDS = 240
Start = Callable[[Path, list[str], bool], Sequence[str | Path]]  # From a folder, the prompts, and whether they chain.


class Landing(NamedTuple):
    wall: float
    last: int  # Whole seconds until the last commit on the branch.
    landed: int
    megabytes: float  # The peak over all its processes, with shared pages counted once. Only if it was watched.


def sordino(scratch: Path, prompts: list[str], chain: bool) -> Sequence[str | Path]:
    tasks = [
        {"id": f"t{n}", "prompt": prompt, "owns": [f"t{n}.txt"], "needs": [f"t{n - 1}"] if chain and n > 1 else []}
        for n, prompt in enumerate(prompts, 1)
    ]
    (scratch / "plan.yaml").write_text(json.dumps({"tasks": tasks}))
    return [BIN / "sordino", "run", "../plan.yaml"]


def bare(scratch: Path, prompts: list[str], _: bool) -> Sequence[str | Path]:
    return ["sh", HERE / "bare.sh", str(len(prompts)), scratch]


def bernstein(peer: Path, scratch: Path, prompts: list[str], chain: bool) -> Sequence[str | Path]:
    gate = {"type": "test_passes", "command": "true"}
    steps = [
        {"title": f"Task t{n}", "description": prompt, "role": "backend", "files": [f"t{n}.txt"]}
        | {"completion_signals": [gate]}
        for n, prompt in enumerate(prompts, 1)
    ]
    links = [{"name": f"s{n}", "steps": [s], "depends_on": [f"s{n - 1}"] if n else []} for n, s in enumerate(steps)]
    stages = links if chain else [{"name": "all", "steps": steps}]
    (scratch / "plan.yaml").write_text(json.dumps({"name": "bench", "cli": "aider", "stages": stages}))
    (scratch / "bin").mkdir()
    (scratch / "bin/aider").symlink_to(HERE / "peer_agent.sh")
    options = ["--cli", "aider", "--model", "sonnet", "--auto-approve", "--quiet", "--wait", str(PEER_SECONDS)]
    contained = [word for word in CONTAINED if word != "--as-pid-1"]  # Bubblewrap then reaps the agents it detaches.
    return [
        *contained,
        "env",
        f"PATH={scratch}/bin:{peer}/bin:{os.defpath}",
        "bernstein",
        "run",
        "../plan.yaml",
        *options,
    ]


def _megabytes(pid: int | str) -> float:
    with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = [
            child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]
        return sum(int(line.split()[1]) for line in lines if line[:4] == "Pss:") / 1024 + sum(map(_megabytes, children))
    return 0


def land(start: Start, tasks: int, chain: bool = False, watch: float | None = None) -> Landing:
    """Times the whole command, in a new repository with a new home. `watch` is how often to look at its memory."""
    with tempfile.TemporaryDirectory() as name:
        scratch, repo, peak = Path(name), make_repository(Path(name, "repo")), 0.0
        subprocess.run(["git", "checkout", "-qb", "work"], cwd=repo, check=True)  # The peer spares the default branch.
        (scratch / "home").mkdir()
        after = [f"test -f t{n}.txt && " if chain and n else "" for n in range(tasks)]
        prompts = [f"{first}echo {n} > t{n}.txt" for n, first in enumerate(after, 1)]
        command = start(scratch, prompts, chain)
        env = {"PATH": os.environ["PATH"], "HOME": f"{name}/home", "SORDINO_HOME": f"{name}/state", "LANG": "C.UTF-8"}
        with (scratch / "output").open("w") as output:
            started = time.time()
            process = subprocess.Popen(
                command, cwd=repo, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            while watch and process.poll() is None:
                peak = max(peak, _megabytes(process.pid))
                time.sleep(watch)
            status, wall = process.wait(), time.time() - started
        found = subprocess.run(["git", "grep", "", "work", "--", "t*.txt"], cwd=repo, capture_output=True, check=False)
        landed = len({f"work:t{n}.txt:{n}" for n in range(1, tasks + 1)} & set(found.stdout.decode().splitlines()))
        if not landed or (start in (sordino, bare) and (status or landed < tasks)):
            sys.exit(f"{landed} of {tasks} tasks landed, with status {status}:\n{(scratch / 'output').read_text()}")
        last = int(subprocess.check_output(["git", "log", "-1", "--format=%ct", "work"], cwd=repo)) - started
        return Landing(wall, int(last), landed, peak)


def against_bare(rounds: int) -> Row:
    ours, theirs = zip(*((land(sordino, 50).wall, land(bare, 50).wall) for _ in range(rounds)), strict=True)
    return Row("50 tasks, against the bare script", ours, theirs, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    met = report(*against_bare(rounds))
    many, few = zip(*((land(sordino, 500).wall, land(sordino, 50).wall) for _ in range(rounds)), strict=True)
    return 0 if report("500 tasks, against 50", many, few, 12) and met else 1


if __name__ == "__main__":
    sys.exit(main())
