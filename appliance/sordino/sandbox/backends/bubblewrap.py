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

from sordino.errors import SordinoError
from sordino.home import nameless_file
from sordino.sandbox import seccomp
from sordino.sandbox.guest.output import Output, OutputTail
from sordino.sandbox.launcher import (
    GATEWAY_PORT,
    POLL_SECONDS,
    PROXIES,
    START_SECONDS,
    BackendChoice,
    Ending,
    Job,
    Outcome,
    SandboxDescription,
    Terminal,
)
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import ARTIFACT, HOME, UID, MountPlan
from sordino.sandbox.programs import PYTHON

_ISOLATION = (
    *("--unshare-all", "--unshare-user"),  # The first only tries for a user namespace. The second requires one.
    *("--uid", str(UID), "--gid", str(UID), "--cap-drop", "ALL", "--hostname", "sandbox"),
    "--new-session",  # No controlling terminal to push keystrokes into.
    "--die-with-parent",  # It watches the starting *thread*, so that thread must wait for the sandbox.
    "--as-pid-1",  # Bubblewrap then exits only after the kernel has emptied the PID namespace.
)
# The first process writes to the runner over its standard input. That shows that the sandbox is set up, and gives the
# runner its host PID. It then waits until the limits are set, and exits if the runner has gone.
_FIRST_PROCESS = 'read -r go || exit 125; exec </dev/null; (exec "$@"); exit'
# The job starts a session, whose controlling terminal is its own. Bubblewrap keeps the pipe as its standard error.
_ON_A_TERMINAL = 'read -r go || exit 125; exec <&1; (exec {} -c "$@" 2>&1); exit'
_SIGNAL_READY = "echo >&0 && "
# The listening socket is made in the sandbox's network namespace, and passed out for the gateway to serve.
_LISTEN = '"$1" -I -S -c "$2" && shift 2 && '
_LISTEN_PROGRAM = (
    "import _socket as s,sys,posix;c=s.socket(fileno=0)\n"
    "for p in %r:d=s.socket();d.bind(('127.0.0.1',p));d.listen(256);"
    "c.sendmsg([b'd'],[(s.SOL_SOCKET,s.SCM_RIGHTS,d.fileno().to_bytes(4,sys.byteorder))])"
    "\nposix._exit(0)"  # A normal exit would take 20% longer.
)


class Bubblewrap:
    def __init__(self, _: BackendChoice, mount_plan: MountPlan, limits: Limits, scratch: Path) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise SordinoError(
                "bubblewrap is not installed, and Sordino runs nothing without it. Install it: "
                "`sudo apt-get install bubblewrap` or `sudo dnf install bubblewrap`."
            )
        self._program = program
        self._mount_plan = mount_plan
        self._limits = limits
        banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
        self._version = [int(number) for number in re.findall(r"\d+", banner)]
        size = ["--size", str(limits.private_folder)] if self._version >= [0, 7] else []
        base = [*_ISOLATION, "--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/dev/shm", HOME):
            base += [*size, "--tmpfs", folder]
        self._base = _pack_arguments([*base, *mount_plan.arguments(scratch)])
        self.knows_overlays = self._version >= [0, 11]
        self._in_repo = mount_plan.mounts(in_repo=True)
        self._env = mount_plan.environment()
        self._filter = seccomp.program()

    def describe(self) -> SandboxDescription:
        limits = self._limits.describe()
        return {
            "backend": "bubblewrap",
            "version": ".".join(map(str, self._version)),
            "limits": limits["limits"],
            "memory": limits["memory"],
            "processes": limits["processes"],
        }

    def run(self, job: Job) -> Outcome:
        outcome, started = job.begin()
        if not self._mount_plan.make_mount_points(job, outcome.output):
            outcome.ending = "not_started"
            return outcome
        with ExitStack() as stack:
            ours, theirs = map(stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            device = _relayed_terminal(job.terminal, outcome.output, stack) if job.terminal else None
            process = stack.enter_context(self._spawn(job, theirs, device))
            stack.callback(process.kill)
            theirs.close()
            self._supervise(job, process, ours, outcome, stack)
        outcome.ms = round((time.monotonic() - started) * 1000)
        return outcome

    def _spawn(self, job: Job, control: socket.socket, terminal: int | None) -> subprocess.Popen[bytes]:
        with ExitStack() as stack:
            descriptors = []

            def pass_as_file(data: bytes) -> str:
                descriptor = nameless_file(data)
                descriptors.append(descriptor)
                stack.callback(os.close, descriptor)
                return str(descriptor)

            repo = str(self._mount_plan.repo)
            options = ["--bind", str(job.workspace), repo, "--chdir", ARTIFACT if job.artifact else repo]
            if job.artifact:
                options += ["--bind", str(job.artifact), ARTIFACT]
            options += self._mount_options(job)
            for target, data in job.files.items():
                options += ["--file", pass_as_file(data), target]
            env = {**self._env, **job.env}
            if job.door:
                env |= PROXIES
            for name, value in env.items():
                options += ["--setenv", name, os.fsdecode(_utf8(value))]
            options += ["--remount-ro", "/", "--remount-ro", "/dev", "--seccomp", pass_as_file(self._filter)]
            # Through a file, so that the attempt's token is not in the host's process list.
            packed = pass_as_file(self._base + _pack_arguments(options))
            script = _SIGNAL_READY + (_FIRST_PROCESS if terminal is None else _ON_A_TERMINAL.format(find_setsid()))
            shell = ["/bin/sh", "-c", script, "sandbox"]
            if job.door:
                listen_program = _LISTEN_PROGRAM % [GATEWAY_PORT, *job.ports]
                shell = ["/bin/sh", "-c", _LISTEN + script, "sandbox", PYTHON, listen_program]
            return subprocess.Popen(
                [self._program, "--args", packed, "--", *shell, job.argv[0], *map(_utf8, job.argv[1:])],
                stdin=control.fileno(),
                stdout=subprocess.PIPE if terminal is None else terminal,
                stderr=subprocess.STDOUT if terminal is None else subprocess.PIPE,
                env={},
                pass_fds=descriptors,
                start_new_session=True,
            )

    def _mount_options(self, job: Job) -> list[str]:
        """Return the options for what is mounted after the workspace. A folder comes before those inside it."""
        mounts = [["--ro-bind", str(path.resolve()), str(path)] for path in self._in_repo]
        mounts += [["--ro-bind", source, target] for source, target in job.binds]
        for folder, target, lower, work in job.writable:
            if lower:
                mounts.append(["--overlay-src", lower, "--overlay", str(folder), str(work), target])
            else:
                mounts.append(["--bind", str(folder), target])
        return [word for options in sorted(mounts, key=lambda options: options[-1]) for word in options]

    def _supervise(
        self, job: Job, process: subprocess.Popen[bytes], control: socket.socket, outcome: Outcome, stack: ExitStack
    ) -> None:
        pid, listeners = _await_ready(control, stack)
        pipe = process.stdout or process.stderr
        assert pipe
        if pid is None:
            process.kill()
            outcome.ending = "not_started"
            outcome.output.add(pipe.read(1 << 16))
            return
        with self._limits.applied(pid):
            outcome.ending = "cancelled"
            try:
                if job.greeted:
                    job.greeted(pid)
                control.send(b"\n")
                outcome.ending = _pump(job, pipe.fileno(), listeners, outcome.output)
            finally:
                # Bubblewrap holds the pipe too, so the end of the output means that it is exiting.
                if outcome.ending != "exited":
                    with suppress(ProcessLookupError):  # It ended just now.
                        os.kill(pid, signal.SIGKILL)
                status = process.wait()
        if outcome.ending == "exited":
            outcome.exit = status if status >= 0 else 128 - status


def find_setsid() -> str:
    """Return the program that gives a chat's agent its terminal. Every sandbox sees these folders."""
    program = shutil.which("setsid", path="/usr/bin:/bin")
    if program is None:
        raise SordinoError("a chat needs the program `setsid`, which is not in /usr/bin or /bin. Install util-linux.")
    return program


def _relayed_terminal(terminal: Terminal, output: Output, stack: ExitStack) -> int:
    """Return the descriptor of a new terminal, which is relayed to the user's until `stack` closes."""
    from sordino.sandbox.guest.terminal import Pty  # Only a chat needs it.

    pty = stack.enter_context(closing(Pty(terminal.size())))
    stack.enter_context(terminal.relay(pty, output))
    return pty.device


def _pack_arguments(options: list[str]) -> bytes:
    return os.fsencode("\0".join([*options, ""]))


def _utf8(text: str) -> bytes:
    """Encode text for the sandbox, whose locale is always UTF-8."""
    return text.encode("utf-8", "surrogateescape")


def _await_ready(control: socket.socket, stack: ExitStack) -> tuple[int | None, list[socket.socket]]:
    """Return the host PID of the sandbox's first process, or None if it did not start, and the gateway's sockets."""
    control.settimeout(START_SECONDS)
    listeners: list[socket.socket] = []
    while True:
        try:
            data, ancillary, _, _ = control.recvmsg(1, 256, socket.MSG_CMSG_CLOEXEC)
        except TimeoutError:
            return None, []
        passed = {kind: value for _, kind, value in ancillary}
        if socket.SCM_RIGHTS in passed:
            descriptor = array.array("i", passed[socket.SCM_RIGHTS])[0]
            listeners.append(stack.enter_context(socket.socket(fileno=descriptor)))
        elif data:
            pid, _, _ = struct.unpack("3i", passed[socket.SCM_CREDENTIALS])
            return pid, listeners
        else:
            return None, listeners


def _pump(job: Job, pipe: int, listeners: list[socket.socket], output: Output) -> Ending:
    """Collect output and accept the gateway's connections until the job ends. Return how it ended."""
    deadline = time.monotonic() + job.timeout
    with selectors.PollSelector() as selector, closing(OutputTail(output, job.window)) as tail:
        selector.register(pipe, selectors.EVENT_READ)
        for listener in listeners:
            selector.register(listener, selectors.EVENT_READ, listener)
        while not (job.cancel.is_set() or job.halt.is_set()):
            if time.monotonic() > deadline:
                return "timeout"
            tail.refresh()
            for key, _ in selector.select(POLL_SECONDS):
                if key.data and job.door:
                    job.door(key.data.accept()[0])
                elif data := os.read(pipe, 1 << 16):
                    output.add(data)
                else:
                    return "exited"
    return "cancelled"
