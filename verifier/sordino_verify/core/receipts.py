"""A receipt: one `landed` record, with all that is needed to check it away from the log. See SPEC.md, section 6."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..errors import Failure
from . import cose
from .chain import ShapeCheck
from .keys import KeyHistory
from .lines import MAX_LINE, JsonObject, parse_record
from .notes import Checkpoint

MAX_RECEIPT = MAX_LINE + (1 << 20)
# The labels of its protected header.
CHECKPOINT = "sordino-checkpoint"
FIRST_KEY = "sordino-key"
ROTATIONS = "sordino-rotations"


def receipt_name(landed: Mapping[str, Any]) -> str:
    """Return the path of a `landed` record's receipt, in a pack or a state folder."""
    return f"receipts/{landed['run']}.{landed['task']}.cose"


def _record_of_type(line: bytes, kind: str, check_shape: ShapeCheck[object]) -> JsonObject:
    record = parse_record(line)
    check_shape(record, None)
    if record["type"] != kind:
        raise Failure("receipts", f"the receipt holds another record where `{kind}` belongs")
    return record


@lru_cache(8)  # A run's receipts all have the same header.
def _keys_and_checkpoint(protected: bytes, check_shape: ShapeCheck[object]) -> tuple[KeyHistory, Checkpoint]:
    header = cose.decode(protected, dict)
    note = header.get(CHECKPOINT)
    first_key = header.get(FIRST_KEY)
    rotations = header.get(ROTATIONS, [])
    has_rotations = type(rotations) is list and all(type(line) is bytes for line in rotations)
    if type(note) is not bytes or type(first_key) is not str or not has_rotations:
        raise Failure("receipts", "the receipt lacks its checkpoint or its key")
    history = KeyHistory(first_key)
    checkpoint = Checkpoint.parse(note)
    for line in rotations:
        history.rotate(_record_of_type(line, "key.rotated", check_shape))
    history.check(checkpoint)
    if history.at(checkpoint.size) != history.current:
        raise Failure("receipts", "the receipt holds a key rotation that comes after its checkpoint")
    return history, checkpoint


class Receipt:
    """A receipt that is valid under its own keys. The caller decides whether to trust those keys."""

    def __init__(self, data: bytes, check_shape: ShapeCheck[object]) -> None:
        message = cose.Sign1.parse(data)
        self._check_shape = check_shape
        self.keys, self.checkpoint = _keys_and_checkpoint(message.protected, check_shape)
        self.line = message.payload or b""
        message.check(self.keys.current, self.line)
        inclusion = cose.only_item(cose.only_value(message.unprotected, cose.RECEIPTS))
        self.seq, size, root = cose.check_inclusion(inclusion, self.line, self.keys.current)
        if (size, root) != (self.checkpoint.size, self.checkpoint.root):
            raise Failure("receipts", "the receipt's proof does not lead to its checkpoint")

    def record(self) -> JsonObject:
        """Return the `landed` record that the receipt proves."""
        record = _record_of_type(self.line, "landed", self._check_shape)
        if record["seq"] != self.seq:
            raise Failure("receipts", "the receipt's proof is for another place in the log")
        return record
