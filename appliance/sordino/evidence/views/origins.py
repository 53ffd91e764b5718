"""Finds the recorded landing behind a commit. Only the log can say: a commit's message and author prove nothing."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal

from sordino._verify.records import FileChange, Landed, RunStarted, Signer, Skill, UsageFields
from sordino._verify.report.authors import Author, authors_of
from sordino._verify.text import encode_path
from sordino._verify.usage import usage_fields
from sordino.errors import SordinoError
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout

from . import catalog
from .status import LandedExtras, landed_extras

_LOOKALIKES = 50  # Landings of one blob that are looked at. Many tasks may add the same empty file.


class Origin(LandedExtras, UsageFields):
    """The landing that wrote a line or a file. Its tokens and cost are those of the attempt that landed."""

    run: str
    task: str
    attempt: int
    seq: int
    time: str
    commit: str
    agent: str
    model: str | None
    prompt: str
    skills: list[Skill]
    gates: list[str]
    approvals: list[Signer]
    user: str
    authors: list[Author]  # Each attempt whose work is in it. The one that landed comes last.


# How a line or a commit is tied to a landing. `commit`: the log records that very commit. `content`: another commit
# holds the very file that a recorded one landed. `shallow`: the clone lacks the history that would tell.
Basis = Literal["commit", "content", "unrecorded", "uncommitted", "shallow"]


def locate(repo: Path, path: str) -> tuple[Checkout, bytes]:
    """Return the repository, and `path` from its root. `path` is absolute, or from the folder `repo`."""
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
    """The log's landings, looked up by the commits and blobs of one repository."""

    def __init__(self, log: Log, checkout: Checkout) -> None:
        self._log, self._checkout = log, checkout
        self._places: dict[str, list[int]] = {}
        self._landed = cache(self._read_landed)
        self._started = cache(self._read_started)
        self.has = cache(lambda commit: checkout.git.run("cat-file", "-e", commit, ok=(0, 1))[0] == 0)

    def look_up(self, objects: Iterable[str]) -> None:
        """Fetch the landings of many git objects at once, before the questions about each."""
        if wanted := set(objects) - self._places.keys():
            self._places |= catalog.landed(self._log, wanted)

    def _landings(self, name: str) -> Iterable[Landed]:
        """Return the latest landings of a commit or a blob, newest first."""
        self.look_up([name])
        return map(self._landed, self._places[name][: -_LOOKALIKES - 1 : -1])

    def _read_landed(self, seq: int) -> Landed:
        with self._log.locked():
            record = self._log.view().record(seq)
        assert record["type"] == "landed"
        return record

    def _read_started(self, run: str) -> RunStarted:
        with self._log.locked():
            return self._log.view().started(run)

    def of_commit(self, commit: str) -> Landed | None:
        """Return the landing that made this exact commit."""
        return next((landed for landed in self._landings(commit) if landed["commit"] == commit), None)

    def of_content(self, commit: str, path: bytes, blob: str) -> tuple[Landed, FileChange] | None:
        """Return the landing that left these exact bytes at this path, and its entry for them.

        This is for a commit that no run made, such as a rebase, a cherry-pick or a squash that left the file alone.
        """
        for landed in self._landings(blob):
            entries = (file for file in landed["files"] if file["path"] == encode_path(path))
            file = next((file for file in entries if file["new"] and file["new"]["id"] == blob), None)
            if file and not (file["old"] and file["old"]["id"] == blob):
                # The run must be of this repository, and must not have begun with the commit already there.
                known = next(filter(self.has, (landed["commit"], self._started(landed["run"])["base"])), None)
                if known and not self._checkout.descends(known, commit):
                    return landed, file
        return None

    def describe(self, landed: Landed) -> Origin:
        return {
            "run": landed["run"],
            "task": landed["task"],
            "attempt": landed["attempt"],
            "seq": landed["seq"],
            "time": landed["time"],
            "commit": landed["commit"],
            "agent": landed["agent"],
            "model": landed["model"],
            "prompt": landed["prompt"],
            "skills": landed["skills"],
            **landed_extras(landed),
            **usage_fields(landed),
            "gates": landed["gates"],
            "approvals": landed["approvals"],
            "user": self._started(landed["run"])["user"],
            "authors": authors_of(landed),
        }
