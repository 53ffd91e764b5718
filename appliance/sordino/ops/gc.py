"""Finds and removes the files and refs that ended runs no longer need. None of them is evidence."""

import os
from collections.abc import Iterator
from pathlib import Path

from sordino._verify.text import decode_path
from sordino.log.index import Index
from sordino.log.writer import Log
from sordino.repo import temporary_objects
from sordino.repo.checkout import Checkout
from sordino.repo.inventory import remove_tree
from sordino.repo.run_directory import RUN_NAME, is_live
from sordino.sandbox.layers.kept import DAY, idle_seconds, kept_root, remove_if_unused

_UNUSED_SECONDS = 14 * DAY


def _unused_files(log: Log) -> Iterator[Path]:
    """Yield what can be removed from the state folder. The caller holds the log's lock."""
    home, index = log.home, log.view()

    def is_of_ended_run(path: Path) -> bool:
        return bool(RUN_NAME.fullmatch(path.name)) and not is_live(log, path.name)

    yield from filter(is_of_ended_run, home.glob("work/*"))
    for path in filter(is_of_ended_run, (*home.glob("content/*"), *home.glob("artifacts/*"))):
        # A run with no record never began, unless its records are in a damaged part of the log that was set aside.
        if index.last_step(path.name) is None and not any(home.glob("set-aside/*")):
            yield path
        yield from path.glob(".draft-*")
    for pattern in ("receipts/*.cose.draft", "content/.*.erasing", ".checkpoint.*"):  # Their writers hold the lock.
        yield from home.glob(pattern)


def _merged_branches(checkout: Checkout) -> list[str]:
    """Return the runs' branches that are merged into the user's branch, and that no worktree has checked out."""
    branch = checkout.head()[0]
    if branch is None or branch.startswith("sordino/"):  # Then HEAD itself may not last.
        return []
    merged = checkout.git("for-each-ref", "--merged=HEAD", "--format=%(refname) %(worktreepath)", "refs/heads/sordino/")
    return [line.removesuffix(" ") for line in merged.split("\n") if line.endswith(" ")]


def _has_finished_in(index: Index, run: str, checkout: Checkout) -> bool:
    last = index.last_record(run)
    if last is None or last["type"] != "run.finished":
        return False
    return os.fsdecode(decode_path(index.started(run)["repo"])) == str(checkout.root)


def _unused_refs(log: Log, checkout: Checkout) -> Iterator[str]:
    """Yield the refs of this repository's finished runs: merged branches, and changes that waited for approval."""
    waiting = checkout.git("for-each-ref", "--format=%(refname)", "refs/sordino/").split()
    index = log.view()
    for ref in (*_merged_branches(checkout), *waiting):
        run = ref.removeprefix("refs/").removeprefix("heads/").split("/")[1]
        if _has_finished_in(index, run, checkout):
            yield ref


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)


def _unused_environments(home: Path, every: bool, dry_run: bool) -> list[Path]:
    """Remove the results of set-up steps and the build caches that have not been used for long, or `every` one."""
    folders = [folder for folder in kept_root(home).glob("*/*/*") if every or idle_seconds(folder) > _UNUSED_SECONDS]
    return folders if dry_run else list(filter(remove_if_unused, folders))


def collect(log: Log, checkout: Checkout | None, dry_run: bool, environments: bool = False) -> list[str]:
    """Remove what is no longer needed, and return its paths and refs. With `dry_run`, nothing is removed."""
    with log.locked():
        files = list(_unused_files(log))
        if not dry_run:
            for path in files:
                _remove(path)
    files += _unused_environments(log.home, environments, dry_run)
    if checkout is None:
        return list(map(str, files))
    unfinished = temporary_objects.abandoned(checkout.common / "objects")
    if not dry_run:  # Before the refs, since deleting a ref needs some free space.
        for path in unfinished:
            path.unlink(missing_ok=True)
    refs = list(_unused_refs(log, checkout))
    if refs and not dry_run:
        checkout.update_refs("--stdin", feed="".join(f"delete {ref}\n" for ref in refs).encode())
    return [*map(str, files), *map(str, unfinished), *refs]
