"""Installs and tries each shipped agent. Rewrites the results that give its tier, and the table in the docs."""

import argparse
import fcntl
import json
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from parts import PartError
from parts.agents import agent_folders
from sordino.agents.adapter import load
from sordino.agents.catalog import SHIPPED
from sordino.agents.conformance.endpoint import ScriptedEndpoint
from sordino.agents.conformance.results import RESULTS, read_results, tier_of
from sordino.ops.conformance import AWKWARD, try_agent

DOCS = Path(__file__).resolve().parent.parent / "docs/agents.md"
START, END = "<!-- scripts/sweep writes from here -->\n", "<!-- to here -->\n"
LONG = AWKWARD + "".join(f"\nLine {number:05} of a very long task, which goes on." for number in range(4600))
FORGETFUL = {"ra-aid"}  # Beside that prompt it keeps no history, so it repeats its first step. It has no setting.
PATIENCE = 60  # Seconds, for an agent whose endpoint fails.
ENDINGS = {"model_failed": "gives up", "breaker": "stopped", "timeout": "timed out"}


def shipped():
    adapters = {path.stem: load(path, own=True) for path in SHIPPED.glob("*.yaml")}
    return {name: adapter for name, adapter in sorted(adapters.items()) if not adapter.internal}


def triable():
    return [name for name, it in shipped().items() if name == "builtin" or not (it.needs_cloud or it.no_package)]


def with_a_failing_endpoint(name, adapter):
    """It fails once the file is written, so that an exit status of 0 would pass for success."""
    for replies in (1, 0):  # Some agents make no call after the first.
        scripted = ScriptedEndpoint(adapter.trial, replies=replies)
        trial = try_agent(name, scripted=scripted, seconds=PATIENCE)
        if scripted.failures:
            return ENDINGS.get(trial.cause)
    return None


def examine(name):
    adapter = shipped()[name]
    result = {"adapter": adapter.digest, "installed": False, "passed": False}
    try:
        folders = agent_folders(name) if adapter.package else []
    except PartError as error:
        print(error, file=sys.stderr)
        return result | {"problem": "its package could not be set up"}
    os.environ["PATH"] = ":".join([*map(str, folders), "/usr/local/bin:/usr/bin:/bin"])
    trial = try_agent(name)
    version = adapter.version if trial.version == "unknown" else trial.version
    result |= {"installed": True, "version": version, "refused": trial.refused, "problem": trial.problem}
    if trial.problem:
        print(trial.output, file=sys.stderr)
        return result
    long = try_agent(name, LONG)
    result["long_prompt"] = f"failed: {long.problem}" if long.problem else long.prompt
    result["failing_endpoint"] = with_a_failing_endpoint(name, adapter)
    if result["failing_endpoint"] is None:
        return result | {"problem": "a failing endpoint did not fail its task"}
    return result | {"passed": True}


def _hosts(refused):
    """Where it tried to go. A path alone is a route of the endpoint that the gateway does not pass."""
    targets = (target.split()[1].removeprefix("http://").removesuffix(":443") for target in refused)
    return ", ".join(sorted({"other routes" if target[0] == "/" else target.split("/")[0] for target in targets}))


def tables():
    results, tested, described = read_results(), [], []
    for name, adapter in shipped().items():
        result, title = results.get(name), f"[{adapter.title}]({adapter.source})" if adapter.source else adapter.title
        tier, reason = tier_of(adapter, result)
        if tier == "tested":
            cells = [result["version"], adapter.protocol, result["long_prompt"], result["failing_endpoint"]]
            tested.append([f"`{name}`", title, *cells, _hosts(result["refused"])])
        else:
            described.append([f"`{name}`", title, adapter.version or "", reason])

    def table(heads, rows):
        return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])

    heads = ["adapter", "agent", "version", "protocol", "200 KB prompt", "failing endpoint", "refused"]
    count = sum(row[0] != "`builtin`" for row in tested)
    return (
        f"### Tested: {count}, and the built-in agent\n\n{table(heads, tested)}\n"
        f"### Described: {len(described)}\n\n{table(['adapter', 'agent', 'version', 'why'], described)}"
    )


def save(found):
    with RESULTS.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        names = triable()
        kept = sorted((name, result) for name, result in (read_results() | found).items() if name in names)
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(result)}" for name, result in kept)
        RESULTS.write_text(f"{{\n{lines}\n}}\n")
        before, _, rest = DOCS.read_text().partition(START)
        DOCS.write_text(before + START + tables() + END + rest.partition(END)[2])


def main():
    parser = argparse.ArgumentParser("scripts/sweep", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all that can be installed")
    parser.add_argument("--jobs", type=int, default=1, help="agents to try at once")
    parser.add_argument("--stale", action="store_true", help="only those whose adapter changed since its result")
    options = parser.parse_args()
    names, adapters, results = options.names or triable(), shipped(), read_results()
    if unknown := set(names) - set(triable()):
        parser.error(f"no adapter that can be tried is named {', '.join(sorted(unknown))}")
    if options.stale:
        names = [name for name in names if results.get(name, {}).get("adapter") != adapters[name].digest]
    failed = 0
    with tempfile.TemporaryDirectory() as state, ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as pool:
        os.environ["SORDINO_HOME"] = state  # So that none of the user's own adapters is tried instead.
        for name, result in zip(names, pool.map(examine, names), strict=True):
            save({name: result})
            failed += not result["passed"] or (result["long_prompt"].startswith("failed") and name not in FORGETFUL)
            print(name, json.dumps(result), flush=True)
    save({})
    print(f"{len(names) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
