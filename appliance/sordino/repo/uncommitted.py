"""Finds the user's uncommitted files, which no agent or gate sees."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .checkout import Checkout
from .store import names

# Git would otherwise start another git in each submodule, with that submodule's own filters.
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")


@contextmanager
def searching_uncommitted(checkout: Checkout) -> Iterator[Callable[[], list[str]]]:
    """Start the search, and yield a function that waits for its result. Edited files come before new ones."""
    with checkout.unfiltered().start(*_STATUS) as process:

        def result() -> list[str]:
            entries = names(process.communicate()[0])  # If git fails there are none, and a run does not need them.
            # With its filter off, such a file looks edited whenever its time has changed.
            touched = [os.fsencode(entry[3:]) for entry in entries if entry.startswith(" M")]
            unsure = set(map(os.fsdecode, checkout.filtered(touched))) if touched else set()
            return [entry[3:] for entry in entries if entry[3:] not in unsure]

        try:
            yield result
        finally:
            process.kill()
