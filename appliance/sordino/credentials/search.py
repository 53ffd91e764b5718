"""Finds the credentials in one text.

It adds to the secret gate's rules the places that leave little doubt, such as `PGPASSWORD=VALUE` in a command.
There, even a weak password counts. The gate has to be more careful, since it fails an agent's work.
"""

from collections.abc import Iterator

from . import patterns
from .patterns import compiled, lowered, places_of

SHORTEST = 6
_VALUE = r"""(?:'([^'\n]{6,200}+)'|"([^"$`\\\n]{6,200}+)"|([^\s"'`$\\;&|<>(){}\[\],]{6,200}+)(?![^\s"'`;&|)]))"""
_BETWEEN = r"[^\n\r;&|]{0,300}? "
# The word that each rule starts with, in lower case, and the rule. It is matched where that word is found.
_COMMAND_RULES = (
    ("pass", rf"(?:PASSWORD|PASSWD|PASSPHRASE|(?<=_)PASS|(?<=SSH)PASS)={_VALUE}"),
    ("_pwd=", rf"(?<=MYSQL)_PWD={_VALUE}"),
    ("password", rf"(?:(?<=-)password|(?<=\.)password(?==))(?:=|(?<=--password) (?!-)){_VALUE}"),
    ("sshpass -p", rf"sshpass -p ?{_VALUE}"),
    ("mysql", rf"mysql(?:dump|admin|import)?(?= ){_BETWEEN}-p(?! ){_VALUE}"),
    ("redis-cli ", rf"redis-cli{_BETWEEN}-a {_VALUE}"),
    (" login ", rf"(?:(?<=docker)|(?<=podman)|(?<=helm registry)) login{_BETWEEN}-p {_VALUE}"),
    ("curl ", rf"""curl{_BETWEEN}(?:-u ?|--user[ =])["']?[\w.@-]{{1,100}}+:{_VALUE}"""),
)
# These names are also given to things that are no secret, so the value must look like one.
_KEY_RULES = (
    ("token", rf"(?:TOKEN=|(?<=-)token[ =]){_VALUE}"),
    ("secret", rf"(?:SECRET(?:_KEY)?=|(?<=-)secret[ =]){_VALUE}"),
    ("key", rf"(?:(?<=API_)KEY=|(?<=ACCESS_)KEY=|(?<=-api-)key[ =]){_VALUE}"),
    ("password", r"[Pp]assword (?:is )?`?([^\s`'\"]{6,200}?)(?=[`.,;]?(?:[\s\"]|$))"),
)
_THROWAWAY = (
    r"(?i)(?:password|passwd|passphrase|pass|pwd|secret|token|key|api|testing|tests?|example|sample|dummy|fake|mock"
    r"|change|me|it|your|my|the|some|new|old|not|no|a|real|here|placeholder|redacted|foo|bar|baz|postgres(?:ql)?|mysql"
    r"|mariadb|redis|rabbitmq|mongo|minio|root|admin|user|guest|dev|local|ci|db|default|unused|empty|none|null|false"
    r"|true|string|value|abc|1234?5?6?7?8?9?0?|\d(?!\d)|[\W_])++"
)


def _is_literal(value: str) -> bool:
    """Return whether this is a password itself, and neither a reference to one nor a throwaway such as `test123`."""
    if len(value) < SHORTEST or len(set(value)) < 4 or compiled(patterns.REFERENCE).search(value):
        return False
    return not compiled(_THROWAWAY).fullmatch(value)


def _is_no_word(value: str) -> bool:
    """Return whether it has letters, and digits that are not merely those of a name such as `sha256` or `utf-8`."""
    if not (any(map(str.isalpha, value)) and any(map(str.isdigit, value))):
        return False
    return len(value) >= 10 and not compiled(r"[a-z_.]++\d{0,3}+(?:[_.-][a-z]*+\d{0,3}+)*+|.*[(\[=/].*").fullmatch(
        value
    )


def _matches(rules: tuple[tuple[str, str], ...], text: str, lower: str) -> Iterator[str]:
    for word, rule in rules:
        for at in places_of(word, lower):
            if match := compiled(rule).match(text, at):
                yield match[match.lastindex or 0]


def _weak_passwords(text: str) -> Iterator[str]:
    lower = lowered(text)
    yield from _matches(_COMMAND_RULES, text, lower)
    yield from filter(_is_no_word, _matches(_KEY_RULES, text, lower))
    if "://" in text:
        yield from (match[1] for match in compiled(patterns.URL_PASSWORD).finditer(text))
    if "passw" in lower:
        for match in patterns.assignments(text):
            value = match["quoted"] or match["bare"]
            if match["word"] and _is_no_word(value) and not (match["bare"] and "." in value):
                yield value


def credentials_in(text: str) -> set[str]:
    """Return the credentials in a text that has no escapes. Each line of a private key counts as one."""
    found = {line for _, lines in patterns.private_keys(text) for line in lines}
    found.update(value for _, value in patterns.tokens(patterns.long_words(text)))
    found.update(value for _, value in patterns.passwords(text, code=False))
    found.update(filter(_is_literal, _weak_passwords(text)))
    return {value for value in found if len(value) >= SHORTEST}
