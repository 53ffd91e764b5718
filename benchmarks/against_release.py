"""Tasks that touch no test, with this Sordino and with an earlier one, in turn."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from common import BIN, report
from landing import land, sordino

# A script that Sordino has to read, to learn which files judge the gate. It takes next to no time itself.
SCRIPT = "#!/bin/sh\ncmp README README\n"


def with_a_script(programs: Path, scratch: Path, prompts: list[str], chain: bool) -> Sequence[str | Path]:
    repo = scratch / "repo"
    config = json.loads((repo / "sordino.yaml").read_text()) | {"gates": [{"name": "tests", "run": "sh check.sh"}]}
    for name, text in {"sordino.yaml": json.dumps(config), "check.sh": SCRIPT, "README": ""}.items():
        (repo / name).write_text(text)
    subprocess.run("git add . && git commit -qm 'Add a gate'", shell=True, cwd=repo, check=True)
    return [programs / "sordino", *sordino(scratch, prompts, chain)[1:]]


def seconds(programs: Path, tasks: int) -> float:
    landing = land(partial(with_a_script, programs), tasks)
    if landing.landed < tasks:
        sys.exit(f"{programs} landed {landing.landed} of {tasks} tasks")
    return landing.wall


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="A virtual environment with the earlier Sordino.")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    sides, met = (BIN, arguments.release.absolute() / "bin"), True
    for programs in sides:
        seconds(programs, 1)  # Writes the bytecode.
    for name, tasks in (("1 task", 1), ("50 tasks", 50)):
        rounds = [[seconds(programs, tasks) for programs in sides] for _ in range(arguments.rounds)]
        ours, theirs = zip(*rounds, strict=True)
        met &= report(f"{name}, against the release", ours, theirs, 1.1)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
