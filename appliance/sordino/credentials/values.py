"""A set of secret values, and how to find and mask them in a text."""

import json
from collections.abc import Iterable, Iterator, Mapping

from .patterns import compiled, places_of
from .readings import reading, unescaped
from .search import SHORTEST, credentials_in

MASK = "[withheld]"
WHOLE_MASK = "[withheld: this text holds a credential]"
_SECRET_NAME = r"(?i)pass|pwd|secret|token|key|credential|auth|(?:^|_)pin(?:$|_)"
# These hold a folder or a standard word, which ordinary output and most requests repeat.
_PUBLIC_NAME = r"PATH|PYTHONPATH|GOMODCACHE|GOPATH|(?:CARGO|RUSTUP|JAVA)_HOME|LANG|LC_ALL|TZ|NODE_ENV|(?:\w+_)?MODEL"
_FEW = 100
_PREFIX = 3


class Values:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._lengths: dict[str, set[int]] = {}  # Of the values that start with each prefix.
        self.add(values)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def add(self, values: Iterable[str]) -> set[str]:
        """Return those of the values that are new."""
        new = {value for value in values if len(value) >= _PREFIX} - self._values
        self._values |= new
        for value in new:
            self._lengths.setdefault(value[:_PREFIX], set()).add(len(value))
        return new

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each value in the text. With many values, it reads the text only once."""
        if len(self._values) <= _FEW:
            for value in self._values:
                yield from ((at, at + len(value)) for at in places_of(value, text))
            return
        for at in range(len(text)):
            for length in self._lengths.get(text[at : at + _PREFIX], ()):
                if text[at : at + length] in self._values:
                    yield at, at + length

    def occur_in(self, text: str) -> bool:
        return any(self.spans(text))


def is_secret_name(name: str) -> bool:
    return bool(compiled(_SECRET_NAME).search(name))


def env_values(env: Mapping[str, str]) -> set[str]:
    """Return what to look for in other texts, as they are read.

    A value as short as `1` is in every text, so it is looked for with its name, unless the name says that it is secret.
    """
    found = set()
    for name, value in env.items():
        if compiled(_PUBLIC_NAME).fullmatch(name) or not value.strip():
            continue
        if len(value) >= SHORTEST or (len(value) >= 4 and is_secret_name(name) and value.lower() != "true"):
            # A diff starts each line with a sign, so a value of several lines is also looked for line by line.
            found |= {value, *(line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * SHORTEST)}
        else:
            found.add(f"{name}={value}")
    return set(map(unescaped, found))


def _spellings(values: Iterable[str]) -> Iterator[str]:
    for value in values:
        yield value
        for ensure_ascii in (False, True):
            once = json.dumps(value, ensure_ascii=ensure_ascii)[1:-1]
            yield from (once, once.replace("/", "\\/"), json.dumps(once)[1:-1])


def masked(text: str, *known: Values) -> str:
    """Return the text with a mask in the place of each known value, and of each credential that the text shows."""
    whole = reading(text.encode(errors="replace"))
    present = credentials_in(whole) | {whole[start:end] for values in known for start, end in values.spans(whole)}
    if not present:
        return text
    kept, at = [], 0
    for start, end in sorted(Values(_spellings(present)).spans(text)):
        if start >= at:
            kept += [text[at:start], MASK]
        at = max(at, end)
    kept.append(text[at:])
    # A value that is split over a stream's events, or spelt in some other way, is still there.
    rest = "".join(kept).replace(MASK, "\0")
    return WHOLE_MASK if Values(present).occur_in(reading(rest.encode(errors="replace"))) else "".join(kept)
