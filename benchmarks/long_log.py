"""Running one task and exporting that run, on a long log against an empty one."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from common import BIN, make_log, make_repository, measure, report


def run_and_export(scratch: Path, state: Path, turn: int, looking_back: bool) -> tuple[float, float]:
    repo, env = make_repository(scratch / f"{state.name}-{turn}"), {"SORDINO_HOME": str(state)}
    if looking_back:
        config = json.loads((repo / "sordino.yaml").read_text()) | {"policy": "policy.yaml", "cache": {"replies": True}}
        (repo / "sordino.yaml").write_text(json.dumps(config))
        (repo / "policy.yaml").write_text("anomalies: {}")
    run = measure([BIN / "sordino", "run", "../plan.yaml"], repo, env)
    return run.wall, measure([BIN / "sordino", "export", "latest", "-o", "../pack.zip"], repo, env).wall


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--look-back", action="store_true", help="Turn on anomalies, and replies from the record.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "plan.yaml").write_text(json.dumps({"tasks": [{"id": "a", "prompt": "touch a"}]}))
        states = [make_log(asked.records, scratch / "long"), make_log(1, scratch / "empty")]
        for state in states:  # Real runs keep the catalog up. Without one, each run here would build a part of it.
            measure([BIN / "sordino", "log"], scratch, {"SORDINO_HOME": str(state)})
        rounds = [
            [cost for state in states for cost in run_and_export(scratch, state, turn, asked.look_back)]
            for turn in range(9)
        ]
    long_run, long_export, empty_run, empty_export = zip(*rounds, strict=True)
    met = report("a run", long_run, empty_run, 1.2)
    return 0 if report("its export", long_export, empty_export, 1.2) and met else 1


if __name__ == "__main__":
    sys.exit(main())
