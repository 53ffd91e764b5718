"""What the translator adds to an attempt: the time until its first answer, and its memory."""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from common import BIN, make_repository

ROUNDS = 10
# The gateway answers this route itself, so no model server is needed.
AGENT = """
import http.client, os, pathlib, sys
gateway = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
gateway.request("GET", "/v1/models", headers={"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
assert gateway.getresponse().status == 200
others = [path for path in pathlib.Path("/proc").glob("[0-9]*") if int(path.name) not in (1, os.getpid())]
kilobytes = sum(int((path / "smaps_rollup").read_text().split("Pss:")[1].split()[0]) for path in others)
pathlib.Path(sys.argv[1]).write_text(str(kilobytes))
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        repo, state, plan = make_repository(Path(name, "repo")), Path(name, "state"), Path(name, "plan.yaml")
        agent = {"command": ["python3", "-I", "-c", AGENT, "{prompt}"], "endpoint": "unused"}
        agents = {protocol: agent | {"protocol": protocol} for protocol in ("chat", "messages")}
        endpoints = {"unused": {"url": "http://127.0.0.1:8080/v1", "model": "none", "protocols": ["chat"]}}
        (repo / "sordino.yaml").write_text(json.dumps({"agents": agents, "endpoints": endpoints}))
        tasks = [{"id": f"{a}{n}", "prompt": f"{a}{n}", "agent": a} for n in range(ROUNDS) for a in agents]
        plan.write_text(json.dumps({"tasks": tasks}))
        env = {**os.environ, "SORDINO_HOME": str(state)}
        for words in (["init", "--trust"], ["run", str(plan), "--jobs", "1"]):
            subprocess.run([BIN / "sordino", *words], cwd=repo, env=env, check=True, stdout=subprocess.DEVNULL)
        records = map(json.loads, (state / "log.jsonl").read_bytes().splitlines())
        times = {record["task"]: record["ms"] for record in records if record["type"] == "agent.finished"}
        added = statistics.median(times[f"messages{n}"] - times[f"chat{n}"] for n in range(ROUNDS))
        memory = max(int((repo / f"messages{n}").read_text()) for n in range(ROUNDS))
        print(f"the translator adds {added:.0f} ms before the first answer, and holds {memory / 1024:.0f} MB")


if __name__ == "__main__":
    main()
