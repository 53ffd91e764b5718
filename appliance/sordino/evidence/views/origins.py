"""Which recorded landing a commit is. Only the log says so: a commit's message and author prove nothing."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from sordino._verify.records import CAVEATS, Record
from sordino._verify.text import encode_path
from sordino._verify.usage import USAGE_FIELDS
from sordino.errors import SordinoError
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout

from . import catalog
from .reading import pick, record_at

_LOOKALIKES = 50  # Landings of one blob that are looked at. Many tasks may add the same empty file.


def locate(repo: Path, path: str) -> tuple[Checkout, bytes]:
    """`path` is absolute, or from the folder `repo`. Returns it from the repository's root."""
    if not repo.is_dir():
        raise SordinoError(f"the repository {repo} is gone. Put it back.")
    checkout = Checkout(repo)
    try:
        named = Path(os.path.normpath(repo.absolute() / path))
        place = (Path(os.path.realpath(named.parent)) / named.name).relative_to(checkout.root)
        if place.parts and b"\0" not in bytes(place) and len(bytes(place)) < 4096:
            return checkout, bytes(place)
    except ValueError:
        pass
    raise SordinoError(f"{path[:300]} is not a file in the repository {checkout.root}. Name one that is.")


class Origins:
    def __init__(self, log: Log, checkout: Checkout) -> None:
        self._log, self._checkout = log, checkout
        self._places: dict[str, list[int]] = {}
        self._record = cache(lambda seq: record_at(log, seq))
        self._started = cache(self._find_start)
        self.has = cache(lambda commit: checkout.git.run("cat-file", "-e", commit, ok=(0, 1))[0] == 0)

    def look_up(self, objects: Iterable[str]) -> None:
        """Many at once, ahead of the questions about them."""
        if wanted := set(objects) - self._places.keys():
            self._places |= catalog.landed(self._log, wanted)

    def _landings(self, name: str) -> Iterable[Record]:
        self.look_up([name])
        return map(self._record, self._places[name][: -_LOOKALIKES - 1 : -1])

    def _find_start(self, run: str) -> Record:
        [[(seq,)]] = catalog.ask(self._log, ("SELECT seq FROM runs WHERE run = ?", (run,)))
        return self._record(seq)

    def of_commit(self, commit: str) -> Record | None:
        return next((landed for landed in self._landings(commit) if landed["commit"] == commit), None)

    def of_content(self, commit: str, path: bytes, blob: str) -> tuple[Record, Record] | None:
        """For a commit that no run made: the landing that left these very bytes at this path, and its entry for them.

        That is what a rebase, a cherry-pick or a squash leaves, where nothing else has changed the file.
        """
        for landed in self._landings(blob):
            entries = (file for file in landed["files"] if file["path"] == encode_path(path))
            file = next((file for file in entries if file["new"] and file["new"]["id"] == blob), None)
            if file and (file["old"] or {}).get("id") != blob:
                # The run must be of this repository, and must not have begun with the commit already there.
                known = next(filter(self.has, (landed["commit"], self._started(landed["run"])["base"])), None)
                if known and not self._checkout.descends(known, commit):
                    return landed, file
        return None

    def describe(self, landed: Record) -> Record:
        """Tokens and cost are those of the attempt that landed."""
        facts = pick(landed, "run", "task", "attempt", "seq", "time", "commit", "agent", "model", "prompt", "skills")
        facts |= pick(landed, *(name for name in ("cached", "similar", *CAVEATS) if name in landed))
        return facts | pick(landed, *USAGE_FIELDS, "gates", "approvals") | pick(self._started(landed["run"]), "user")
