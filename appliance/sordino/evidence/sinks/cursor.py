"""How far a sink has come. It is a fold over that sink's segments, so its file can be deleted."""

import json
import time

from sordino._verify.core.lines import MAC_SUFFIX
from sordino.log.index import CONTROL, run_and_step

from .segments import NO_SEGMENT, Piece, Segment, Strict, digest


def runs_in(log: bytes) -> tuple[set[str], set[str], set[str]]:
    """The runs that these lines go on with, those that they finish, and those that they erase from."""
    touched, finished, erased = set(), set(), set()
    for line in log.split(b"\n")[:-1]:
        touched.add(run_and_step(line)[0])
        if b'"type":"run.finished"' in line or b'"type":"content.erased"' in line:
            record = json.loads(line)
            finished |= {record["run"]} if record["type"] == "run.finished" else set()
            erased |= {record["of"]} if record["type"] == "content.erased" else set()
    return touched - {CONTROL}, finished, erased


def digest_of_notes(files: dict[str, bytes]) -> str:
    return digest(b"".join(data for name, data in files.items() if name.startswith(("checkpoint", "cosigned/"))))


class Cursor(Strict):
    segments: int = 0
    last: str = NO_SEGMENT
    size: int = 0  # Bytes of the log.
    tail: str = ""  # The last of them, in hex. They hold a MAC, which stands for all before.
    notes: str = ""  # A digest of the checkpoint and the cosignatures.
    runs: dict[str, list[Piece]] = {}  # A run that is not here is sent from its start.
    erased: dict[str, int] = {}  # The runs whose earlier pieces are to be removed, and since when.
    erasures_checked: bool = False  # An earlier release may have sent a killed erasure's record with the text.

    def take(self, segment: Segment, data: bytes) -> None:
        self.segments, self.last, self.size = self.segments + 1, digest(data), self.size + len(segment.log)
        self.tail = segment.log[-MAC_SUFFIX:].hex() or self.tail
        self.notes = digest_of_notes(segment.files) if "checkpoint" in segment.files else self.notes
        replaced = {piece.run for piece in segment.content if not piece.offset and self.runs.get(piece.run)}
        for piece in segment.content:
            self.runs[piece.run] = [*(self.runs.get(piece.run, ()) if piece.offset else ()), piece]
        _, finished, erased = runs_in(segment.log)
        self.erased |= dict.fromkeys(erased | replaced, int(time.time()))
        for run in finished.difference(self.erased):
            self.runs.pop(run, None)
