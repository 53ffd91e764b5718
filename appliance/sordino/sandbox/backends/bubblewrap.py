"""Runs one command under bubblewrap, and returns only when every process that it started is dead."""

import array
import os
import re
import selectors
import shutil
import signal
import socket
import struct
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.home import nameless_file
from sordino.sandbox import seccomp
from sordino.sandbox.guest.output import Output, OutputTail
from sordino.sandbox.launcher import DOOR_PORT, POLL_SECONDS, PROXIES, START_SECONDS, Choice, Job, Outcome
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import ARTIFACT, HOME, UID, MountPlan
from sordino.sandbox.programs import PYTHON

_ISOLATION = (
    *("--unshare-all", "--unshare-user"),  # The first only tries for a user namespace; the second insists.
    *("--uid", str(UID), "--gid", str(UID), "--cap-drop", "ALL", "--hostname", "sandbox"),
    "--new-session",  # No controlling terminal to push keystrokes into.
    "--die-with-parent",  # It watches the starting *thread*, so that thread must wait for the sandbox.
    "--as-pid-1",  # Bubblewrap then exits only after the kernel has emptied the PID namespace.
)
# The first process greets the runner on its standard input, which proves that the sandbox stands and
# tells its host PID. It waits for the limits to be set, and exits if the runner has gone.
_FIRST_PROCESS = 'read -r go || exit 125; exec </dev/null; (exec "$@"); exit'
_GREET = "echo >&0 && "
# The listening socket belongs to the sandbox's network namespace, and is handed out for the gateway to serve.
_OPEN_DOOR = '"$1" -I -S -c "$2" && shift 2 && '
_DOOR_PROGRAM = (
    "import _socket as s,sys,posix;c=s.socket(fileno=0)\n"
    "for p in %r:d=s.socket();d.bind(('127.0.0.1',p));d.listen(256);"
    "c.sendmsg([b'd'],[(s.SOL_SOCKET,s.SCM_RIGHTS,d.fileno().to_bytes(4,sys.byteorder))])"
    "\nposix._exit(0)"  # Python's own way out takes a fifth as long again.
)


class Bubblewrap:
    def __init__(self, _: Choice, view: MountPlan, limits: Limits, scratch: Path) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise SordinoError(
                "bubblewrap is not installed, and Sordino runs nothing without it. Install it: "
                "`sudo apt-get install bubblewrap` or `sudo dnf install bubblewrap`."
            )
        self._program, self._view, self._limits = program, view, limits
        banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
        self._version = [int(number) for number in re.findall(r"\d+", banner)]
        size = ["--size", str(limits.private_folder)] if self._version >= [0, 7] else []
        base = [*_ISOLATION, "--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/dev/shm", HOME):
            base += [*size, "--tmpfs", folder]
        self._base = _packed([*base, *view.arguments(scratch)])
        self._overlays = view.mounts(in_repo=True)
        self._env = view.environment()
        self._filter = seccomp.program()

    def describe(self) -> Record:
        return {"backend": "bubblewrap", "version": ".".join(map(str, self._version)), **self._limits.describe()}

    def run(self, job: Job) -> Outcome:
        outcome, started = job.begin()
        if not self._view.make_mount_points(job.workspace, outcome.output):
            outcome.ending = "not_started"
            return outcome
        with ExitStack() as stack:
            ours, theirs = map(stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            process = stack.enter_context(self._spawn(job, theirs))
            stack.callback(process.kill)
            theirs.close()
            self._supervise(job, process, ours, outcome, stack)
        outcome.ms = round((time.monotonic() - started) * 1000)
        return outcome

    def _spawn(self, job: Job, control: socket.socket) -> subprocess.Popen[bytes]:
        with ExitStack() as stack:
            descriptors = []

            def passing(data: bytes) -> str:
                descriptors.append(descriptor := nameless_file(data))
                stack.callback(os.close, descriptor)
                return str(descriptor)

            repo = str(self._view.repo)
            options = ["--bind", str(job.workspace), repo, "--chdir", ARTIFACT if job.artifact else repo]
            if job.artifact:
                options += ["--bind", str(job.artifact), ARTIFACT]
            for source, target in [*((str(path.resolve()), str(path)) for path in self._overlays), *job.binds]:
                options += ["--ro-bind", source, target]
            for target, data in job.files.items():
                options += ["--file", passing(data), target]
            for name, value in {**self._env, **job.env, **(PROXIES if job.door else {})}.items():
                options += ["--setenv", name, os.fsdecode(_utf8(value))]
            options += ["--remount-ro", "/", "--remount-ro", "/dev", "--seccomp", passing(self._filter)]
            # Through a file, so that the attempt's token is not in the host's process list.
            packed = passing(self._base + _packed(options))
            script, door = (_OPEN_DOOR, [PYTHON, _DOOR_PROGRAM % [DOOR_PORT, *job.ports]]) if job.door else ("", [])
            shell = ["/bin/sh", "-c", script + _GREET + _FIRST_PROCESS, "sandbox", *door]
            return subprocess.Popen(
                [self._program, "--args", packed, "--", *shell, job.argv[0], *map(_utf8, job.argv[1:])],
                stdin=control.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={},
                pass_fds=descriptors,
                start_new_session=True,
            )

    def _supervise(
        self, job: Job, process: subprocess.Popen[bytes], control: socket.socket, outcome: Outcome, stack: ExitStack
    ) -> None:
        pid, doors = _await_greeting(control, stack)
        assert process.stdout
        if pid is None:
            process.kill()
            outcome.ending = "not_started"
            outcome.output.add(process.stdout.read(1 << 16))
            return
        with self._limits.applied(pid):
            outcome.ending = "cancelled"
            try:
                if job.greeted:
                    job.greeted(pid)
                control.send(b"\n")
                outcome.ending = _pump(job, process.stdout.fileno(), doors, outcome.output)
            finally:
                # Bubblewrap holds the pipe too, so the end of the output means that it is exiting.
                if outcome.ending != "exited":
                    with suppress(ProcessLookupError):  # It ended just now.
                        os.kill(pid, signal.SIGKILL)
                status = process.wait()
        if outcome.ending == "exited":
            outcome.exit = status if status >= 0 else 128 - status


def _packed(options: list[str]) -> bytes:
    return os.fsencode("\0".join([*options, ""]))


def _utf8(text: str) -> bytes:
    """The sandbox's locale is UTF-8, whatever the host's is."""
    return text.encode("utf-8", "surrogateescape")


def _await_greeting(control: socket.socket, stack: ExitStack) -> tuple[int | None, list[socket.socket]]:
    control.settimeout(START_SECONDS)
    doors: list[socket.socket] = []
    while True:
        try:
            data, extras, _, _ = control.recvmsg(1, 256, socket.MSG_CMSG_CLOEXEC)
        except TimeoutError:
            return None, []
        passed = {kind: value for _, kind, value in extras}
        if socket.SCM_RIGHTS in passed:
            doors.append(stack.enter_context(socket.socket(fileno=array.array("i", passed[socket.SCM_RIGHTS])[0])))
        else:
            return (struct.unpack("3i", passed[socket.SCM_CREDENTIALS])[0] if data else None), doors


def _pump(job: Job, pipe: int, doors: list[socket.socket], output: Output) -> str:
    deadline = time.monotonic() + job.timeout
    with selectors.PollSelector() as selector, closing(OutputTail(output, job.window)) as window:
        selector.register(pipe, selectors.EVENT_READ)
        for door in doors:
            selector.register(door, selectors.EVENT_READ, door)
        while not (job.cancel.is_set() or job.halt.is_set()):
            if time.monotonic() > deadline:
                return "timeout"
            window.refresh()
            for key, _ in selector.select(POLL_SECONDS):
                if key.data and job.door:
                    job.door(key.data.accept()[0])
                elif data := os.read(pipe, 1 << 16):
                    output.add(data)
                else:
                    return "exited"
    return "cancelled"
