"""The shapes that a field's value may have.

Each shape knows two things: how to check a parsed value, and a regular expression for the way that
the appliance spells such a value. A line that matches its type's expression, and is JSON at all, is strict
JSON of the right shape, which is far quicker to establish. Any other line gets the full check, so the
expression only has to be sound.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_NEVER = "(?!)"


class Shape(NamedTuple):
    fits: Callable[[Any], object]
    spelling: str


def matching(pattern: str, spelling: str | None = None) -> Shape:
    """Without a `spelling`, the pattern must admit no quote, backslash or control character."""
    compiled = re.compile(pattern)
    return Shape(lambda value: type(value) is str and compiled.fullmatch(value), f'"(?:{spelling or pattern})"')


def optional(shape: Shape) -> Shape:
    return Shape(lambda value: value is None or shape.fits(value), f"(?:{shape.spelling}|null)")


def list_of(shape: Shape) -> Shape:
    spelling = rf"\[(?:{shape.spelling}(?:,(?!\])|(?=\])))*+\]"
    return Shape(lambda value: type(value) is list and all(map(shape.fits, value)), spelling)


def map_of(shape: Shape) -> Shape:
    # No expression can tell that its keys are unique.
    return Shape(lambda value: type(value) is dict and all(map(shape.fits, value.values())), _NEVER)


def members(shapes: Mapping[str, Shape]) -> str:
    return ",".join(f'"{name}":{shape.spelling}' for name, shape in shapes.items())


def fields(**shapes: Shape) -> Shape:
    def fits(value: Any) -> bool:
        return type(value) is dict and all(name in value and shape.fits(value[name]) for name, shape in shapes.items())

    return Shape(fits, rf"\{{{members(shapes)}\}}")


def with_optional(shape: Shape, **more: Shape) -> Shape:
    """An object of this shape, which may also have these fields."""

    def fits(value: Any) -> bool:
        return bool(shape.fits(value)) and all(
            name not in value or part.fits(value[name]) for name, part in more.items()
        )

    return Shape(fits, shape.spelling)


def some_of(**shapes: Shape) -> Shape:
    """Any of these fields, and no other."""

    def fits(value: Any) -> bool:
        return type(value) is dict and all(name in shapes and shapes[name].fits(part) for name, part in value.items())

    return Shape(fits, _NEVER)


OBJECT = Shape(lambda value: type(value) is dict, _NEVER)
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}+"
NAME = matching(NAME_PATTERN)
COUNT = Shape(lambda value: type(value) is int and 0 <= value < 1 << 63, "[0-9]{1,18}+")
FLAG = Shape(lambda value: type(value) is bool, "(?:false|true)")
TEXT = matching(r"[^\ud800-\udfff]*", r'(?:[^"\\\x00-\x1f]++|\\["\\nt])*+')
_DAY = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_LEAP_YEAR = "[0-9][0-9](?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00"
_DATE = f"(?!0000)(?:[0-9]{{4}}+-(?:{_DAY})|(?:{_LEAP_YEAR})-02-29)"
TIME = matching(_DATE + r"T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,9}+Z|Z)")
GIT_ID = matching(r"[0-9a-f]{40}+(?:|[0-9a-f]{24}+)")
SHA256 = matching(r"[0-9a-f]{64}")
