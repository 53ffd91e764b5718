"""Finds and removes what ended runs have left behind. None of it is evidence."""

import os
from collections.abc import Iterator
from pathlib import Path

from sordino._verify.text import decode_path
from sordino.log.index import STARTS, run_and_step
from sordino.log.writer import Log
from sordino.repo import temporary_objects
from sordino.repo.checkout import Checkout
from sordino.repo.run_directory import RUN_NAME, is_live
from sordino.repo.workspace import remove_tree


def _files(log: Log) -> Iterator[Path]:
    home, index = log.home, log.view()
    yield from (path for path in home.glob("work/*") if RUN_NAME.fullmatch(path.name) and not is_live(log, path.name))
    for path in (*home.glob("content/*"), *home.glob("artifacts/*")):
        if RUN_NAME.fullmatch(path.name) and not is_live(
            log, path.name
        ):  # Of a run that never got to its first record.
            yield from [path] if index.last_step(path.name) is None and not any(home.glob("set-aside/*")) else []
            yield from path.glob(".draft-*")
    for pattern in ("receipts/*.cose.draft", "content/.*.erasing", ".checkpoint.*"):  # Their writers hold the lock.
        yield from home.glob(pattern)


def _refs(log: Log, checkout: Checkout) -> Iterator[str]:
    """Of this repository's finished runs: a branch whose every commit HEAD has, and what was kept while it waited."""
    merged = checkout.git("for-each-ref", "--merged=HEAD", "--format=%(refname) %(worktreepath)", "refs/heads/sordino/")
    lasting = not (checkout.head()[0] or "sordino/").startswith(
        "sordino/"
    )  # Not so a detached HEAD, or a run's branch.
    refs = [line[:-1] for line in merged.split("\n") if line.endswith(" ") and lasting]
    refs += checkout.git("for-each-ref", "--format=%(refname)", "refs/sordino/").split()
    index = log.view()
    known = {run_and_step(line)[0] for _, line in index.lines_of({STARTS})} if refs else set()
    for ref in refs:
        if (run := ref.removeprefix("refs/").removeprefix("heads/").split("/")[1]) in known:
            *_, last = records = list(index.records_of(run))
            if last["type"] == "run.finished" and os.fsdecode(decode_path(records[0]["repo"])) == str(checkout.root):
                yield ref


def collect(log: Log, checkout: Checkout | None, dry_run: bool) -> list[str]:
    with log.locked():
        files = list(_files(log))
        for path in () if dry_run else files:
            remove_tree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    if checkout:  # Before the refs, since deleting one takes some room.
        unfinished = temporary_objects.abandoned(checkout.common / "objects")
        for path in () if dry_run else unfinished:
            path.unlink(missing_ok=True)
        files += unfinished
    refs = list(_refs(log, checkout)) if checkout else []
    if checkout and refs and not dry_run:
        checkout.git("update-ref", "--stdin", feed="".join(f"delete {ref}\n" for ref in refs).encode())
    return [*map(str, files), *refs]
