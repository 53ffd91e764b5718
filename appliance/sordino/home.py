"""The state folder, whose work this is, and durable writes."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_NO_LOGIN = (1 << 32) - 1
_ACTING: ContextVar[dict[str, str] | None] = ContextVar("acting", default=None)


def state_folder() -> Path:
    if chosen := os.environ.get("SORDINO_HOME"):
        return Path(os.path.expanduser(chosen)).resolve()
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    return ((base if base.is_absolute() else Path.home() / ".local/state") / "sordino").resolve()


@contextmanager
def acting_for(user: str, via: str) -> Iterator[None]:
    """For a server, which has established who asks. `via` says how."""
    before = _ACTING.set({"user": user, "via": via})
    try:
        yield
    finally:
        _ACTING.reset(before)


def actor() -> dict[str, str]:
    """The fields that say in a record who did it."""
    return _ACTING.get() or {"user": user_name()}


def user_name() -> str:
    """Whoever logged in, even through sudo. From the kernel, because the environment can claim any name."""
    if acting := _ACTING.get():
        return acting["user"]
    login = Path("/proc/self/loginuid")
    uid = int(login.read_text()) if login.exists() else _NO_LOGIN
    uid = os.getuid() if uid == _NO_LOGIN else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def make_folder(path: Path) -> None:
    if not path.is_dir():
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def write_file(path: Path, data: bytes) -> None:
    """Replace a file in one step, for its owner alone."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        write_all(descriptor, data)
        os.fdatasync(descriptor)
        draft.replace(path)
    except OSError:
        draft.unlink()
        raise
    finally:
        os.close(descriptor)


def store_file(path: Path, data: bytes) -> None:
    """As `write_file`, where the file's name and its folder must survive a crash too."""
    make_folder(path.parent)
    write_file(path, data)
    sync_folder(path.parent)


def nameless_file(data: bytes) -> int:
    """A descriptor to read it from. It is in memory, unless Python was built without that call, as conda's is."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("sordino")
    else:
        import tempfile

        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    write_all(descriptor, data)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return descriptor
