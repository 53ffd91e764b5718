"""Chooses which values of `env`, and which parts of them, to look for in other texts."""

from collections.abc import Iterator, Mapping

from .patterns import compiled, is_chosen
from .readings import unescaped
from .search import credentials_in
from .values import Word
from .words import LOOPBACK, SHORTEST, is_literal, is_ordinary, is_plain_word, looks_generated

_SECRET_NAME = r"(?i)pass|pwd|secret|token(?!iz)|key|credential|auth(?!ors?(?:_|$))|(?:^|_)pin(?:$|_)"
# Names of ordinary settings, even if they also match `_SECRET_NAME`: `AUTH_BACKEND`, `USE_AUTH`, `DB_USER`.
_SETTING_NAME = (
    r"(?i)^(?:\d++_)?(?:USE|ENABLE|DISABLE|SKIP|REQUIRE|MAX|MIN)_|(?:^|_)(?:LEVEL|LOG|ENV|ENVIRONMENT|STAGE|MODE|TYPE|METHOD"
    r"|FORMAT|COLOU?R|HOST|HOSTNAME|PORT|USER|USERNAME|NAME|DB|DATABASE|SCHEMA|BACKEND|DRIVER|ADAPTER|ENGINE|PROVIDER"
    r"|PROFILE|REGION|TARGET|PLATFORM|BRANCH|PROJECT|APP|SERVICE|NAMESPACE|PREFIX|DIR|TIMEOUT|TTL|LENGTH|VERSION"
    r"|ALGORITHM|HASHER|CONNECTION|BROWSER|EDITOR|TERM|CC|CXX)$"
)
# Variables whose value is a folder or a standard word, which ordinary output and most requests contain.
_PUBLIC_NAME = r"PATH|PYTHONPATH|GOMODCACHE|GOPATH|(?:CARGO|RUSTUP|JAVA)_HOME|LANG|LC_ALL|TZ|NODE_ENV|(?:\w+_)?MODEL"
_NUMBER_OR_LOOPBACK = rf"-?\d{{1,9}}(?:\.\d{{1,9}}){{0,2}}|(?:[a-z]++://)?(?:{LOOPBACK})(?::\d++)?/?"
_PIECE = r"""[^\s"'`:=,;@/&?{}\[\]]{8,}+"""
_DIGEST = r"[0-9a-f]{40}|[0-9a-f]{64}"  # Records are full of these, and a setting may well name a commit.
_LONG_WORD = 9


def _is_secret_name(name: str) -> bool:
    return bool(compiled(_SECRET_NAME).search(name)) and not compiled(_SETTING_NAME).search(name)


def _private_variables(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each variable's name and value, unless it is blank, a boolean or known to be public."""
    for name, value in env.items():
        if value.strip() and value.lower() not in ("true", "false") and not compiled(_PUBLIC_NAME).fullmatch(name):
            yield name, value


def _is_too_common(name: str, value: str) -> bool:
    """Return whether the value is in too many texts to be looked for without its name."""
    if _is_secret_name(name):
        return len(value) < 4 or (is_plain_word(value) and len(value) < _LONG_WORD and is_ordinary(value))
    if is_ordinary(value) and not any(map(str.isdigit, value)):
        return True
    if len(value) < SHORTEST or compiled(_NUMBER_OR_LOOPBACK).fullmatch(value):
        return True
    return is_plain_word(value) and bool(compiled(_SETTING_NAME).search(name))


def _secret_parts(name: str, value: str) -> set[str]:
    """Return the passwords and the random-looking pieces in a value, which a program may print alone."""
    parts = credentials_in(value)
    if _is_secret_name(name) and (login := compiled(r"[\w.@-]++:(?!//)(\S++)").fullmatch(value)):
        password = login[1]
        if is_literal(password):
            parts.add(password)
    if not value.startswith("/"):
        pieces = compiled(_PIECE).findall(value)
        parts.update(piece for piece in pieces if looks_generated(piece) and not compiled(_DIGEST).fullmatch(piece))
    return parts


def env_values(env: Mapping[str, str]) -> set[str]:
    """Return the strings to withhold and mask in other texts, without JSON's escapes."""
    found: set[str] = set()
    words: set[str] = set()  # These count only as whole words.
    for name, value in _private_variables(env):
        if _is_too_common(name, value):
            found.add(f"{name}={value}")
        elif is_plain_word(value) and not _is_secret_name(name):
            words.add(value)
        else:
            found.add(value)
            # A diff starts each line with a sign, so a value of several lines is also looked for line by line.
            lines = (line.strip() for line in value.splitlines())
            found.update(line for line in lines if len(line) >= 2 * SHORTEST)
            found |= _secret_parts(name, value)
    return {*map(unescaped, found), *map(Word, words - found)}


def env_secrets(env: Mapping[str, str]) -> set[str]:
    """Return the values that no record may contain.

    A short plain word is left out, because a title or a path may contain it by chance.
    """
    found = set()
    for name, value in _private_variables(env):
        found |= _secret_parts(name, value)
        is_one_word = is_literal(value) and compiled(r"[^\s_./:-]++").fullmatch(value)
        if _is_secret_name(name) and len(value) >= SHORTEST and (is_one_word or is_chosen(value)):
            found.add(value)
    return {value for value in found if len(value) >= _LONG_WORD or not (is_plain_word(value) or value.isdigit())}
