"""The first process of a container, or of a hosted or bare sandbox. It runs one job, and carries its door's connections
over its own standard input and output, so the sandbox needs no network and no shared socket.

It is sent there with `channel`, `output` and `cargo`, and needs only the standard library of Python 3.9.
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
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import archive
from .multiplexer import Lost, Multiplexer
from .output import SHOWN, SHOWN_EVERY, Output

_SET_DUMPABLE, _SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER = 4, 22, 38, 2


def _harden(program: bytes) -> None:
    """The job can then neither open our pipes through /proc, nor make the calls that the filter refuses."""
    import ctypes

    class Filter(ctypes.Structure):
        _fields_ = [("length", ctypes.c_ushort), ("code", ctypes.c_char_p)]

    prctl, held = ctypes.CDLL(None, use_errno=True).prctl, Filter(len(program) // 8, program)
    for call in ((_SET_DUMPABLE, 0, 0), (_SET_NO_NEW_PRIVS, 1, 0), (_SET_SECCOMP, _FILTER, ctypes.addressof(held))):
        if prctl(*map(ctypes.c_ulong, (*call, 0, 0))):
            raise OSError(ctypes.get_errno(), "the runtime refuses a system-call filter")


def _spawn(job: dict[str, Any]) -> subprocess.Popen[bytes]:
    for name, data in job["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(b64decode(data))
    Path(job["env"]["HOME"]).mkdir(parents=True, exist_ok=True)
    if job["filter"]:
        _harden(b64decode(job["filter"]))
    # An engine may be unable to bound memory, as podman is for an ordinary user without cgroups 2.
    script = (f"ulimit -d {job['memory'] >> 10} && " if job["memory"] else "") + 'exec "$@"'
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    user = job["user"] if os.getuid() == 0 else 0
    for folder in [job["env"]["HOME"], *job["returned"]] if user else ():
        for path in (Path(folder), *Path(folder).rglob("*")):
            os.lchown(path, user, user)
    # An image's own variables serve its tools. An engine adds the host's proxies, which may hold a password.
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | job["env"]
    who: dict[str, Any] = {"user": user, "group": user, "extra_groups": []} if user else {}
    return subprocess.Popen(
        [word.encode("utf-8", "surrogateescape") for word in ["/bin/sh", "-c", script, "sandbox", *job["argv"]]],
        cwd=job["cwd"],
        env={name: value.encode("utf-8", "surrogateescape") for name, value in env.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        **who,
    )


def _watch(channel: Multiplexer, job: dict[str, Any], child: subprocess.Popen[bytes], output: Output) -> str:
    assert child.stdout
    pipes, doors = [child.stdout.fileno()], job["doors"]
    deadline, due, shown = time.monotonic() + job["timeout"], time.monotonic() + SHOWN_EVERY, 0
    while not channel.receive(0):
        if time.monotonic() > deadline:
            return "timeout"
        if child.poll() is not None:
            _end(child)
        if shown != output.total and time.monotonic() > due:
            shown, due = output.total, time.monotonic() + SHOWN_EVERY
            channel.send({"is": "shown"}, output.last(SHOWN))
        ready = select.select([*pipes, *doors], [], [], 0.05 if pipes and child.returncode is None else 0.002)[0]
        for each in ready:
            if not isinstance(each, int):
                channel.carry(each.accept()[0], doors[each])
            elif data := os.read(each, 1 << 16):
                output.add(data)
            else:
                pipes = []
        if child.returncode is not None and not set(pipes) & set(ready):
            return "exited"
    return "cancelled"


def _end(child: subprocess.Popen[bytes]) -> None:
    """As a namespace's first process, this ends every other. Anywhere else it can end only the job's group."""
    with suppress(ProcessLookupError, PermissionError):  # None is left.
        os.kill(-1 if os.getpid() == 1 else -child.pid, signal.SIGKILL)
    child.wait()


def _serve(channel: Multiplexer) -> None:
    while (order := channel.receive(60)) is None or order[0]["is"] != "run":
        if order and order[0]["is"] == "cargo":
            archive.unload(order[1])
    job, output = json.load(order[1]), Output()
    try:
        # A bare sandbox shares the host's loopback, so its listener comes ready made.
        job["doors"] = {
            socket.socket(fileno=made) if made else socket.create_server(("127.0.0.1", port), backlog=256): port
            for port, made in job["ports"]
        }
        before = archive.stamps(job["returned"])
        child = _spawn(job)
    except OSError as error:
        return channel.send({"is": "ended", "ending": "not_started", "exit": None, "total": 0}, f"{error}\n".encode())
    channel.send({"is": "started"})
    try:
        ending = _watch(channel, job, child, output)
    finally:
        _end(child)
    for number, folder in enumerate(job["returned"] if ending != "cancelled" else ()):
        with archive.changes(folder, before) as changed:
            channel.send({"is": "cargo", "folder": number}, changed)
    status = child.returncode if child.returncode >= 0 else 128 - child.returncode
    ended = {"is": "ended", "ending": ending, "exit": status if ending == "exited" else None, "total": output.total}
    return channel.send(ended, output.kept())


def main() -> None:
    def write(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The kernel gives a first process no signal that it does not handle.
    with suppress(Lost):  # The runner has gone, and the job has been ended.
        _serve(Multiplexer(sys.stdin.buffer, write))
    os._exit(0)
