"""Opening the log, and writing a user's files, for the commands that share those."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sordino.errors import SordinoError
from sordino.home import state_folder, write_file
from sordino.log.writer import Log


def existing_home() -> Path:
    home = state_folder()
    if not (home / "log.jsonl").exists() and not (home / "checkpoint").exists():
        raise SordinoError(f"there is no log in {home} yet. Run `sordino init` first, or set SORDINO_HOME.")
    return home


@contextmanager
def existing_log(signing: bool = False, administering: bool = False) -> Iterator[Log]:
    with Log(existing_home()) as log:
        if signing:
            log.signer.file.unlock()  # Now, and not with a record already written or the lock held.
        if administering:
            from sordino.log.ledger_reader import require

            require(log, "administer")
        yield log


def find_run(log: Log, wanted: str | None) -> str:
    index = log.view()
    if wanted and index.last_step(wanted) is not None:
        return wanted
    latest = index.latest_run()
    if latest is None:
        raise SordinoError(f"the log in {log.home} holds no run yet. Start one with: sordino run PLAN")
    if wanted not in (None, "latest"):
        raise SordinoError(f"the log in {log.home} has no run `{wanted}`. The latest is {latest}.")
    return latest


def save(path: Path, data: bytes, is_earlier_copy: Callable[[bytes], bool]) -> None:
    """Write a file for the user. One that holds something else is somebody's data."""
    if path.is_symlink():
        raise SordinoError(f"{path} is a link, which would be replaced. Name the file itself.")
    if path.exists() and not (path.is_file() and path.stat().st_size < 1 << 20 and is_earlier_copy(path.read_bytes())):
        raise SordinoError(f"{path} exists and holds something else, so it was left alone. Name another file.")
    try:
        write_file(path, data)
    except OSError as error:
        raise SordinoError(f"cannot write {path}: {error.strerror}. Name a file in a folder of yours.") from None
