"""Tells a value that may be a secret from an ordinary word, a technical name or a dummy value."""

from itertools import pairwise

from .patterns import REFERENCE, compiled, is_random

SHORTEST = 6  # The length of the shortest value that can be a credential.
LOOPBACK = r"localhost|127(?:\.\d{1,3}){3}|0\.0\.0\.0|\[?::1\]?"
_DUMMY_VALUE = (
    r"(?i)(?:password|passwd|passphrase|pass|pwd|secret|token|key|api|testing|tests?|example|sample|dummy|fake|mock"
    r"|change|me|it|your|my|the|some|new|old|not|no|a|real|here|placeholder|redacted|foo|bar|baz|postgres(?:ql)?|mysql"
    r"|mariadb|redis|rabbitmq|mongo|minio|root|admin|user|guest|dev|local|ci|db|default|unused|empty|none|null|false"
    r"|true|string|value|file|abc|1234?5?6?7?8?9?0?|\d(?!\d)|[\W_])++"
)
# Words that settings are usually given, and words that follow an option's name in a sentence about it.
_ORDINARY = (
    "always never auto enable enabled disable disabled require required optional prefer strict relaxed ignore ignored "
    "allow allowed deny skip force basic bearer digest oauth plain simple normal standard minimal full short quiet "
    "silent verbose trace debug info notice warn warning warnings error errors fatal critical development production "
    "staging integration release stable latest nightly offline online public private internal external system global "
    "memory console stdin stdout stderr prompt interactive noninteractive headless master manual native static "
    "option options argument arguments parameter parameters switch switches flags support values setting settings "
    "variable syntax behavior behaviour feature instead without together before should cannot accepts expects "
    "requires overrides anymore correctly properly"
)
_ALGORITHM = r"(?i)(?<![a-z0-9])(?:sha-?\d{1,3}|md5|pbkdf2|argon2(?:id?|d)?|base(?:32|64)|utf-?8(?:mb4)?|aes-?\d{3})\b"
_TICKET_OR_MEASURE = r"[A-Z][A-Z0-9]{1,9}+(?:-\d++)++|\d{1,4}+(?:-[a-z]++)++"
_NAME = r"(?:(?:[A-Z]*+[a-z]{2,}+|[A-Z]{2,}+|V(?=\d))(?:256|512|\d{1,4}+(?=[-_.])|\d)?+|[-_.]\d*+)++"


def is_ordinary(value: str) -> bool:
    """Return whether this is a dummy value such as `test123`, or a common word such as `enabled`."""
    return value.lower().rstrip(".:") in _ORDINARY.split() or bool(compiled(_DUMMY_VALUE).fullmatch(value))


def is_literal(value: str) -> bool:
    """Return whether this may be a password itself, and is neither a reference to one nor ordinary."""
    if len(value) < SHORTEST or len(set(value)) < 4 or compiled(REFERENCE).search(value):
        return False
    return not is_ordinary(value)


def is_plain_word(value: str) -> bool:
    """Return whether a value is one word of letters: in lower case, in upper case, or capitalised."""
    return value.isalpha() and (value[1:].islower() or value.isupper())


def mixes_letters_and_digits(value: str) -> bool:
    """Return whether a value is long, has letters and digits, and is not a term such as `sha256` or `PAY-123`."""
    if len(value) < 10 or not (any(map(str.isalpha, value)) and any(map(str.isdigit, value))):
        return False
    if compiled(_TICKET_OR_MEASURE).fullmatch(value) or compiled(_ALGORITHM).search(value.replace("_", "-")):
        return False
    return not compiled(r"[a-z_.]++\d{0,3}+(?:[_.-][a-z]*+\d{0,3}+)*+|.*[(\[=/].*").fullmatch(value)


def is_name(value: str) -> bool:
    """Return whether a value is made of words, as `OAuth2Client` and `RS256-signed` are."""
    return bool(compiled(_NAME).fullmatch(value))


def looks_generated(value: str) -> bool:
    """Return whether a value looks random. A short one has to mix digits with letters of both cases."""
    if len(value) < 8 or is_name(value):
        return False
    if not all(any(map(kind, value)) for kind in (str.isdigit, str.isupper, str.islower)):
        return is_random(value)
    is_digit = [character.isdigit() for character in value if character.isalnum()]
    changes = sum(before != after for before, after in pairwise(is_digit))
    return is_random(value) or changes >= max(3, len(value) / 5)
