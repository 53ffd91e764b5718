"""Finds the user's uncommitted files, which no agent or gate sees."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .checkout import Checkout
from .store import names

_WAIT_SECONDS = 2
# Git would otherwise start another git in each submodule, with that submodule's own filters.
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")


@contextmanager
def searching_uncommitted(checkout: Checkout) -> Iterator[Callable[[], list[str] | None]]:
    """Start the search, and yield a function that returns its result, or None if git fails or takes too long."""
    with checkout.unfiltered().start(*_STATUS) as process:

        def result() -> list[str] | None:
            try:
                entries = names(process.communicate(timeout=_WAIT_SECONDS)[0])
            except subprocess.TimeoutExpired:
                return None
            if process.returncode:
                return None
            # With its filter off, such a file looks edited whenever its time has changed.
            touched = [os.fsencode(entry[3:]) for entry in entries if entry.startswith(" M")]
            unsure = set(map(os.fsdecode, checkout.filtered(touched))) if touched else set()
            return [entry[3:] for entry in entries if entry[3:] not in unsure]

        try:
            yield result
        finally:
            process.kill()
