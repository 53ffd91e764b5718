"""Turns a type annotation into a check of parsed JSON, so that each field is defined only once.

| Annotation | The value must be |
|---|---|
| `Annotated[T, shape]` | Whatever `shape` says. `T` is only for the type checker. |
| `bool`, `Literal["a", "b"]`, `T \\| None`, `list[T]`, `dict[str, T]` | As in Python. A map's keys are not checked. |
| A `TypedDict` | An object with its required fields. Other fields are ignored. |
| A `TypedDict` with `total=False` | An object with any of its fields, and no other. |
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypeGuard, TypeVar, Union, get_args, get_origin

T = TypeVar("T")

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}+"  # Of a run, a task, an agent, a gate and so on.
NO_PATTERN = "(?!)"  # It matches nothing, so such a value always gets the full check.


class Shape(NamedTuple):
    """What a value must look like."""

    fits: Callable[[Any], object]
    # A regular expression for the way that the appliance writes such a value. Only the fast path uses it. It may match
    # too little, but JSON that it matches must be strict and must fit.
    pattern: str = NO_PATTERN


def matching(text: str, as_written: str | None = None) -> Shape:
    """Return the shape of a string that matches `text`.

    Unless `as_written` gives its pattern inside JSON, `text` must match no quote, backslash or control character.
    """
    fullmatch = re.compile(text).fullmatch
    return Shape(lambda value: type(value) is str and fullmatch(value), f'"(?:{as_written or text})"')


def members_pattern(shapes: Mapping[str, Shape]) -> str:
    """Return the pattern of these fields, in this order, without the braces around them."""
    return ",".join(f'"{name}":{shape.pattern}' for name, shape in shapes.items())


ANYTHING = Shape(lambda value: True)
OBJECT = Shape(lambda value: type(value) is dict)
_BOOLEAN = Shape(lambda value: type(value) is bool, "(?:false|true)")


def _one_of(words: tuple[str, ...]) -> Shape:
    return Shape(lambda value: type(value) is str and value in words, f'"(?:{"|".join(map(re.escape, words))})"')


def _nullable(shape: Shape) -> Shape:
    fits = shape.fits
    return Shape(lambda value: value is None or fits(value), f"(?:{shape.pattern}|null)")


def _list_of(shape: Shape) -> Shape:
    pattern = rf"\[(?:{shape.pattern}(?:,(?!\])|(?=\])))*+\]"
    return Shape(lambda value: type(value) is list and all(map(shape.fits, value)), pattern)


def _map_of(shape: Shape) -> Shape:
    # It has no pattern, because none can tell that the keys are unique.
    return Shape(lambda value: type(value) is dict and all(map(shape.fits, value.values())))


def _open_object(required: dict[str, Shape], optional: dict[str, Shape]) -> Shape:
    def fits(value: Any) -> bool:
        return (
            type(value) is dict
            and all(name in value and shape.fits(value[name]) for name, shape in required.items())
            and all(name not in value or shape.fits(value[name]) for name, shape in optional.items())
        )

    return Shape(fits, rf"\{{{members_pattern(required)}\}}")


def _closed_object(shapes: dict[str, Shape]) -> Shape:
    def fits(value: Any) -> bool:
        return type(value) is dict and all(name in shapes and shapes[name].fits(part) for name, part in value.items())

    return Shape(fits)


def fields_of(typed_dict: Any) -> tuple[dict[str, Shape], dict[str, Shape]]:
    """Return the shapes of a TypedDict's required fields, and those of its optional fields, in their order."""
    required, optional = {}, {}
    for name, annotation in typed_dict.__annotations__.items():
        if name in typed_dict.__required_keys__:
            required[name] = shape_of(annotation)
        else:
            optional[name] = shape_of(annotation)
    return required, optional


@cache
def shape_of(annotation: Any) -> Shape:
    """Return the shape that an annotation describes. The table at the top of this file lists those that it can read."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is bool:
        return _BOOLEAN
    if origin is NotRequired:
        return shape_of(arguments[0])
    if origin is Annotated:
        marks = [mark for mark in arguments if isinstance(mark, Shape)]
        return marks[-1] if marks else shape_of(arguments[0])
    if origin is Literal:
        return _one_of(arguments)
    if origin in (Union, UnionType):
        [other] = [argument for argument in arguments if argument is not NoneType]
        return _nullable(shape_of(other))
    if origin is list:
        return _list_of(shape_of(arguments[0]))
    if origin is dict:
        return _map_of(shape_of(arguments[1]))
    if not hasattr(annotation, "__total__"):
        raise TypeError(f"{annotation} has no shape. Use one of the aliases in records.py, such as Text or Count")
    required, optional = fields_of(annotation)
    if annotation.__total__:
        return _open_object(required, optional)
    return _closed_object(optional)


def has_shape(value: object, typed_dict: type[T]) -> TypeGuard[T]:
    """Return whether parsed JSON is of this type."""
    annotation: Any = typed_dict
    return bool(shape_of(annotation).fits(value))
