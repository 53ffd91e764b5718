"""A real cluster on this machine's loopback: how throughput grows with workers, and what a coordinator pays."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from common import BIN, make_repository, measure, report

from gateway import Endpoint

SLOTS, WAIT, WAVES, CALLS = 4, 10, 3, 500
CALLER = f"""
import json, os, urllib.request as web
said = [{{"role": "user", "content": "word " * 4000}}]
for number in range({CALLS}):
    body = json.dumps({{"model": "scripted", "stream": True, "messages": [*said, str(number)]}}).encode()
    key = {{"x-api-key": os.environ["OPENAI_API_KEY"]}}
    web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)).read()
"""


class Found(NamedTuple):
    seconds: float
    cpu: float  # The coordinator's, with its git processes. Dask's two are not counted.
    megabytes: float
    peak: int  # Of agents that were running at one moment.


def scripted_endpoint() -> str:
    async def serve() -> None:
        await (await asyncio.start_server(Endpoint().serve, sock=listener)).serve_forever()

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def run(workers: int, slots: int, prompts: list[str], endpoint: str | None = None) -> Found:
    def start(home: str, *words: str) -> None:
        env = os.environ | {"SORDINO_HOME": str(folder / home)}
        process = stack.enter_context(subprocess.Popen([BIN / "sordino", "cluster", *words], env=env, stdout=-1))
        stack.callback(process.kill)
        assert process.stdout and process.stdout.readline()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        repo, env = make_repository(folder / "repo"), {"SORDINO_HOME": str(folder / "state")}
        if endpoint:
            config = json.loads((repo / "sordino.yaml").read_text())
            config["agents"]["shell"]["endpoint"] = "local"
            config["endpoints"] = {"local": {"url": endpoint, "model": "scripted"}}
            (repo / "sordino.yaml").write_text(json.dumps(config))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        measure([BIN / "sordino", "init", "--trust"], repo, env)
        measure([BIN / "sordino", "cluster", "init", "-o", folder, *map(str, range(workers))], repo, env)
        start("state", "scheduler", address, f"--identity={folder}/scheduler.pem")
        for n in range(workers):
            start(f"home-{n}", "worker", address, f"--identity={folder}/worker-{n}.pem", f"--slots={slots}")
        tasks = [{"id": f"t{n}", "prompt": f"{prompt}\necho > t{n}.txt"} for n, prompt in enumerate(prompts)]
        (folder / "plan.yaml").write_text(json.dumps({"tasks": tasks}))
        options = ["--cluster", address, "--jobs", str(workers * slots)]
        cost = measure([BIN / "sordino", "run", "../plan.yaml", *options], repo, env)
        if len(list(repo.glob("t*.txt"))) != len(tasks):
            sys.exit("not every task landed")
        steps = []
        for record in map(json.loads, (folder / "state/log.jsonl").read_text().splitlines()):
            if record["type"] == "agent.finished":
                ended = datetime.fromisoformat(record["time"]).timestamp()
                steps += [(ended - record["ms"] / 1000, 1), (ended, -1)]
        return Found(*cost, max(accumulate(step for _, step in sorted(steps))))


def main() -> int:
    rates = {}
    for workers in (1, 2, 4, 8):
        tasks = workers * SLOTS * WAVES
        rates[workers] = tasks / run(workers, SLOTS, [f"sleep {WAIT}"] * tasks).seconds
        print(f"{workers} workers: {60 * rates[workers]:.0f} tasks a minute, {rates[workers] / rates[1]:.2f} times one")
    met = report("a task's time on 8 workers, against 1", [1 / rates[8]], [1 / rates[1]], 1 / 6.4)
    crowd = run(8, 25, ["sleep 30"] * 200)
    print(f"200 tasks on 200 slots: {crowd.peak} at once, {crowd.seconds:.0f} s, {crowd.megabytes:.0f} MB")
    few, many = (run(2, SLOTS, ["true"] * tasks).cpu for tasks in (10, 110))
    print(f"the coordinator's CPU for one more gated task: {10 * (many - few):.0f} ms")
    endpoint = scripted_endpoint()
    silent, talking = (run(1, 1, [prompt], endpoint).cpu for prompt in ("true", f"python3 -c '{CALLER}'"))
    print(f"and for one exchange of 20 KB, with a scripted endpoint: {1000 * (talking - silent) / CALLS:.1f} ms")
    return 0 if met and crowd.peak == 200 else 1


if __name__ == "__main__":
    sys.exit(main())
