"""Checks a request against a list of the fields that may pass. The lists themselves are in `allowed.py`.

A field is named by the keys that lead to it, joined by dots and without list positions: `messages.content.uuid`.
An object's `type` is named like one of its fields: `tools.web_search_preview`.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from sordino._verify.records import RefusalReason

# Only base64, with or without the head of a data: URL. Servers fetch whatever else they find in such a field.
_INLINE = re.compile(r"(?:data:[\w.+/-]*(?:;[\w-]+=[\w.-]+)*;base64,)?[A-Za-z0-9+/=_\r\n-]*", re.ASCII)


class Leaf(Enum):
    """What a field with no listed subfields may hold. Null is always accepted."""

    VALUE = auto()  # Text, a number or a flag.
    DATA = auto()  # Any JSON. The model reads it and the server does not act on it, as with a tool's arguments.
    BASE64 = auto()  # A file's bytes.
    DATA_URL = auto()  # A file's bytes as a data: URL.
    OFF = auto()  # The word `off`, for a switch that would have the server do more than answer.
    EMPTY = auto()  # Nothing. Clients send some fields that they do not use.


@dataclass(frozen=True)
class Fields:
    """An object with some of these fields. `otherwise` applies to a value that is not an object, such as text."""

    known: Mapping[str, "Rule"]
    otherwise: Leaf = Leaf.EMPTY


@dataclass(frozen=True)
class ByType:
    """An object whose `type` decides which fields it may have. `default` is assumed if it has no `type`."""

    known: Mapping[str, Fields]
    default: str | None = None
    otherwise: Leaf = Leaf.EMPTY


Rule = Leaf | Fields | ByType


class ObjectWithDuplicateKey(dict[str, Any]):
    """A JSON object that had a key twice. Servers disagree on which value wins."""


class Violation(NamedTuple):
    """One reason to refuse a request. `name` is what the endpoint's `allow` would need, if that would help."""

    reason: RefusalReason
    name: str | None
    problem: str


class CheckResult(NamedTuple):
    violations: list[Violation]  # Without duplicates.
    is_changed: bool  # Whether a null field was removed from the request.


def check_fields(request: Any, rule: Rule, allowed: Collection[str]) -> CheckResult:
    """Check a request, and remove its unlisted fields that are null. Fields named in `allowed` are not inspected.

    A null asks for nothing, but some servers act on a key's presence alone, or let it replace one of their own
    settings.
    """
    checker = _Checker(allowed)
    checker.check(request, rule, "")
    return CheckResult(list(dict.fromkeys(checker.violations)), checker.is_changed)


def _joined(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


class _Checker:
    def __init__(self, allowed: Collection[str]) -> None:
        self.violations: list[Violation] = []
        self.is_changed = False
        self._allowed = allowed

    def _report(self, reason: RefusalReason, name: str, problem: str) -> None:
        if name not in self._allowed:
            self.violations.append(Violation(reason, name, problem))

    def check(self, value: Any, rule: Rule, name: str) -> None:
        """Check a value, or each item if it is a list."""
        if rule is Leaf.DATA or name in self._allowed:
            return
        items = value if isinstance(value, list) else [value]
        for item in items:
            if isinstance(rule, Leaf):
                self._check_leaf(item, rule, name)
            elif not isinstance(item, dict):
                self._check_leaf(item, rule.otherwise, name)
            elif isinstance(item, ObjectWithDuplicateKey):
                self.violations.append(Violation("malformed", None, f"`{name}` has a key twice"))
            elif isinstance(rule, ByType):
                self._check_by_type(item, rule, name)
            else:
                self._check_fields(item, rule, name)

    def _check_leaf(self, value: Any, rule: Leaf, name: str) -> None:
        if value is None or value == {} or (rule is Leaf.OFF and value == "off"):
            return
        if rule in (Leaf.BASE64, Leaf.DATA_URL) and isinstance(value, str):
            if not _INLINE.fullmatch(value) or (rule is Leaf.DATA_URL and not value.startswith("data:")):
                self._report("outside_host", name, "would have the server fetch something. Send the file as base64")
        elif rule is not Leaf.VALUE or isinstance(value, list | dict):
            self._report("field", name, "holds a value that is not passed on")

    def _check_fields(self, item: dict[str, Any], rule: Fields, name: str, is_typed: bool = False) -> None:
        for key, value in list(item.items()):
            field = _joined(name, key)
            if is_typed and key == "type":
                continue
            if key in rule.known:
                self.check(value, rule.known[key], field)
            elif value is None and field not in self._allowed:
                del item[key]
                self.is_changed = True
            else:
                self._report("field", field, "is not a field that is passed on")

    def _check_by_type(self, item: dict[str, Any], rule: ByType, name: str) -> None:
        kind = item.get("type", rule.default)
        if not isinstance(kind, str):
            keys = ", ".join(item)[:100]
            self.violations.append(Violation("field", None, f"an item of `{name}` has no `type`, only: {keys}"))
        elif kind in rule.known:
            self._check_fields(item, rule.known[kind], name, is_typed=True)
        elif name.rpartition(".")[2] == "tools":
            self._report("hosted_tool", _joined(name, kind), "is not a tool that the agent runs itself")
        else:
            self._report("field", _joined(name, kind), "is not a type that is passed on")
