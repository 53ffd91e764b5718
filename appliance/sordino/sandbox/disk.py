"""Bounds the disk space that one job uses, whatever the backend.

Quotas need root, so a thread watches each job instead. It polls the free space of the workspace's file system, which
is cheap, and walks the workspace only when so much has gone that the job might be over its bound.

When the disk runs low, the job that took the room is stopped and fails. If none did, a job that fails on the full disk
raises ENOSPC, so that the run stops and can be resumed.
"""

import errno
import os
import resource
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sordino._verify.records import Record

from .disk_usage import LEAST_FILE, deleted_but_open, held_in_mount, processes_using, written_since
from .launcher import POLL_SECONDS, Job, Launcher, Outcome
from .mounts import HOME, INSIDE

MIB = 1 << 20
_FULL, _FEW_INODES = MIB, 64
_RESERVE = 256 * MIB  # Kept for the log and the other jobs. On a small disk it is a sixteenth.
_MUCH = 1024 * MIB  # No job that holds less has filled a disk. On a small disk it is an eighth.
_SMALL_DISK = 2048 * MIB  # One that a job could fill between two polls.
_WALK_SECONDS = 30  # A file system that compresses shows little of what is written, so walk now and then anyway.
_PRIVATE = ("/tmp", "/dev/shm", HOME, INSIDE)


@dataclass(frozen=True)
class _Disk:
    capacity: int
    free: int
    free_inodes: int | None

    @classmethod
    def at(cls, folder: Path) -> Self:
        status = os.statvfs(folder)
        inodes = status.f_favail if status.f_files else None  # Some file systems make inodes as they need them.
        return cls(status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize, inodes)

    @property
    def room(self) -> int:
        """What could still be written, where each file counts as LEAST_FILE or more."""
        return self.free if self.free_inodes is None else min(self.free, self.free_inodes * LEAST_FILE)

    @property
    def is_full(self) -> bool:
        return self.free < _FULL or (self.free_inodes is not None and self.free_inodes < _FEW_INODES)

    @property
    def is_low(self) -> bool:
        return self.is_full or self.room < min(_RESERVE, self.capacity // 16)

    def lost_since(self, earlier: Self) -> int:
        inodes = (earlier.free_inodes or 0) - (self.free_inodes or 0)
        return max(0, earlier.free - self.free) + max(0, inodes) * LEAST_FILE


class Bounded:
    """A launcher that ends a job which uses too much disk space. The job's ending is then "disk".

    Its folders are emptied at once with `remove_tree`, since even the record of its end may need the room.
    """

    def __init__(self, launcher: Launcher, limit: int, repo: Path, remove_tree: Callable[[Path], None]) -> None:
        self._launcher, self._limit, self._repo, self._remove_tree = launcher, limit, repo, remove_tree
        self._watches: set[_Watch] = set()
        self._lock = threading.Lock()

    def describe(self) -> Record:
        return self._launcher.describe()

    def run(self, job: Job) -> Outcome:
        watch = _Watch(job, self._repo)
        try:
            with self._watching(watch):
                outcome = self._launcher.run(replace(job, greeted=watch.greet))
        except OSError as error:
            if not (watch.verdict and error.errno in (errno.ENOSPC, errno.EDQUOT)):
                raise
            outcome = job.begin()[0]
        if watch.verdict:
            for folder in filter(None, (job.workspace, job.artifact)):
                self._remove_tree(folder)
                folder.mkdir()
            outcome.ending, outcome.exit = "disk", None
            outcome.output.add(f"\n{watch.verdict}\n".encode())
        elif watch.saw_full and outcome.ending != "cancelled" and outcome.exit != 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return outcome

    @contextmanager
    def _watching(self, watch: "_Watch") -> Iterator[None]:
        ended = threading.Event()

        def poll() -> None:
            while not (watch.verdict or ended.wait(POLL_SECONDS)):
                self._look(watch, last=False)

        with self._lock:
            self._watches.add(watch)
        thread = threading.Thread(target=poll, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            try:
                if not watch.verdict:
                    self._look(watch, last=True)
            finally:
                with self._lock:
                    self._watches.remove(watch)
                watch.close()

    def _look(self, watch: "_Watch", last: bool) -> None:
        disk, private = watch.poll(), watch.private()
        # The job holds no more than it did at the last walk, plus all that the disk has lost since.
        at_most = watch.used + watch.lost
        suspect = at_most + private >= self._limit or (disk.is_low and at_most >= _much(disk))
        if watch.share and at_most >= watch.share // 2:
            suspect = True
        if (suspect and (last or watch.has_rested(0))) or (not last and watch.has_rested(_WALK_SECONDS)):
            watch.walk(suspect)
            if watch.used + private >= self._limit:
                watch.stop(f"It wrote more than the {self._limit // MIB:,} MiB that `limits.disk_mb` allows.")
            elif watch.share and watch.used >= watch.share:
                watch.stop_for_filling()
        if disk.is_low:
            self._find_who_filled(disk)

    def _find_who_filled(self, disk: _Disk) -> None:
        """Stop each job that holds much, if the jobs together took most of the room that it began with."""
        with self._lock:
            for watch in self._watches:
                if disk.is_full and not watch.saw_full:
                    watch.saw_full = True
                    watch.walk(suspect=False)  # Now, before one of them ends and its room is given back.
            total = sum(watch.used for watch in self._watches)
            for watch in self._watches:
                holds_much = watch.used >= max(_much(disk), total // (2 * len(self._watches)))
                if holds_much and total >= watch.first.room // 2:
                    watch.stop_for_filling()


def _much(disk: _Disk) -> int:
    return max(_FULL, min(_MUCH, disk.capacity // 8))


def _share(disk: _Disk) -> int | None:
    """Return how much of a small disk one job may take, so that the log and the other jobs keep some room."""
    share = disk.room * 3 // 4
    return share if disk.capacity < _SMALL_DISK and share >= _much(disk) else None


class _Watch:
    """What is known of one job's use of the disk."""

    def __init__(self, job: Job, repo: Path) -> None:
        self._job, self._repo = job, repo
        os.utime(job.workspace)  # Take the time from the file system, whose clock is coarse.
        status = job.workspace.stat()
        self._since, self._device = status.st_ctime_ns, status.st_dev
        self.first = self._latest = _Disk.at(job.workspace)
        self.share = _share(self.first)
        self.used = 0  # At the last walk.
        self.lost = 0  # By the whole disk, since then.
        self.saw_full = False
        self.verdict: str | None = None
        self._began = self._walked = time.monotonic()
        self._walk_seconds = 0.0
        self._mounts: dict[int, int] = {}  # A descriptor for each device that is the sandbox's own.
        self._searches = 0

    def greet(self, pid: int) -> None:
        """Prepare for a sandbox whose first process has started no other yet."""
        self._open_mounts(pid)
        if self.share:
            ceiling = resource.prlimit(pid, resource.RLIMIT_FSIZE)[1]
            bound = self.share if ceiling == resource.RLIM_INFINITY else min(self.share, ceiling)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (bound, bound))

    def _open_mounts(self, pid: int) -> None:
        """Keep hold of the sandbox's /tmp and home, so that they can be measured, even after it has ended."""
        for folder in _PRIVATE:
            path = Path(f"/proc/{pid}/root{folder}")
            with suppress(OSError):  # This backend has no such folder.
                device = path.lstat().st_dev
                others = {self._device, path.parent.stat().st_dev, *self._mounts}
                if os.path.exists(folder):  # The config may have mounted the host's in its place.
                    others.add(os.stat(folder).st_dev)
                if device not in others:
                    self._mounts[device] = os.open(path, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)

    def private(self) -> int:
        """Return what the sandbox holds in its /tmp and home."""
        # An engine does not say which process it started. Look for it, less and less often.
        if not self._mounts and time.monotonic() - self._began > 0.25 * 1.5**self._searches:
            self._searches += 1
            if process := next(processes_using(self._job.workspace, self._repo), None):
                self._open_mounts(int(process.name))
        return sum(map(held_in_mount, list(self._mounts.values())))

    def poll(self) -> _Disk:
        disk = _Disk.at(self._job.workspace)
        self.lost += disk.lost_since(self._latest)
        self._latest = disk
        return disk

    def has_rested(self, seconds: float) -> bool:
        """Tell whether it is time for another walk. Walks take a small share of the time, however long each is."""
        return time.monotonic() - self._walked >= seconds + self._walk_seconds * (3 + seconds)

    def walk(self, suspect: bool) -> None:
        """Measure the job's files. A `suspect` that hides some is taken to hold all that the disk has lost."""
        began, job = time.monotonic(), self._job
        found = [written_since(folder, self._since) for folder in (job.workspace, job.artifact) if folder]
        used = sum(usage.size for usage in found)
        used += deleted_but_open(list(processes_using(job.workspace, self._repo)), self._device)
        if suspect and not all(usage.complete for usage in found):
            used = max(used, self._latest.lost_since(self.first))
        if suspect or all(usage.complete for usage in found):
            self.lost = 0
        self.used, self._walked = used, time.monotonic()
        self._walk_seconds = self._walked - began

    def stop_for_filling(self) -> None:
        self.stop(f"It wrote {self.used // MIB:,} MiB to a disk that had {self.first.room // MIB:,} MiB free.")

    def stop(self, verdict: str) -> None:
        self.verdict = self.verdict or verdict
        self._job.halt.set()

    def close(self) -> None:
        for descriptor in self._mounts.values():
            os.close(descriptor)
