"""A whole gate with a warm environment, against the same command in the developer's own checkout.

    python benchmarks/gate_time.py [--rounds N] [PROJECT ...]

The projects are those of tests/parts/real_projects.py, with the test gate that `sordino init` writes. In each round a
task adds a comment to a source file and lands, and the command is then run in the checkout, which has the same change.
The gate's time is that from its `gate.started` record to its `gate.finished`.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

FACTOR, ALLOWANCE = 1.2, 0.3


def in_checkout(developer: Any, command: str) -> float:
    """Run a command with the project's virtual environment active, and return its seconds."""
    environments = [*developer.repo.glob(".venv/bin"), *developer.home.glob(".cache/pypoetry/virtualenvs/*/bin")]
    env = developer.env | {"PATH": ":".join([*map(str, environments), developer.env["PATH"]])}
    started = time.perf_counter()
    subprocess.run(["/bin/sh", "-c", command], cwd=developer.repo, env=env, capture_output=True, check=True)
    return time.perf_counter() - started


def in_gate(developer: Any, round_number: int) -> float:
    """Land a comment in one of the project's source files, and return the seconds that its gate took."""
    source = developer.project.breakage.split()[-1]
    mark = "#" if source.endswith(".py") else "//"
    ran = developer.run({"id": "a", "agent": "sh", "prompt": f"echo '{mark} Round {round_number}.' >> {source}"})
    if ran.code != 0:
        sys.exit(f"the task did not land: {ran}")
    (started,), (finished,) = (
        developer.records(f"gate.{kind}", run=ran.json["run"]) for kind in ("started", "finished")
    )
    return (datetime.fromisoformat(finished["time"]) - datetime.fromisoformat(started["time"])).total_seconds()


def measure(developer: Any, rounds: int) -> bool:
    """Print one project's figures, and return whether the target is met."""
    developer.init()
    config = yaml.safe_load(developer.read("sordino.yaml"))
    gate = config["gates"][0]
    developer.write({"sordino.yaml": yaml.safe_dump(config | {"gates": [gate]})})
    pairs = [(in_gate(developer, number), in_checkout(developer, gate["run"])) for number in range(rounds + 1)]
    cold, warm = pairs[0], pairs[1:]
    shares = [ours / (FACTOR * theirs + ALLOWANCE) for ours, theirs in warm]
    ours, theirs = (statistics.median(side) for side in zip(*warm, strict=True))
    is_met = statistics.median(shares) <= 1
    print(
        f"{developer.project.name}: {ours:.2f} s against {theirs:.2f} s, which is {statistics.median(shares):.2f} "
        f"({min(shares):.2f} to {max(shares):.2f}) of the bound; the target is {'met' if is_met else 'MISSED'}. "
        f"The first gate, with no build cache, took {cold[0]:.2f} s",
        flush=True,
    )
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=["cleo", "bytes", "strsim"])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
    projects = {project.name: project for project in import_module("parts.real_projects").PROJECTS}
    if unknown := set(options.projects) - projects.keys():
        parser.error(f"unknown project {min(unknown)}. Choose from: {', '.join(projects)}")
    developer_of = import_module("developer").developer_of
    results = []
    for name in options.projects:
        with tempfile.TemporaryDirectory() as folder, developer_of(projects[name], Path(folder)) as developer:
            results.append(measure(developer, options.rounds))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
