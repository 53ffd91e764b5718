"""Limits a sandbox's memory and processes: with a cgroup if one is delegated, and with rlimits otherwise."""

import os
import resource
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TypedDict


def _is_delegated(group: Path) -> bool:
    """Return whether systemd has delegated this cgroup.

    Being writable is not enough: every scope of a desktop session is writable, and systemd still manages those.
    """
    if {"user.delegate", "trusted.delegate"} & set(os.listxattr(group)):
        return True
    # A user's own manager sets no such mark in systemd 252, so it has to be asked.
    command = ["systemctl", "--user", "show", "--property=Delegate", "--", group.name]
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).stdout == b"Delegate=yes\n"


@cache
def _delegated_cgroup() -> Path | None:
    """Return this process's cgroup, prepared for child groups, if it is delegated and has no other process."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = next((line.removeprefix("0::") for line in lines if line.startswith("0::")), "")
    group = Path("/sys/fs/cgroup" + own)
    if not os.access(group / "cgroup.subtree_control", os.W_OK):
        return None
    if not {"memory", "pids"} <= set((group / "cgroup.controllers").read_text().split()):
        return None
    is_alone = (group / "cgroup.procs").read_text().split() == [str(os.getpid())]
    if not (is_alone and _is_delegated(group)):
        return None
    # The kernel gives controllers only to the children of a group that holds no process itself.
    (group / "runner").mkdir(exist_ok=True)
    (group / "runner/cgroup.procs").write_text(str(os.getpid()))
    (group / "cgroup.subtree_control").write_text("+memory +pids")
    return group


class LimitsDescription(TypedDict):
    limits: str  # The mechanism that enforces them.
    memory: int
    processes: int | None


class Limits:
    """A sandbox's limits. Memory and disk are in bytes."""

    def __init__(self, memory: int, processes: int, disk: int = 10 << 30) -> None:
        self.memory = memory
        self.processes = processes
        self.disk = disk

    @property
    def private_folder(self) -> int:
        """The size of a sandbox's /tmp, and of its home. They are in memory, and also count as disk space."""
        return min(self.memory, self.disk)

    @property
    def _cgroup(self) -> Path | None:
        return _delegated_cgroup()

    def describe(self) -> LimitsDescription:
        unbounded = self._cgroup is None and os.getuid() == 0  # The kernel exempts root from RLIMIT_NPROC.
        kind = "cgroup" if self._cgroup else "rlimit"
        return {"limits": kind, "memory": self.memory, "processes": None if unbounded else self.processes}

    @contextmanager
    def applied(self, pid: int) -> Iterator[None]:
        """Apply the limits to a sandbox's first process, before it starts any other. Leave only after it has ended."""
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        if self._cgroup is None:
            # RLIMIT_AS would stop Node, Go and Java, which reserve far more than they use.
            for kind, wanted in ((resource.RLIMIT_DATA, self.memory), (resource.RLIMIT_NPROC, self.processes)):
                hard_limit = resource.prlimit(pid, kind)[1]
                bound = wanted if hard_limit == resource.RLIM_INFINITY else min(wanted, hard_limit)
                resource.prlimit(pid, kind, (bound, bound))
            yield
            return
        group = self._cgroup / f"sandbox-{pid}"
        group.mkdir()
        try:
            (group / "memory.max").write_text(str(self.memory))
            if (group / "memory.swap.max").exists():
                (group / "memory.swap.max").write_text("0")
            (group / "pids.max").write_text(str(self.processes))
            (group / "cgroup.procs").write_text(str(pid))
            yield
        finally:
            group.rmdir()
