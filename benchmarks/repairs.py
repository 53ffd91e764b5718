"""Counts how many of 20 small repairs land with a real model: for `builtin`, for aider, and for one call.

Each result is added to a file, so a later run goes on from there. Exits 1 unless the results are complete and
meet the targets. `aider` must be on PATH.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
CONTESTANTS = ("one-call", "aider", "builtin")
GATE = "python3 -m unittest -q"
Result = dict[str, Any]


class Repair(NamedTuple):
    prompt: str
    path: str
    source: str
    fix: list[str]
    tests: list[str]
    hidden: list[str]
    held_out: bool = False


REPAIRS = {name: Repair(**keys) for name, keys in tomllib.loads((HERE / "repairs.toml").read_text()).items()}


def tests_for(repair: Repair, cases: Iterable[str]) -> str:
    module = repair.path.removesuffix(".py").replace("/", ".")
    text = f"import unittest\n\nfrom {module} import *\n\n\nclass Tests(unittest.TestCase):"
    for number, case in enumerate(cases):
        text += f"\n    def test_{number}(self):\n        self.assertEqual({case.replace(' == ', ', ')})\n"
    return text


def write_project(folder: Path, broken: str | None) -> None:
    """Write every module with its tests. All are correct, except for the one repair named."""
    files = {"kit/__init__.py": "", "tests/__init__.py": "", ".gitignore": "__pycache__/\n"}
    for name, repair in REPAIRS.items():
        old, new = repair.fix
        files[repair.path] = repair.source if name == broken else repair.source.replace(old, new)
        files[f"tests/test_{Path(repair.path).name}"] = tests_for(repair, repair.tests)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def passes_hidden_cases(repair: Repair, folder: Path) -> bool:
    """Run the hidden cases in a sandbox, since a model wrote the code."""
    box = ["bwrap", "--unshare-all", "--die-with-parent", "--clearenv", "--ro-bind", "/", "/", "--chdir", str(folder)]
    program = tests_for(repair, repair.hidden) + "\nunittest.main()"
    try:
        return subprocess.run([*box, sys.executable, "-c", program], capture_output=True, timeout=60).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def agent_for(contestant: str, repair: Repair) -> dict[str, Any]:
    if contestant == "one-call":
        program = (HERE / "repairs_one_call.py").read_text()
        return {"command": ["python3", "-c", program, repair.path, "{prompt}"], "endpoint": "local"}
    if contestant == "aider":
        return {"adapter": "aider", "args": ["--edit-format=whole", "--map-tokens=0"]}
    return {"adapter": "builtin"}


def attempt(contestant: str, name: str, options: argparse.Namespace, scratch: Path) -> Result:
    """Run one repair under `sordino run`, and check what lands."""
    repair, repo = REPAIRS[name], scratch / "repo"
    env = os.environ | {"SORDINO_HOME": str(scratch / "state")}

    def run(*command: str, check: bool = True) -> str:
        return subprocess.run(command, cwd=repo, env=env, capture_output=True, text=True, check=check).stdout

    write_project(repo, name)
    config = {
        "endpoints": {"local": {"url": options.url, "model": options.model, "context": options.context}},
        "agents": {"contestant": agent_for(contestant, repair)},
        "gates": [{"name": "tests", "run": GATE}],
    }
    (repo / "sordino.yaml").write_text(json.dumps(config))
    task = {"id": "repair", "prompt": repair.prompt, "attempts": 1, "timeout": options.timeout}
    (scratch / "plan.yaml").write_text(json.dumps({"tasks": [task]}))
    setup = "git init -q && git config user.name bench && git config user.email bench@sordino.invalid"
    run("sh", "-c", f"{setup} && git add . && git commit -qm start && git tag start")
    run(sys.executable, "-m", "sordino", "init", "--trust")
    started = time.monotonic()
    printed = run(sys.executable, "-m", "sordino", "run", "--json", str(scratch / "plan.yaml"), check=False)
    seconds = round(time.monotonic() - started, 1)
    if "tasks" not in json.loads(printed):
        sys.exit(f"the run did not start: {printed}")
    shown = json.loads(printed)["tasks"]["repair"]
    landed = shown["status"] == "landed"
    changed = run("git", "diff", "--name-only", "start", "HEAD").splitlines()
    return {
        "contestant": contestant,
        "repair": name,
        "landed": landed,
        "wrong": landed and not (changed == [repair.path] and passes_hidden_cases(repair, repo)),
        "cause": shown.get("cause"),
        "seconds": seconds,
        "tokens_in": shown["tokens_in"],
        "tokens_out": shown["tokens_out"],
    }


def read_results(file: Path) -> list[Result]:
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def report(results: list[Result]) -> bool:
    """Print the table, and return whether the targets are met."""

    def share(some: Iterable[Result]) -> str:
        landed = [result["landed"] for result in some]
        return f"{sum(landed)} of {len(landed)}"

    print("| agent | landed | tuned on | held out | no file named | wrong, and landed | timed out | time |")
    print("|---" * 8 + "|")
    landed = {}
    for contestant in CONTESTANTS:
        own = [result for result in results if result["contestant"] == contestant]
        pairs = [(result, REPAIRS[result["repair"]]) for result in own]
        landed[contestant] = sum(result["landed"] for result in own)
        cells = [
            contestant,
            share(own),
            share(result for result, repair in pairs if not repair.held_out),
            share(result for result, repair in pairs if repair.held_out),
            share(result for result, repair in pairs if repair.path not in repair.prompt),
            sum(result["wrong"] for result in own),
            sum(result["cause"] == "timeout" for result in own),
            f"{sum(result['seconds'] for result in own):.0f} s",
        ]
        print("|", " | ".join(map(str, cells)), "|")
    if len(results) < len(CONTESTANTS) * len(REPAIRS):
        print("The results are not complete.")
        return False
    targets = {
        "builtin lands more than aider": landed["builtin"] > landed["aider"],
        "builtin is within two of the one call": landed["builtin"] >= landed["one-call"] - 2,
        "no wrong change lands": not any(result["wrong"] for result in results),
    }
    for target, met in targets.items():
        print(f"{target}: {'met' if met else 'MISSED'}")
    return all(targets.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("results", type=Path, help="a file of JSON lines")
    parser.add_argument("--context", type=int, default=4096, help="the server's context size")
    parser.add_argument("--timeout", type=int, default=90, help="seconds for each attempt")
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=CONTESTANTS)
    parser.add_argument("--repairs", nargs="+", choices=REPAIRS, default=list(REPAIRS), metavar="NAME")
    parser.add_argument("--stop-after", type=float, default=float("inf"), help="start nothing after these seconds")
    parser.add_argument("--keep", type=Path, help="keep each run's repository and record in this folder")
    options = parser.parse_args()
    deadline = time.monotonic() + options.stop_after
    done = {(result["contestant"], result["repair"]) for result in read_results(options.results)}
    with tempfile.TemporaryDirectory() as temporary:
        for contestant in options.contestants:
            for name in options.repairs:
                if (contestant, name) in done or time.monotonic() > deadline:
                    continue
                scratch = tempfile.mkdtemp(prefix=f"{contestant}-{name}-", dir=options.keep or temporary)
                line = json.dumps(attempt(contestant, name, options, Path(scratch).resolve()))
                print(line, flush=True)
                with options.results.open("a") as file:
                    print(line, file=file)
    return 0 if report(read_results(options.results)) else 1


if __name__ == "__main__":
    sys.exit(main())
