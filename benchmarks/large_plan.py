"""A plan of 10,000 tasks against one of 1,000: starting it, scheduling it, and replaying it.

Starting is the real `sordino run`, of a plan whose first task fails, so that all the others are skipped.
Scheduling is the real scheduler and log, with simulated agents, gates and git. Its tasks form a tree, and each tenth of
them owns one folder.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import BIN, Cost, make_repository, measure, report

MAX_MEGABYTES = 300


def costs(scratch: Path, count: int) -> dict[str, Cost]:
    tasks = [
        {"id": f"t{n}", "prompt": f"exit 1 # {n:0200}", "needs": [f"t{n // 100}"] * bool(n), "owns": [f"part{n % 10}"]}
        for n in range(count)
    ]
    (plan := scratch / f"plan{count}.yaml").write_text(json.dumps({"tasks": tasks}, indent=1))
    repo, state = make_repository(scratch / f"repo{count}"), scratch / f"state{count}"
    simulate: list[str | Path] = [sys.executable, Path(__file__).with_name("make_log.py"), str(1 << 40), state]
    return {
        "starting": measure([BIN / "sordino", "run", plan], repo, {"SORDINO_HOME": f"{state}-real"}, expect=1),
        "scheduling": measure([*simulate, "--runs=1", "--calls=1", f"--tasks={count}"]),
        "replaying": measure([BIN / "sordino", "replay"], env={"SORDINO_HOME": str(state)}),
    }


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        # The small plan runs on both sides of the large one, so that drift in the machine's speed cancels.
        before, large, after = (costs(Path(tempfile.mkdtemp(dir=name)), count) for count in (1000, 10_000, 1000))
    small = {what: (before[what].cpu + after[what].cpu) / 2 for what in large}
    met = [report(f"CPU time of {what}", [large[what].cpu], [small[what]], 12) for what in large]
    met += [report(f"memory of {what}", [large[what].megabytes], [MAX_MEGABYTES], 1, "MB") for what in large]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
