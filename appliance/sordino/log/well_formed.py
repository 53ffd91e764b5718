"""Keeps out of the log any record that a verifier would refuse to read. One such line would spoil it for good."""

import json
from collections.abc import Callable
from functools import cache

from sordino._verify.core.lines import MAX_LINE, JsonObject, strict_object
from sordino._verify.errors import Failure
from sordino._verify.records import RECORD_TYPES, RUN_TYPES, Name, Time, check_shape, layout_of
from sordino._verify.shapes import shape_of
from sordino.errors import SordinoError

encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode

_ADDED_LATER = {"seq": 0, "time": "1970-01-01T00:00:00Z", "step": 0}  # Stand-ins for what the writer fills in.
_ROOM = 200  # For those numbers, the link to the record before, and the MAC.
_SHORT_TEXT = 1000  # Characters. No record of such values comes near the limit on a line.


@cache
def field_order(kind: str) -> dict[str, None]:
    """Return the required fields of a run's record, in their written order. One that is left out is null."""
    return dict.fromkeys(layout_of(kind).required) if kind in RUN_TYPES else {}


@cache
def _field_checks(kind: str) -> dict[str, Callable[[object], object]]:
    layout = layout_of(kind)
    shapes = {"run": shape_of(Name), "time": shape_of(Time)} | layout.required | layout.occasional
    return {"type": bool} | {name: shape.fits for name, shape in shapes.items()}


def _is_plainly_well_formed(record: JsonObject) -> bool:
    """Return True for a run's record whose every field is known, small, flat and of the right shape.

    Most records are like that, and JSON holds such values exactly, so they need not be encoded and parsed again.
    """
    kind = record["type"]
    if kind not in RUN_TYPES or "run" not in record or not record.keys() >= field_order(kind).keys():
        return False
    checks = _field_checks(kind)
    for name, value in record.items():
        if name not in checks or not checks[name](value):
            return False
        value_type = type(value)
        if value_type is str:
            if len(value) > _SHORT_TEXT:
                return False
        elif value_type is dict or (value_type is list and not _is_short_list_of_numbers(value)):
            return False
    return True


def _is_short_list_of_numbers(values: list[object]) -> bool:
    return len(values) <= 10 and all(type(value) is int for value in values)


def require_well_formed(record: JsonObject) -> None:
    """Raise SordinoError unless the record, once written, will be strict JSON of its type's shape."""
    if _is_plainly_well_formed(record):
        return
    kind = record["type"]
    try:
        line = encode({**_ADDED_LATER, **field_order(kind), **record}).encode()
        if len(line) + _ROOM > MAX_LINE:
            raise ValueError(f"it would be longer than the limit of {MAX_LINE} bytes")
        if kind not in RECORD_TYPES and record.get("informational") is not True:
            raise ValueError("no verifier knows that type")
        check_shape(strict_object(line), None)
    except (Failure, ValueError, TypeError, RecursionError) as error:
        remedy = "If a plugin gave that value, fix the plugin. Otherwise report this as a bug."
        raise SordinoError(f"a `{kind}` record was not written: {error}. The log is unharmed. {remedy}") from None
