"""Checks a request against a list of the fields that may pass. The lists themselves are in `allowed.py`.

A field is named by the keys that lead to it, joined by dots and without list positions: `messages.content.uuid`.
One kind of a typed object is named like a field of it: `tools.web_search_preview`.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

# Only base64, with or without the head of a data: URL. Servers fetch whatever else they find in such a field.
_INLINE = re.compile(r"(?:data:[\w.+/-]*(?:;[\w-]+=[\w.-]+)*;base64,)?[A-Za-z0-9+/=_\r\n-]*", re.ASCII)


class Leaf(Enum):
    """What a field with no listed fields of its own may hold. Null is always accepted."""

    VALUE = auto()  # Text, a number or a flag.
    DATA = auto()  # Any JSON. The model reads it and the server does not act on it, as with a tool's arguments.
    BASE64 = auto()  # A file's bytes.
    DATA_URL = auto()  # A file's bytes as a data: URL.
    OFF = auto()  # The word `off`, for a switch that would have the server do more than answer.
    EMPTY = auto()  # Nothing. Clients send some fields that they do not use.


@dataclass(frozen=True)
class Fields:
    """An object with some of these fields. `otherwise` judges a value that is no object, such as plain text."""

    known: Mapping[str, "Rule"]
    otherwise: Leaf = Leaf.EMPTY


@dataclass(frozen=True)
class Kinds:
    """An object whose `type` says which fields it may have. `default` is the type of one that has none."""

    known: Mapping[str, Fields]
    default: str | None = None
    otherwise: Leaf = Leaf.EMPTY


Rule = Leaf | Fields | Kinds


class Repeated(dict[str, Any]):
    """A JSON object that had a key twice. Servers differ on which of the two counts."""


class Objection(NamedTuple):
    """Why a request may not pass. `name` is what an endpoint would have to allow, if that would help."""

    reason: str
    name: str | None
    problem: str


class Verdict(NamedTuple):
    objections: list[Objection]  # What the rule does not admit, each once.
    is_changed: bool  # Whether a null has been taken out of the request.


def screen(request: Any, rule: Rule, allowed: Collection[str]) -> Verdict:
    """Check a request, and remove its unlisted fields that are null. The `allowed` names are not looked into.

    A null asks for nothing, but some servers act on a key's mere presence, or let it replace a setting of their own.
    """
    check = _Check(allowed)
    check.value(request, rule, "")
    return Verdict(list(dict.fromkeys(check.found)), check.is_changed)


def _joined(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


class _Check:
    def __init__(self, allowed: Collection[str]) -> None:
        self.found: list[Objection] = []
        self.is_changed = False
        self._allowed = allowed

    def _object(self, reason: str, name: str, problem: str) -> None:
        if name not in self._allowed:
            self.found.append(Objection(reason, name, problem))

    def value(self, value: Any, rule: Rule, name: str) -> None:
        """Check a value, or each item if it is a list."""
        if rule is Leaf.DATA or name in self._allowed:
            return
        for item in value if isinstance(value, list) else [value]:
            if isinstance(rule, Leaf):
                self._leaf(item, rule, name)
            elif not isinstance(item, dict):
                self._leaf(item, rule.otherwise, name)
            elif isinstance(item, Repeated):
                self.found.append(Objection("malformed", None, f"`{name}` has a key twice"))
            elif isinstance(rule, Kinds):
                self._kind(item, rule, name)
            else:
                self._fields(item, rule, name)

    def _leaf(self, value: Any, rule: Leaf, name: str) -> None:
        if value is None or value == {} or (rule is Leaf.OFF and value == "off"):
            return
        if rule in (Leaf.BASE64, Leaf.DATA_URL) and isinstance(value, str):
            if not _INLINE.fullmatch(value) or (rule is Leaf.DATA_URL and not value.startswith("data:")):
                self._object("outside_host", name, "would have the server fetch something. Send the file as base64")
        elif rule is not Leaf.VALUE or isinstance(value, list | dict):
            self._object("field", name, "holds a value that is not passed on")

    def _fields(self, item: dict[str, Any], rule: Fields, name: str, is_typed: bool = False) -> None:
        for key, value in list(item.items()):
            field = _joined(name, key)
            if is_typed and key == "type":
                continue
            if key in rule.known:
                self.value(value, rule.known[key], field)
            elif value is None and field not in self._allowed:
                del item[key]
                self.is_changed = True
            else:
                self._object("field", field, "is not a field that is passed on")

    def _kind(self, item: dict[str, Any], rule: Kinds, name: str) -> None:
        kind = item.get("type", rule.default)
        if not isinstance(kind, str):
            keys = ", ".join(item)[:100]
            self.found.append(Objection("field", None, f"an item of `{name}` has no `type`, only: {keys}"))
        elif kind in rule.known:
            self._fields(item, rule.known[kind], name, is_typed=True)
        elif name.rpartition(".")[2] == "tools":
            self._object("hosted_tool", _joined(name, kind), "is not a tool that the agent runs itself")
        else:
            self._object("field", _joined(name, kind), "is not a type that is passed on")
