"""What the gateway adds to a stream's first byte, and whether it holds 200 streams. The endpoint is scripted."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import BIN, make_repository

# Run once on the host against the server itself, and once as an agent in a sandbox, through the gateway.
CALLER = """
import http.client, json, os, sys, time, urllib.parse
from concurrent.futures import ThreadPoolExecutor
def first_byte(number, size, events):
    said = [{"role": "user", "content": f"{turn} " + "word " * 200} for turn in range(size)] + [str(number)]
    body = json.dumps({"model": "scripted", "stream": True, "seed": events, "messages": said})
    started = time.perf_counter()
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]).netloc)
    connection.request("POST", "/v1/chat/completions", body, {"x-api-key": os.environ["OPENAI_API_KEY"]})
    reply = connection.getresponse()
    reply.read(1)
    waited = time.perf_counter() - started
    assert reply.read().endswith(b"[DONE]\\n\\n")
    return 1000 * waited
found = {size: [first_byte(number, size, 1) for number in range(200)] for size in (4, 100)}
started = time.perf_counter()
list(ThreadPoolExecutor(200).map(lambda number: first_byte(number, 4, 100), range(200)))
json.dump([found, time.perf_counter() - started], open(sys.argv[1], "w"))
"""
EVENT = b'data: {"choices":[{"delta":{"content":"word "}}]}\n\n'
END = b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\n'
END += b'data: {"choices":[],"usage":{"prompt_tokens":99999,"completion_tokens":100}}\n\ndata: [DONE]\n\n'


class Endpoint:
    """Once 200 long streams are open, it sends each 50 events a second."""

    def __init__(self) -> None:
        self.open = self.peak = 0
        self._all_open = asyncio.Barrier(200)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        self.open += 1
        self.peak = max(self.peak, self.open)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n" + EVENT)
        if b'"seed": 100' in body[:100]:
            await asyncio.wait_for(self._all_open.wait(), 60)
            for _ in range(99):
                await asyncio.sleep(0.02)
                writer.write(EVENT)
        writer.write(END)
        writer.close()
        self.open -= 1


async def one_round(folder: Path) -> tuple[dict[str, float], bool]:
    endpoint = Endpoint()
    server = await asyncio.start_server(endpoint.serve, "127.0.0.1", 0, backlog=1024)
    url, repo = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", make_repository(folder / "repo")
    agent = {"command": [sys.executable, "-c", "{prompt}", "result"], "endpoint": "local"}
    config = {"agents": {"caller": agent}, "endpoints": {"local": {"url": url, "model": "scripted"}}}
    (repo / "sordino.yaml").write_text(json.dumps(config))
    (folder / "plan.yaml").write_text(json.dumps({"tasks": [{"id": "a", "prompt": CALLER, "attempts": 1}]}))
    env = {**os.environ, "SORDINO_HOME": str(folder / "state"), "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}

    async def run(*command: str | Path) -> None:
        await asyncio.to_thread(subprocess.run, command, cwd=repo, env=env, check=True, stdout=subprocess.DEVNULL)

    await run(sys.executable, "-c", CALLER, folder / "result")
    await run(BIN / "sordino", "init", "--trust")
    endpoint.peak = 0
    await run(BIN / "sordino", "run", folder / "plan.yaml")
    await run(BIN / "sordino", "audit", "verify")
    server.close()
    (direct, direct_seconds), (ours, seconds) = (json.loads((at / "result").read_text()) for at in (folder, repo))
    recorded = (folder / "state/log.jsonl").read_bytes().count(b'"outcome":"complete"')
    for size in ours:
        (a, a99), (b, b99) = ((statistics.median(ms), sorted(ms)[197]) for ms in (ours[size], direct[size]))
        print(f"  {size} KB: {a:.2f} ms against {b:.2f} ms directly; 99th percentile {a99:.2f} against {b99:.2f}")
    print(f"  {endpoint.peak} streams at once: {seconds:.2f} s against {direct_seconds:.2f} s; {recorded}/600 recorded")
    added = {size: statistics.median(ours[size]) - statistics.median(direct[size]) for size in ours}
    return added, (endpoint.peak, recorded) == (200, 600)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = []
    for number in range(parser.parse_args().rounds):
        print(f"round {number + 1}")
        with tempfile.TemporaryDirectory() as name:
            rounds.append(asyncio.run(one_round(Path(name))))
    met = all(held for _, held in rounds)
    print(f"200 streams, with every exchange recorded: {'met' if met else 'MISSED'}")
    for size in rounds[0][0]:
        added = statistics.median(found[size] for found, _ in rounds)
        print(f"added to a {size} KB request: {added:.2f} ms; the target of 5 is {'met' if added <= 5 else 'MISSED'}")
        met &= added <= 5
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
