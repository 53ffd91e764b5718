"""What several commands need: the log, a run by its name, the site's profile, and a safe way to write a user's file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sordino.errors import SordinoError
from sordino.home import state_folder, write_file
from sordino.log.writer import Log

if TYPE_CHECKING:
    from sordino.config.profile import Profile


def existing_home() -> Path:
    """Return the state folder, which must have a log."""
    home = state_folder()
    if not (home / "log.jsonl").exists() and not (home / "checkpoint").exists():
        raise SordinoError(f"there is no log in {home} yet. Run `sordino init` first, or set SORDINO_HOME.")
    return home


@contextmanager
def existing_log(signing: bool = False, administering: bool = False) -> Iterator[Log]:
    """Open the log. With `signing`, unlock its key. With `administering`, require that right."""
    with Log(existing_home()) as log:
        if signing:
            log.signer.file.unlock()  # Ask for a passphrase now, before a record is written or the lock is held.
        if administering:
            from sordino.log.ledger_reader import require

            require(log, "administer")
        yield log


def find_run(log: Log, wanted: str | None) -> str:
    """Return the name of the run that the user means. None and `latest` mean the latest."""
    index = log.view()
    if wanted and index.last_step(wanted) is not None:
        return wanted
    latest = index.latest_run()
    if latest is None:
        raise SordinoError(f"the log in {log.home} holds no run yet. Start one with: sordino run PLAN")
    if wanted not in (None, "latest"):
        raise SordinoError(f"the log in {log.home} has no run `{wanted}`. The latest is {latest}.")
    return latest


def find_run_of_task(log: Log, wanted: str | None, task: str) -> str:
    """Return the run that was named. In a plan across repositories, return the one of its runs that has this task."""
    from sordino.evidence.group import GroupStatus

    run = find_run(log, wanted)
    group = GroupStatus.of(log.view(), run)
    members = list(group.members.values()) if group else []
    owners = [member.name for member in members if task in member.tasks]
    return owners[0] if owners and run not in owners else run


def site_profile() -> "Profile":
    """Return the site's profile, with no repository's config."""
    # These take a while to load, and the commands that only read the log do not need them.
    from sordino.config.profile import read_profile
    from sordino.config.project import Config
    from sordino.config.yamlfile import Document

    return read_profile(state_folder(), Config(), Document(""))


def save(path: Path, data: bytes, is_earlier_copy: Callable[[bytes], bool]) -> None:
    """Write a file for the user. An existing file is replaced only if it is an earlier copy of the same thing."""
    if path.is_symlink():
        raise SordinoError(f"{path} is a link, which would be replaced. Name the file itself.")
    if path.exists() and not (path.is_file() and path.stat().st_size < 1 << 20 and is_earlier_copy(path.read_bytes())):
        raise SordinoError(f"{path} exists and holds something else, so it was left alone. Name another file.")
    try:
        write_file(path, data)
    except OSError as error:
        raise SordinoError(f"cannot write {path}: {error.strerror}. Name a file in a folder of yours.") from None
