"""What `sordino chat` adds to the time until an agent's prompt, and to a key's echo. The endpoint is scripted."""

import argparse
import json
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from common import BIN, make_repository

from sordino.agents.adapter import Script
from sordino.agents.catalog import Agent, read_adapter
from sordino.agents.conformance.endpoint import ScriptedEndpoint, serving
from sordino.agents.interactive.start import ChatStart, chat_files, for_chat
from sordino.agents.invocation import invocation
from sordino.config.plan import Task
from sordino.config.project import Agent as AgentConfig
from sordino.sandbox.backends.relocation import Relocation
from sordino.sandbox.launcher import GATEWAY_PORT, PROXIES
from sordino.sandbox.mounts import HOME, INSIDE

PROMPT_SECONDS, ECHO_MILLISECONDS = 1, 5  # The most that may be added.
KEYS = 300
ECHO = ["sh", "-c", "stty raw -echo; echo ready; exec cat"]
# What each shows once it takes a message.
PROMPTS = {
    "builtin": b"\n> ",
    "claude": b"bypass",
    "codex": b"shortcuts",
    "aider": b"Readonly",
    "opencode": b"commands",
    "gemini": b"@path/to/file",
}
ANSWERS = {b"\x1b[c": b"\x1b[?62;22c", b"\x1b[6n": b"\x1b[1;1R"}


def read_until(terminal: int, words: bytes) -> None:
    """Read, and answer as a terminal does."""
    seen = b""
    while words not in seen:
        if not select.select([terminal], [], [], 120)[0]:
            sys.exit(f"{words!r} never came. The output ended with: {seen[-2000:]!r}")
        data = os.read(terminal, 1 << 16)
        seen += data
        for question, answer in ANSWERS.items():
            os.write(terminal, answer * data.count(question))


@contextmanager
def on_a_terminal(command: Sequence[str | Path], repo: Path, env: Mapping[str, str]) -> Iterator[int]:
    terminal, device = os.openpty()
    termios.tcsetwinsize(device, (40, 120))
    env = {**env, "TERM": "xterm-256color"}
    process = subprocess.Popen(
        ["setsid", "-c", *command], cwd=repo, env=env, stdin=device, stdout=device, stderr=device
    )
    try:
        yield terminal
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        os.close(terminal)
        os.close(device)


def time_to_prompt(command: Sequence[str | Path], repo: Path, env: Mapping[str, str], prompt: bytes) -> float:
    began = time.perf_counter()
    with on_a_terminal(command, repo, env) as terminal:
        read_until(terminal, prompt)
        return time.perf_counter() - began


def directly(name: str, repo: Path, folder: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """Return the command and the variables of the same agent with the same settings, in a new home and no sandbox."""
    agent = Agent(name, name, read_adapter(name), AgentConfig(adapter=name), "scripted")
    start = ChatStart(repo, "There is one gate.", False, False, {})
    call = invocation(for_chat(agent, start), Task(id="chat", prompt="Chat."), "", "scripted", "token")
    move = Relocation({INSIDE: str(folder), f"127.0.0.1:{GATEWAY_PORT}": f"127.0.0.1:{port}"})
    for path, data in chat_files(agent, start, call.files).items():
        Path(move(path)).parent.mkdir(parents=True, exist_ok=True)
        Path(move(path)).write_text(move(data.decode()))
    Path(move(HOME)).mkdir(exist_ok=True)
    env = {"HOME": HOME, "LANG": "C.UTF-8", **PROXIES, **call.env}  # The scripted endpoint refuses to be a proxy.
    env = {key: move(value) for key, value in env.items()} | {"PATH": os.environ["PATH"]}
    # Claude Code does not skip its questions for root. A user namespace takes about a millisecond.
    user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.getuid() == 0 else []
    return [*user, call.argv[0], *map(move, call.argv[1:])], env


def echoes(repo: Path, env: Mapping[str, str]) -> tuple[list[float], list[float]]:
    """Return the milliseconds until each key comes back from `cat`, in a chat and directly, in turns."""
    times: tuple[list[float], list[float]] = ([], [])
    with on_a_terminal([BIN / "sordino", "chat", "echo"], repo, env) as ours, on_a_terminal(ECHO, repo, env) as theirs:
        read_until(ours, b"ready")
        read_until(theirs, b"ready")
        for _ in range(KEYS):
            for terminal, taken in zip((ours, theirs), times, strict=True):
                time.sleep(0.01)
                began = time.perf_counter()
                os.write(terminal, b"x")
                read_until(terminal, b"x")
                taken.append((time.perf_counter() - began) * 1000)
    return times


def report(name: str, ours: Sequence[float], theirs: Sequence[float], bound: float, unit: str) -> bool:
    added = sorted(a - b for a, b in zip(ours, theirs, strict=True))
    median = statistics.median(added)
    print(
        f"{name}: {statistics.median(ours):.2f} {unit} against {statistics.median(theirs):.2f} {unit}; "
        f"adds {median:.2f} {unit} (95th percentile {added[len(added) * 95 // 100]:.2f}); "
        f"the target of at most {bound} {unit} is {'met' if median <= bound else 'MISSED'}",
        flush=True,
    )
    return median <= bound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=["builtin"], help=f"on PATH, from: {', '.join(PROMPTS)}")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serving(ScriptedEndpoint(Script())) as url:
        repo = make_repository(Path(folder, "repo"))
        endpoint = {"url": url, "model": "scripted", "protocols": ["chat", "messages", "responses"]}
        config = json.loads((repo / "sordino.yaml").read_text())
        config |= {"agents": {"echo": {"command": ECHO}}, "endpoints": {"scripted": endpoint}}
        (repo / "sordino.yaml").write_text(json.dumps(config))
        subprocess.run(["git", "commit", "-qam", "Add the endpoint"], cwd=repo, check=True)
        env = {**os.environ, "SORDINO_HOME": f"{folder}/state"}
        subprocess.run([BIN / "sordino", "init", "--trust"], cwd=repo, env=env, check=True, stdout=subprocess.DEVNULL)
        port = int(url.removesuffix("/v1").rpartition(":")[2])
        results = []
        for name in options.agents:
            ours, theirs = [], []
            for number in range(options.rounds + 1):  # The first round only warms the caches.
                ours.append(time_to_prompt([BIN / "sordino", "chat", name], repo, env, PROMPTS[name]))
                command, own = directly(name, repo, Path(folder, f"{name}-{number}"), port)
                theirs.append(time_to_prompt(command, repo, own, PROMPTS[name]))
            results.append(report(f"Until the prompt of {name}", ours[1:], theirs[1:], PROMPT_SECONDS, "s"))
        results.append(report("A key's echo", *echoes(repo, env), ECHO_MILLISECONDS, "ms"))
    print(f"The load average was {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
