"""Keeps out of the log any record that a verifier would refuse to read. One such line would spoil it for good."""

import json

from sordino._verify.core.lines import MAX_LINE, strict_object
from sordino._verify.errors import Failure
from sordino._verify.records import FIELD_ORDER, SHAPES, Record, check_shape
from sordino.errors import SordinoError

encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode

_ADDED_LATER = {"seq": 0, "time": "1970-01-01T00:00:00Z", "step": 0}  # Stand-ins for what the writer fills in.
_ROOM = 200  # For those numbers, the link to the record before, and the MAC.


def require_well_formed(record: Record) -> None:
    """Raises SordinoError unless the record, once written, will be strict JSON of its type's shape."""
    kind = record["type"]
    try:
        line = encode({**_ADDED_LATER, **FIELD_ORDER.get(kind, {}), **record}).encode()
        if len(line) + _ROOM > MAX_LINE:
            raise ValueError(f"it would be longer than the limit of {MAX_LINE} bytes")
        if kind not in SHAPES and record.get("informational") is not True:
            raise ValueError("no verifier knows that type")
        check_shape(strict_object(line), None)
    except (Failure, ValueError, TypeError, RecursionError) as error:
        remedy = "If a plugin gave that value, fix the plugin. Otherwise report this as a bug."
        raise SordinoError(f"a `{kind}` record was not written: {error}. The log is unharmed. {remedy}") from None
