"""A receipt: one `landed` record, with all that is needed to check it away from the log."""

from functools import lru_cache

from ..errors import Failure
from ..records import Record, check_shape
from . import cose
from .keys import KeyHistory
from .lines import MAX_LINE, parse_record
from .notes import Checkpoint

MAX_RECEIPT = MAX_LINE + (1 << 20)
CHECKPOINT, FIRST_KEY, ROTATIONS = "sordino-checkpoint", "sordino-key", "sordino-rotations"


def receipt_name(landed: Record) -> str:
    return f"receipts/{landed['run']}.{landed['task']}.cose"


def _record(line: bytes, kind: str) -> Record:
    record = parse_record(line)
    check_shape(record, None)
    if record["type"] != kind:
        raise Failure("receipts", f"the receipt holds another record where `{kind}` belongs")
    return record


@lru_cache(8)  # A run's receipts all have the same header.
def _signed_context(protected: bytes) -> tuple[KeyHistory, Checkpoint]:
    header = cose.decode(protected, dict)
    note, first, rotations = header.get(CHECKPOINT), header.get(FIRST_KEY), header.get(ROTATIONS, [])
    if (type(note), type(first), type(rotations)) != (bytes, str, list) or any(type(r) is not bytes for r in rotations):
        raise Failure("receipts", "the receipt lacks its checkpoint or its key")
    history, checkpoint = KeyHistory(first), Checkpoint.parse(note)
    for line in rotations:
        history.rotate(_record(line, "key.rotated"))
    history.check(checkpoint)
    if history.at(checkpoint.size) != history.current:
        raise Failure("receipts", "the receipt holds a key rotation that comes after its checkpoint")
    return history, checkpoint


class Receipt:
    """Exists only if it is consistent under its own keys. Whether to trust those is the caller's question."""

    def __init__(self, data: bytes) -> None:
        message = cose.Sign1.parse(data)
        self.keys, self.checkpoint = _signed_context(message.protected)
        self.line, signer = message.payload or b"", self.keys.current
        message.check(signer, self.line)
        inclusion = cose.single(cose.only(message.unprotected, cose.RECEIPTS))
        self.seq, size, root = cose.check_inclusion(inclusion, self.line, signer)
        if (size, root) != (self.checkpoint.size, self.checkpoint.root):
            raise Failure("receipts", "the receipt's proof does not lead to its checkpoint")

    def record(self) -> Record:
        record = _record(self.line, "landed")
        if record["seq"] != self.seq:
            raise Failure("receipts", "the receipt's proof is for another place in the log")
        return record
