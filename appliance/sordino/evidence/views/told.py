"""Finds the user's own words in an agent's requests."""

import re

from sordino._verify.core.lines import JsonObject

from . import messages
from .conventions import Habits


def _without(text: str, tag: str) -> str:
    """Return a text without its <TAG> elements. One that is never closed stays."""
    *closed, rest = text.split(f"</{tag}>")
    kept = []
    for part in closed:
        opening = re.search(f"<{tag}[ >]", part)
        kept.append(part[: opening.start()] if opening else f"{part}</{tag}>")
    return "".join([*kept, rest])


def _own_words(text: str, habits: Habits) -> str:
    for tag in habits.tags:
        text = _without(text, tag)
    start = 0
    while habits.preamble and (piece := re.compile(habits.preamble).match(text, start)):
        start = piece.end()
    text = text[start:].strip()
    if any(re.match(pattern, text) for pattern in habits.own_messages):
        return ""
    for pattern in habits.additions:
        text = re.split(pattern, text, maxsplit=1)[0]
    return text.strip()


def is_side_call(request: JsonObject, habits: Habits) -> bool:
    """Return whether a request's system prompt shows that it is no part of the conversation."""
    system = messages.system_prompt(request)
    return any(re.search(pattern, system) for pattern in habits.side_calls)


def new_words(request: JsonObject, habits: Habits) -> list[str]:
    """Return what a request sends as the user's words since the model last spoke.

    All that comes before is an earlier turn, or an example that the agent made up.
    """
    found = []
    for role, text in messages.latest_texts(request):
        found += [words for pattern in habits.passed_on for words in re.findall(pattern, text, re.DOTALL)]
        if role == "user":
            found.append(_own_words(text, habits))
    return list(filter(None, found))
