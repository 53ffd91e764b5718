"""The first process of a container, or of a hosted or bare sandbox.

It runs one job, and forwards the job's gateway connections over its own standard input and output, so the sandbox needs
no network and no shared socket. It is sent there with the other modules of this package.
"""

from __future__ import annotations

import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from base64 import b64decode
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypedDict

from . import archive
from .multiplexer import ConnectionLost, Multiplexer
from .output import LIVE_BYTES, LIVE_INTERVAL, Output

_SET_DUMPABLE = 4
_SET_SECCOMP = 22
_SET_NO_NEW_PRIVS = 38
_FILTER = 2


class JobSpec(TypedDict):
    """What the runner asks the shim to run."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    files: dict[str, str]  # By path, in base64.
    timeout: float
    ports: list[tuple[int, int | None]]  # The gateway's ports, each with a descriptor if it is already listening.
    returned: list[str]  # The folders whose changes are sent back.
    filter: str | None  # A seccomp program, in base64.
    memory: int | None
    user: int | None
    terminal: tuple[int, int] | None  # For a chat, the rows and columns of the terminal that the job gets.


def _harden(program: bytes) -> None:
    """Install the seccomp filter, and keep the job from opening the shim's pipes through /proc."""
    import ctypes

    class Filter(ctypes.Structure):
        _fields_ = [("length", ctypes.c_ushort), ("code", ctypes.c_char_p)]

    prctl = ctypes.CDLL(None, use_errno=True).prctl
    seccomp_filter = Filter(len(program) // 8, program)
    for call in (
        (_SET_DUMPABLE, 0, 0),
        (_SET_NO_NEW_PRIVS, 1, 0),
        (_SET_SECCOMP, _FILTER, ctypes.addressof(seccomp_filter)),
    ):
        if prctl(*map(ctypes.c_ulong, (*call, 0, 0))):
            raise OSError(ctypes.get_errno(), "the runtime refuses a system-call filter")


def _spawn(job: JobSpec, terminal: str | None) -> subprocess.Popen[bytes]:
    for name, data in job["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(b64decode(data))
    Path(job["env"]["HOME"]).mkdir(parents=True, exist_ok=True)
    if job["filter"]:
        _harden(b64decode(job["filter"]))
    # An engine may be unable to bound memory, as podman is for an ordinary user without cgroups 2.
    script = 'exec "$@"'
    if job["memory"]:
        script = f"ulimit -d {job['memory'] >> 10} && {script}"
    if terminal:  # The first terminal that a session's leader opens becomes its controlling terminal.
        script = f"exec 0<>{terminal} 1>&0 2>&0 && {script}"
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    user = job["user"]
    credentials: dict[str, Any] = {}
    if user and os.getuid() == 0:
        credentials = {"user": user, "group": user, "extra_groups": []}
        for folder in [job["env"]["HOME"], *job["returned"]]:
            for path in (Path(folder), *Path(folder).rglob("*")):
                os.lchown(path, user, user)
    # Keep the image's variables, which its tools need. Drop the host's proxies, which a container engine adds, and
    # which may hold a password.
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | job["env"]
    return subprocess.Popen(
        [word.encode("utf-8", "surrogateescape") for word in ["/bin/sh", "-c", script, "sandbox", *job["argv"]]],
        cwd=job["cwd"],
        env={name: value.encode("utf-8", "surrogateescape") for name, value in env.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        **credentials,
    )


def _watch(
    multiplexer: Multiplexer,
    listeners: dict[socket.socket, int],
    child: subprocess.Popen[bytes],
    output: Output,
    job: JobSpec,
) -> str:
    """Collect output and forward connections until the job ends. Return how it ended."""
    assert child.stdout
    pipes = [child.stdout.fileno()]
    deadline = time.monotonic() + job["timeout"]
    next_update = time.monotonic() + LIVE_INTERVAL
    shown = 0
    while not multiplexer.receive(0):
        if time.monotonic() > deadline:
            return "timeout"
        if child.poll() is not None:
            _kill_job(child)
        if shown != output.total and time.monotonic() > next_update:
            shown = output.total
            next_update = time.monotonic() + LIVE_INTERVAL
            multiplexer.send({"is": "shown"}, output.last(LIVE_BYTES))
        wait = 0.05 if (pipes or job["terminal"]) and child.returncode is None else 0.002
        sources: list[int | socket.socket] = [*pipes, *listeners]
        ready = select.select(sources, [], [], wait)[0]
        for source in ready:
            if isinstance(source, socket.socket):
                multiplexer.forward(source.accept()[0], listeners[source])
            elif data := os.read(source, 1 << 16):
                output.add(data)
            else:
                pipes = []
        if child.returncode is not None and not set(pipes) & set(ready):
            return "exited"
    return "cancelled"


def _kill_job(child: subprocess.Popen[bytes]) -> None:
    """Kill every other process if this is a PID namespace's first process. Otherwise kill the job's group."""
    with suppress(ProcessLookupError, PermissionError):  # None is left.
        os.kill(-1 if os.getpid() == 1 else -child.pid, signal.SIGKILL)
    child.wait()


def _receive_job(multiplexer: Multiplexer) -> JobSpec:
    """Wait for the job, and extract any archive that comes before it."""
    while True:
        received = multiplexer.receive(60)
        if received is None:
            continue
        message, payload = received
        if message["is"] == "archive":
            archive.unpack(payload)
        elif message["is"] == "run":
            job: JobSpec = json.load(payload)
            return job


def _listen(port: int, descriptor: int | None) -> socket.socket:
    if descriptor:  # A bare sandbox shares the host's loopback, so the runner has opened its listener.
        return socket.socket(fileno=descriptor)
    return socket.create_server(("127.0.0.1", port), backlog=256)


def _serve(multiplexer: Multiplexer) -> None:
    job = _receive_job(multiplexer)
    output = Output()
    stack = ExitStack()
    terminal = None
    try:
        if job["terminal"]:
            from .terminal import forwarded  # It is sent only for a chat.

            terminal = stack.enter_context(forwarded(multiplexer, job["terminal"]))
        listeners = {_listen(port, descriptor): port for port, descriptor in job["ports"]}
        before = archive.stamps(job["returned"])
        child = _spawn(job, terminal)
    except OSError as error:
        multiplexer.send({"is": "ended", "ending": "not_started", "exit": None, "total": 0}, f"{error}\n".encode())
        return
    multiplexer.send({"is": "started"})
    try:
        ending = _watch(multiplexer, listeners, child, output, job)
    finally:
        _kill_job(child)
    stack.close()
    if ending != "cancelled":
        for number, folder in enumerate(job["returned"]):
            with archive.pack_changes(folder, before) as changed:
                multiplexer.send({"is": "archive", "folder": number}, changed)
    status = child.returncode if child.returncode >= 0 else 128 - child.returncode
    report = {"is": "ended", "ending": ending, "exit": status if ending == "exited" else None, "total": output.total}
    multiplexer.send(report, output.kept())


def main() -> None:
    def write(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The kernel gives a first process no signal that it does not handle.
    with suppress(ConnectionLost):  # The runner has gone, and the job has been ended.
        _serve(Multiplexer(sys.stdin.buffer, write))
    os._exit(0)
