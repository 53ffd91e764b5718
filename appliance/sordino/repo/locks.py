"""Git's lock files in the user's repository: holding the index's lock, and clearing those that a crash left."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sordino.errors import SordinoError

# Git only tests whether a lock exists, so ours can say whose it is.
_MARK = b"Sordino was updating this checkout. If it has stopped, run: sordino resume\n"
_WAIT_SECONDS = 2
_POLL_SECONDS = 0.05


@contextmanager
def index_locked(git_folder: Path, scratch: Path) -> Iterator[None]:
    """Hold `index.lock`, so that no git commits or checks out meanwhile. `scratch` is on the same file system."""
    lock = git_folder / "index.lock"
    marked = scratch / "lock"
    marked.unlink(missing_ok=True)
    marked.write_bytes(_MARK)
    require_unlocked(lock)
    try:
        try:
            os.link(marked, lock)  # So that the lock never exists without its mark.
        except PermissionError:  # The file system has no hard links.
            with lock.open("xb") as file:
                file.write(_MARK)
    except FileExistsError:
        raise _busy(lock) from None
    try:
        yield
    finally:
        remove_own_lock(git_folder)


def remove_own_lock(git_folder: Path) -> None:
    """Remove `index.lock` if Sordino made it. The caller holds `Checkout.delivery_lock`, so no run is using it."""
    lock = git_folder / "index.lock"
    with suppress(FileNotFoundError):
        if _start_of(lock) == _MARK:
            lock.unlink()


def require_unlocked(lock: Path) -> None:
    """Wait a moment for a lock to go, since editors run git all the time. Raises if it stays."""
    if not _wait_until_gone(lock):
        raise _busy(lock)


def remove_if_stale(lock: Path, repository: Sequence[Path], contents: Sequence[bytes] | None) -> None:
    """Remove a lock that a killed git left.

    It must hold one of the `contents` that our git would have written, if those are known, and stay as it is while we
    wait. No process may have it open, and no git may be running in any of the `repository`'s folders.
    """
    with suppress(FileNotFoundError):
        before = lock.stat()
        if _wait_until_gone(lock) or (contents is not None and _start_of(lock) not in contents):
            return
        if any(_may_hold(process, lock, repository) for process in Path("/proc").glob("[0-9]*")):
            return
        now = lock.stat()
        if Path("/proc/self").exists() and (now.st_ino, now.st_ctime_ns) == (before.st_ino, before.st_ctime_ns):
            lock.unlink()


def _busy(lock: Path) -> SordinoError:
    remedy = "Let that git finish, or remove the file if none is running. Then run: sordino resume"
    return SordinoError(f"the work was not delivered, because a git command has locked {lock}. {remedy}")


def _start_of(lock: Path) -> bytes:
    with lock.open("rb") as file:
        return file.read(len(_MARK) + 1)


def _wait_until_gone(lock: Path) -> bool:
    deadline = time.monotonic() + _WAIT_SECONDS
    while os.path.lexists(lock):
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _may_hold(process: Path, lock: Path, repository: Sequence[Path]) -> bool:
    """Return whether a process may hold the lock. Git closes a lock's file while it waits, as for an editor."""
    is_git = False
    try:
        is_git = (process / "comm").read_bytes().startswith(b"git")
        if is_git and any(map((process / "cwd").readlink().is_relative_to, repository)):
            return True
        for descriptor in (process / "fd").iterdir():
            with suppress(FileNotFoundError):
                if descriptor.readlink() == lock:
                    return True
    except PermissionError:  # It is another user's, and may be running anywhere.
        return is_git
    except (FileNotFoundError, ProcessLookupError):
        pass  # It has ended.
    return False
