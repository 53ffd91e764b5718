"""Finds what the log refers to and the state folder lacks: texts, the git objects of landings, and receipts."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from sordino._verify.content.frames import Frame, TornFrame, read_frames
from sordino._verify.content.git_objects import object_id
from sordino._verify.core.receipts import receipt_name
from sordino._verify.records import Landed, RunRecord, content_digests
from sordino._verify.text import plural
from sordino.log.content import content_path
from sordino.log.writer import Log

ABSENT = ("erased", "withheld")  # The kinds of frame that stand for something that is not there.


@dataclass(frozen=True)
class Damage:
    """What one run lacks."""

    run: str
    texts: set[str]
    commits: set[str]
    receipts: list[Landed]  # The landings that have none.
    is_garbled: bool  # Its content has a frame that is changed or cut short.

    @property
    def in_content(self) -> bool:
        return bool(self.texts or self.commits or self.is_garbled)

    def __str__(self) -> str:
        counts = (("text", self.texts), ("commit", self.commits), ("receipt", self.receipts))
        missing = [plural(len(items), noun) for noun, items in counts if items]
        return f"run {self.run} " + (f"lacks {', '.join(missing)}" if missing else "has damaged content")


def is_intact(frame: Frame) -> bool:
    """Return whether a frame's bytes match its id."""
    kind, name, body = frame
    if kind == "text":
        return sha256(body).hexdigest() == name
    if kind in ABSENT:
        return not body
    return kind in ("tree", "commit") and object_id(kind, body, len(name)) == name


def _stored(path: Path, is_finished: bool) -> tuple[set[str], bool]:
    """Return the ids of the intact frames, and whether anything else is there."""
    names, is_garbled = set(), False
    try:
        with path.open("rb") as file:
            for frame in read_frames(file):
                if is_intact(frame):
                    names.add(frame[1])
                else:
                    is_garbled = True
    except FileNotFoundError:
        is_garbled = True
    except TornFrame:
        is_garbled = is_garbled or is_finished  # A live or killed run may end in half a frame.
    return names, is_garbled


def damage_of(home: Path, records: list[RunRecord]) -> Damage | None:
    """Return what the run with these records lacks, or None if it is whole."""
    run = records[0]["run"]
    is_finished = records[-1]["type"] == "run.finished"
    stored, is_garbled = _stored(content_path(home, run), is_finished)
    texts = {digest for record in records for digest in content_digests(record).values()} - stored
    landings = [record for record in records if record["type"] == "landed"]
    commits = {landed["commit"] for landed in landings} - stored
    receipts = [landed for landed in landings if is_finished and not (home / receipt_name(landed)).is_file()]
    damage = Damage(run, texts, commits, receipts, is_garbled)
    return damage if damage.in_content or receipts else None


def find_damage(log: Log) -> Iterator[Damage]:
    """Yield what each damaged run lacks. This reads every run's records and content."""
    index = log.view()
    for run in index.runs():
        if damage := damage_of(log.home, list(index.records_of(run))):
            yield damage
