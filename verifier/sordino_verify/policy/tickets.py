r"""A policy's `require_ticket`. SPEC.md, section 10, defines its patterns.

They are the small part of regular expressions that every engine reads alike. Nothing nests, and the number of ways to
try a pattern is bounded, so no pattern can make a match take long.
"""

import re

from ..records import Policy

MAX_TICKET = 100
MAX_PATTERN = 200
MAX_WAYS = 2_000_000
TICKET = rf"[!-~]{{1,{MAX_TICKET}}}"

_LETTER = r"[A-Za-z0-9_#/:@=,!-]|\\[-.#/+?]"
_CLASS = r"\[\^?(?:[A-Za-z0-9]-[A-Za-z0-9]|\\[-.dw]|[A-Za-z0-9_.#/:])+-?\]"
_CHOICE = rf"\((?:\?:)?(?:{_LETTER})+(?:\|(?:{_LETTER})+)*\)"
_REPEAT = r"[?*+]|\{[0-9]{1,2}(?:,[0-9]{0,2})?\}"
_PIECE = rf"\||({_CHOICE})(\??)|(?:{_LETTER}|{_CLASS}|\\[dw]|\.)({_REPEAT})?"


def _lengths(repeat: str) -> int:
    """Return how many different lengths a repeated character can have."""
    if repeat in ("*", "+") or repeat.endswith(",}"):
        return MAX_TICKET
    if "," in repeat:
        least, most = repeat.strip("{}").split(",")
        return int(most) - int(least) + 1
    return 2 if repeat == "?" else 1


def pattern_fault(pattern: str) -> str | None:
    """Return why a pattern is not allowed, or None if it is."""
    if not 0 < len(pattern) <= MAX_PATTERN:
        return f"it must have 1 to {MAX_PATTERN} characters"
    position, ways = 0, 1
    while position < len(pattern):
        piece = re.compile(_PIECE).match(pattern, position)
        if piece is None:
            return f"it cannot be read from character {position + 1} on"
        choice, optional, repeat = piece.groups("")
        if piece[0] == "|":
            ways = 1
        elif choice:
            ways *= choice.count("|") + 1 + len(optional)
        else:
            ways *= _lengths(repeat)
        if ways > MAX_WAYS:
            return "it repeats too much"
        position = piece.end()
    try:
        re.compile(pattern, re.ASCII)
    except re.error:
        return "a range in it runs backwards"
    return None


def unmet_pattern(policy: Policy, ticket: str | None) -> str | None:
    """Return the first of the policy's patterns that this ticket does not match. The patterns must be allowed ones."""
    for pattern in policy.get("require_ticket", ()):
        if ticket is None or not (re.fullmatch(TICKET, ticket) and re.fullmatch(pattern, ticket, re.ASCII)):
            return pattern
    return None
