"""Finds patterns and numbers that can be read, but almost surely not as their writer meant.

A mistyped pattern matches no file, so a rule that has it protects nothing. A mistyped number is a wrong limit.
"""

import re
import unicodedata
from collections.abc import Iterator

_QUOTES = "\"'`\xab\xb4\xbb\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f\u2032\u2033\u2039\u203a"
_QUOTES += "\u300c\u300d\u300e\u300f\u301d\u301e\uff02\uff07"
_APOSTROPHES = "'\u2019"
_SEPARATORS = ",;|\u060c\u3001\uff0c\uff1b"
# What word processors and input methods put in the place of plain characters.
_LOOKALIKES = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\uff0d", "-"),
    **dict.fromkeys("\u2044\u2215\uff0f", "/"),
    **dict.fromkeys("\u2217\uff0a", "*"),
    "\uff1f": "?",
    "\uff0e": ".",
    "\u2026": "**",
}
# These show as nothing, though Unicode counts them as letters, marks or symbols.
_BLANKS = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")
_STRAY_SPACE = re.compile(r"(?:^|(?<=/)|(?<=\*\*)) | (?=/|\Z)")
_TWO_WILDCARDS = re.compile(r"\*[^ ]*+( ) *+[^ *]*+\*")
_LIST_DASH = re.compile(r"(?:^| )(-) ")
_ONE_EACH = "Give each pattern its own item, with all the dashes of the list in one column"

_GROUPED_BY_POINTS = re.compile(r"[1-9][0-9]{0,2}(?:\.[0-9]{3})+")
_GROUPED_OTHERWISE = re.compile(r"[0-9][0-9.]*(?:[,'\u2019\s][0-9.]+)+")


def _described(char: str) -> str:
    return f"U+{ord(char):04X} ({unicodedata.name(char, 'a control character').lower()})"


def _odd_character(pattern: str, position: int) -> str | None:
    char = pattern[position]
    if char in _QUOTES:
        inside_a_word = pattern[position - 1 : position].isalnum() and pattern[position + 1 : position + 2].isalnum()
        if char in _APOSTROPHES and inside_a_word:
            return None
        return (
            f"the quote {char} would be part of the name. Remove it, or put one pair of straight quotes around it all"
        )
    if char in _SEPARATORS:
        return f"`{char}` does not separate patterns here, and would be part of one name. {_ONE_EACH}"
    if char == "\n":
        return f"it has a line break, which would be part of one name. {_ONE_EACH}"
    if char in _LOOKALIKES:
        return f"it has {_described(char)}. Write {_LOOKALIKES[char]} instead"
    if unicodedata.category(char) in ("Cc", "Cf", "Zs", "Zl", "Zp") or _BLANKS.match(char):
        return None if char == " " else f"it has {_described(char)}, which cannot be seen. Type the pattern again"
    return None


def _mistakes(pattern: str) -> Iterator[tuple[int, str]]:
    """Yield the position of each character that is probably a mistake, with the cause and the remedy."""
    for position in range(len(pattern)):
        if cause := _odd_character(pattern, position):
            yield position, cause
    for found in _LIST_DASH.finditer(pattern):
        yield found.start(1), f"the dash of a list has become part of one name. {_ONE_EACH}"
    for found in _TWO_WILDCARDS.finditer(pattern):
        yield found.start(1), f"a space does not separate patterns. {_ONE_EACH}"
    for found in _STRAY_SPACE.finditer(pattern):
        yield found.start(), "a name in it starts or ends with a space. Remove that, or give each pattern its own item"


def read_pattern(written: str) -> str:
    """Return a pattern without the backslashes that mark its odd characters as meant. Raise ValueError for any other.

    A backslash before any other character is left in place.
    """
    pieces = re.findall(r"\\?.", written, re.DOTALL)  # One for each character of the pattern.
    mistakes = dict(_mistakes("".join(piece[-1] for piece in pieces)))
    for position, cause in mistakes.items():
        if len(pieces[position]) == 1:
            shown = written[:80].replace("\n", " ")
            raise ValueError(f"in `{shown}`, {cause}. If a real name has that character, put \\ before it")
    return "".join(piece[-1] if position in mistakes else piece for position, piece in enumerate(pieces))


def write_pattern(pattern: str) -> str:
    """Return the text that `read_pattern` reads as this pattern."""
    mistakes = dict(_mistakes(pattern))
    return "".join(f"\\{char}" if position in mistakes else char for position, char in enumerate(pattern))


def number_mistake(written: str, whole: bool) -> str | None:
    """Return the cause and the remedy if a number has separators, or could be read in two ways."""
    text = written.strip().removeprefix("+")[:80]
    if _GROUPED_OTHERWISE.fullmatch(text):
        decimals = "" if whole else ", and a point before any decimals"
        return f"`{text}` has a separator that is not read. Write the number with no commas or spaces{decimals}"
    if _GROUPED_BY_POINTS.fullmatch(text) or (whole and re.fullmatch(r"[0-9]+\.000", text)):
        thousands = text.replace(".", "")
        short = text.rstrip("0").rstrip(".")
        if text.count(".") > 1 or (whole and "." in short):
            return f"`{text}` has a point, which does not separate thousands here. Write {thousands}"
        decimal = text + "0" if short == text else short
        return f"`{text}` could mean {short} or {thousands}. Write {decimal} or {thousands}"
    if whole and re.fullmatch(r"[0-9.]+[eE][-+]?[0-9]+", text):
        return f"`{text}` has an exponent, which is not read in a whole number. Write out its digits"
    return None
