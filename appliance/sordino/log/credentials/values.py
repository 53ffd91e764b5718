"""A set of secret values, and how to find and mask them in a text."""

import json
from collections.abc import Iterable, Iterator

from .patterns import places_of
from .readings import reading
from .search import credentials_in

MASK = "[withheld]"
WHOLE_MASK = "[withheld: this text holds a credential]"
_FEW = 100  # Up to this many values, a search for each is quicker than one pass over the text.
_PREFIX = 3  # Values are indexed by this many first characters. A shorter one is ignored.


class Word(str):
    """A value that does not count where it is part of a longer word."""


def _is_whole_word(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - 2) : start]
    follows_a_letter = before[-1:].isalpha() and not before.startswith("\\")  # The n of an escape is no letter.
    return not follows_a_letter and not text[end : end + 1].isalpha()


class Values:
    """A set of secret values to search texts for."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: dict[str, str] = {}  # Maps each value to itself, so that a lookup tells if it is a `Word`.
        self._lengths: dict[str, set[int]] = {}  # The lengths of the values that start with each prefix.
        self.add(values)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values.values())

    def add(self, values: Iterable[str]) -> set[str]:
        """Add values, and return those that are new. A known `Word` is new again if it comes as a plain string."""
        new = {}
        for value in values:
            if len(value) < _PREFIX:
                continue
            known = self._values.get(value)
            if known is None or (isinstance(known, Word) and not isinstance(value, Word)):
                self._values[value] = new[value] = value
                self._lengths.setdefault(value[:_PREFIX], set()).add(len(value))
        return set(new.values())

    def _places(self, text: str) -> Iterator[tuple[int, str]]:
        if len(self._values) <= _FEW:
            for value in self:
                yield from ((at, value) for at in places_of(value, text))
            return
        for at in range(len(text)):
            for length in self._lengths.get(text[at : at + _PREFIX], ()):
                if found := self._values.get(text[at : at + length]):
                    yield at, found

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each value in the text. With many values, it reads the text only once."""
        for at, value in self._places(text):
            if not isinstance(value, Word) or _is_whole_word(text, at, at + len(value)):
                yield at, at + len(value)

    def found_in(self, text: str) -> Iterator[str]:
        """Yield the value of each occurrence in the text."""
        return (self._values[text[start:end]] for start, end in self.spans(text))

    def occur_in(self, text: str) -> bool:
        """Return whether any of the values is in the text."""
        return any(self.spans(text))


def _spellings(values: Iterable[str]) -> Iterator[str]:
    """Yield each value as it is, and as JSON may write it, escaped once or twice."""
    for value in values:
        yield value
        if isinstance(value, Word) and value.isascii():
            continue
        for ensure_ascii in (False, True):
            once = json.dumps(value, ensure_ascii=ensure_ascii)[1:-1]
            yield from (once, once.replace("/", "\\/"), json.dumps(once)[1:-1])


def masked(text: str, *known: Values) -> str:
    """Return the text with each known value and each recognised credential replaced by a mask."""
    whole = reading(text.encode(errors="replace"))
    present = Values(credentials_in(whole))
    for values in known:
        present.add(values.found_in(whole))
    if not present:
        return text
    kept = []
    at = 0
    for start, end in sorted(Values(_spellings(present)).spans(text)):
        if start >= at:
            kept += [text[at:start], MASK]
        at = max(at, end)
    kept.append(text[at:])
    result = "".join(kept)
    # A value that is split over a stream's events, or escaped in some other way, has not been masked.
    rest = result.replace(MASK, "\0")
    if present.occur_in(reading(rest.encode(errors="replace"))):
        return WHOLE_MASK
    return result
