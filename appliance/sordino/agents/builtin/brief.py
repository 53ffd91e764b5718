"""Reads what the agent needs from a brief, as agents/brief.py writes it. Any other text is a task with no checks."""

import re
from typing import NamedTuple

_OPENING = "Your task:\n\n"
_LATER_PART = re.compile(
    r"\n\n(?:Your role: |Change only these paths: |The dependencies are already installed|Earlier tasks made these"
    r"|Skills\. Read one|The change is accepted only if:|Your last attempt|If the task is already done"
    r"|This is the change that they saw:|The work so far is in the files)"
)
_CONDITIONS = re.compile(r"\n\nThe change is accepted only if:\n((?:- (?:`.*?` succeeds)?[^\n]*\n)+)", re.DOTALL)
_CHECK = re.compile(r"^- `(.+?)` succeeds([^\n]*)$", re.DOTALL | re.MULTILINE)
_WHERE = re.compile(r"(?: in the folder (.+?))?(?: with at least one test run)?")
_SETUP = re.compile(r"\n\nThe dependencies are already installed.*?(?=\n\n|\Z)", re.DOTALL)


class Check(NamedTuple):
    command: str
    folder: str


class Brief(NamedTuple):
    task: str  # The person's own words, with any that they have added since.
    rest: str  # What else may name files that matter, such as a gate's failure.
    checks: list[Check]


def read_brief(text: str) -> Brief:
    later = _LATER_PART.search(text)
    end = later.start() if later else len(text)
    rest, checks = text[end:], []
    if conditions := _CONDITIONS.search(rest):
        for command, terms in _CHECK.findall(conditions[1]):
            # A gate that applies only to some paths is left to the runner.
            if ", if you change " not in terms and (where := _WHERE.fullmatch(terms)):
                checks.append(Check(command, where[1] or "."))
        rest = rest.replace(conditions[0], "\n")
    return Brief(text[:end].removeprefix(_OPENING).strip(), _SETUP.sub("", rest), checks)
