"""The contents of a change's files, for a person to review, without holding a large one in memory."""

import shlex
from collections.abc import Iterator, Mapping

from sordino.errors import SordinoError

from .checkout import Checkout

MAX_SHOWN = 4 << 20
MAX_SHOWN_TOGETHER = 16 << 20


class Blobs(Mapping[str, bytes]):
    """Blobs by id. The small ones are read at once, and each of those in `too_large` only when it is asked for."""

    def __init__(self, checkout: Checkout, names: set[str]) -> None:
        self._checkout = checkout
        self.sizes: dict[str, int] = {}
        for line in checkout.git("cat-file", "--batch-check", feed="\n".join([*names, ""]).encode()).splitlines():
            name, *facts = line.split()
            if len(facts) != 2:
                raise SordinoError(f"the object {name} is missing from {checkout.root}. Restore the repository.")
            self.sizes[name] = int(facts[1])
        self.too_large: set[str] = set()
        together = 0
        for name in sorted(names, key=lambda name: (self.sizes[name], name)):
            together += self.sizes[name]
            if self.sizes[name] > MAX_SHOWN or together > MAX_SHOWN_TOGETHER:
                self.too_large.add(name)
        self._small = checkout.blobs(names - self.too_large)

    def __getitem__(self, name: str) -> bytes:
        return self._checkout.blobs({name})[name] if name in self.too_large else self._small[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def notice(self, names: list[str]) -> str | None:
        """Return what to show in place of the diff of one file's versions, or None if they can be shown."""
        if self.too_large.isdisjoint(names):
            return None
        verb = "diff --text" if len(names) == 2 else "show"
        command = f"git -C {shlex.quote(str(self._checkout.root))} {verb} {' '.join(names)}"
        return f"NOT SHOWN, since it has {self.sizes[names[-1]]:,} bytes. Read it before you decide: {command}"
