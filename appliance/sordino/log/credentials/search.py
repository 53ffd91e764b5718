"""Finds the credentials in one text.

It uses the secret gate's patterns, and adds contexts that almost always hold a password, such as `PGPASSWORD=VALUE` in
a command. There, even a weak password counts. The gate leaves those out, because a false match fails an agent's work.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise

from . import patterns
from .patterns import compiled, is_random, lowered, places_of
from .words import LOOPBACK, SHORTEST, is_literal, is_name, is_plain_word, looks_generated, mixes_letters_and_digits

# Each rule is a word in lower case, and a pattern that is tried wherever that word occurs.
Rules = tuple[tuple[str, str], ...]

_BARE = r"""[^\s"'`$\\;&|<>(){}\[\],]"""
_VALUE = (
    r"""(?:'([^'\n]{6,200}+)'|"([^"$`\\\n]{6,200}+)"|"""
    rf"""({_BARE}(?:{_BARE}|,(?={_BARE})){{5,200}}+)(?![^\s"'`;&|)]))"""
)
_BETWEEN = r"[^\n\r;&|]{0,300}? "
_IN_PROSE = r"""[`'"]?([^\s`'"]{6,200}?)(?=[`'.,;)]{0,2}(?:[\s"]|$))"""
_LINK = r"(?: is:?| was|:) "
_RANDOM = r"([\w.~+/-]{16,500}+=*+)"

# Any value counts here.
_COMMAND_RULES: Rules = (
    ("pass", rf"(?:PASSWORD|PASSWD|PASSPHRASE|(?<=_)PASS|(?<=SSH)PASS)={_VALUE}"),
    ("_pwd=", rf"_PWD={_VALUE}"),
    ("password=", rf"(?:(?<=[-.;?&])[Pp]|(?<=Store)P|(?<=[\w.] )p)assword={_VALUE}"),
    ("password=", rf"(?<![\w.])[Pp]assword={_VALUE}(?= \w++=|;[\w ]{{1,30}}+=)"),  # First in a connection string.
    (";pwd=", rf";(?i:pwd)={_VALUE}"),
    ("-api-key=", rf"-api-key={_VALUE}"),
    ("sshpass -p", rf"sshpass -p ?{_VALUE}"),
    ("mysql", rf"mysql(?:dump|admin|import)?(?= ){_BETWEEN}-p(?! ){_VALUE}"),
    ("mariadb", rf"mariadb(?:-dump|-admin)?(?= ){_BETWEEN}-p(?! ){_VALUE}"),
    ("mongo", rf"(?<![\w/=-])mongo(?:sh|dump|restore|export|import)(?= ){_BETWEEN}-p (?!-){_VALUE}"),
    ("sqlcmd ", rf"sqlcmd{_BETWEEN}-P ?{_VALUE}"),
    ("sqlplus ", r"""sqlplus (?:-\w{1,10} ){0,3}["']?\w{1,100}+/([^\s"'`$@;&|]{6,200}+)"""),
    ("redis-cli ", rf"redis-cli{_BETWEEN}-a {_VALUE}"),
    ("twine ", rf"twine{_BETWEEN}-p {_VALUE}"),
    ("ldap", rf"ldap(?:search|add|modify|delete|whoami)(?= ){_BETWEEN}-w {_VALUE}"),
    ("storepass ", rf"(?:(?<=-)|(?<=-src)|(?<=-dest))storepass {_VALUE}"),
    ("-keypass ", rf"-keypass {_VALUE}"),
    ("-pass", rf"-pass(?:in|out|word)? pass:{_VALUE}"),
    (" login ", rf"(?:(?<=docker)|(?<=podman)|(?<=helm registry)|(?<=\baz)|(?<=\boc)) login{_BETWEEN}-p {_VALUE}"),
    ("curl ", rf"""curl{_BETWEEN}(?:-u ?|--user[ =])["']?[\w.@-]{{1,100}}+:{_VALUE}"""),
)
# Any value counts here too, unless this is a sentence about the option.
_OPTION_RULES: Rules = (
    ("--password ", rf"--password (?!-|pass:){_VALUE}"),
    ("-api-key ", rf"-api-key (?!-){_VALUE}"),
)
# These names are also given to things that are not secret, so the value must look like one.
_KEY_RULES: Rules = (
    ("token", rf"(?:TOKEN=|(?<=-)token[ =]){_VALUE}"),
    ("secret", rf"(?:SECRET(?:_KEY)?=|(?<=-)secret[ =]){_VALUE}"),
    ("_key=", rf"(?:(?<=API)|(?<=ACCESS))_KEY={_VALUE}"),
    ("password", rf"""[Pp]assword(?: is:? | was | (?:to |of )?(?=[`'"])){_IN_PROSE}"""),
)
# Anything may follow the word in a sentence, such as the name of a class.
_PROSE_RULES: Rules = (("password ", rf"[Pp]assword (?:to )?{_IN_PROSE}"),)
# Here the value must look generated.
_RANDOM_RULES: Rules = (
    ("password=", r"""PASSWORD=(?!\$)([^\s"'`;&|()]{8,200}+)(?![^\s;&|])"""),
    ("authorization", rf"""(?i)authorization["']?: ?["']?(?:[a-z-]{{3,12}} )?{_RANDOM}"""),
    ("token ", rf"(?i)token(?:{_LINK}| )[`'\"]?{_RANDOM}"),
    ("secret ", rf"(?i)secret(?:{_LINK}| )[`'\"]?{_RANDOM}"),
    (" key", rf"(?i)(?:(?<=api)|(?<=access)|(?<=secret)) key(?:{_LINK}| )[`'\"]?{_RANDOM}"),
    ("-key", rf"(?i)(?:(?<=-)-key[ =]|(?<=api)-key: ?){_RANDOM}"),
    ("sonar.login=", rf"sonar\.login={_RANDOM}"),
    ("_auth", rf"""(?<!\w)_auth ?= ?["']?{_RANDOM}"""),
)
# Users seldom escape a password in a URL, so it reaches to the `@` that a host follows.
_URL_LOGIN = (
    r"""://(?P<user>[^\s:/?#@"'`\[]{0,100}+)(?::(?!\d*+[/?#])(?P<password>[^\s"'`]{1,200}?)|:?)"""
    r"""@(?P<host>[\w.-]{1,253}+|\[[\w:]{2,40}\])(?![^\s/:?"'`,;)>\]])"""
)
_SWITCH_NAME = r"(?<![A-Z])(?:NO|USE|SKIP|ASK|REQUIRE|EXPECT|MUST|SHOULD|ALLOW|ALWAYS|FIRST|SECOND|NEXT|ON)_\Z"
_BEFORE_A_MENTION = (
    r"(?i)(?<![\w./-])(?:the|an?|no|new|old|its|this|of|for|when|if|adds?|added|fix|fixe[sd]|supports?|removed?"
    r"|deprecated?|document|drop|rename|make|allow|handle|implement|accept|ignore|hide|mask) `?[\w-]{0,30}\Z"
)
_SECRET_OPTION = r"(?i)(?:key|token|secret|password|passwd|passphrase|(?<![a-z])(?:pass|pwd|auth)|credentials?)\Z"
_FILE_NAME = r"[\w./-]*\.(?:pem|key|json|txt|ya?ml|toml)"


def _matches(rules: Rules, text: str, lower: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and the value of each match of these rules. `lower` is the text in lower case."""
    for word, rule in rules:
        for at in places_of(word, lower):
            if match := compiled(rule).match(text, at):
                yield at, match[match.lastindex or 0]


def _follows(pattern: str, text: str, at: int) -> bool:
    """Return whether the text just before this offset matches the pattern."""
    return bool(compiled(pattern).search(text, max(0, at - 45), at))


def _is_mention(text: str, at: int, value: str) -> bool:
    """Return whether the word after an option is part of a sentence, as in "Add --password support"."""
    word = value.rstrip(".:")
    if not all(map(is_plain_word, word.split("-"))):
        return False
    return word.endswith(("tion", "ing")) or _follows(_BEFORE_A_MENTION, text, at)


def _url_secret(login: re.Match[str]) -> str | None:
    """Return the password or token in a URL's user information, or None if it has none."""
    user, password = login.group("user", "password")
    if is_random(user) and not is_name(user) and password in (None, "x-oauth-basic"):
        return user
    if password is None or (password == user and compiled(LOOPBACK).fullmatch(login["host"])):
        return None
    if compiled(r"[A-Za-z_]++[/?].*").fullmatch(password):  # It is a named port and a path, not a password.
        return None
    return password


def _weak_passwords(text: str) -> Iterator[str]:
    """Yield the values that their context marks as passwords, however weak they are."""
    lower = lowered(text)
    for at, value in _matches(_COMMAND_RULES, text, lower):
        if not (is_plain_word(value) and _follows(_SWITCH_NAME, text, at)):
            yield value
    for at, value in _matches(_OPTION_RULES, text, lower):
        if not _is_mention(text, at, value):
            yield value
    for _, value in _matches(_KEY_RULES, text, lower):
        if mixes_letters_and_digits(value):
            yield value
    for _, value in _matches(_PROSE_RULES, text, lower):
        if mixes_letters_and_digits(value) and not is_name(value):
            yield value
    for _, value in _matches(_RANDOM_RULES, text, lower):
        if looks_generated(value):
            yield value.rstrip(".")
    if "://" in text and "@" in text:
        yield from filter(None, map(_url_secret, compiled(_URL_LOGIN).finditer(text)))
    if "passw" in lower:
        for match in patterns.assignments(text):
            value = match["quoted"] or match["bare"]
            if match["word"] and mixes_letters_and_digits(value) and not (match["bare"] and "." in value):
                yield value


def credentials_in(text: str) -> set[str]:
    """Return the credentials in a text that has no escapes. Each line of a private key counts as one."""
    found = {line for _, lines in patterns.private_keys(text) for line in lines}
    found.update(value for _, value in patterns.tokens(patterns.long_words(text)))
    found.update(value for _, value in patterns.passwords(text, code=False))
    found.update(filter(is_literal, _weak_passwords(text)))
    return {value for value in found if len(value) >= SHORTEST}


def credentials_in_arguments(arguments: list[str]) -> set[str]:
    """Return the credentials in a program's arguments. Any value counts that is given to a name such as `--token`."""
    named = [(name, value) for name, value in pairwise(arguments) if name.startswith("-") and "=" not in name]
    for argument in arguments:
        name, _, value = argument.partition("=")
        if " " not in name:
            named.append((name, value.strip("\"'")))
    given = (value for name, value in named if compiled(_SECRET_OPTION).search(name) and not value.startswith("-"))
    found = {value for value in given if is_literal(value) and not compiled(_FILE_NAME).fullmatch(value)}
    return found | credentials_in(shlex.join(arguments))
