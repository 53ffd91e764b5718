"""Finds card numbers, IBANs, national ids and e-mail addresses. python-stdnum verifies the checksums."""

import re
from collections.abc import Iterator
from importlib import import_module

from sordino.log.credentials.patterns import EXAMPLE_HOST

# Neither part of a word, a fraction or a UUID, nor one of a longer row of numbers.
_START, _END = r"(?<![\w+])(?<!\d[.-])", r"(?!\w|[.-]\d)"
_CARD = re.compile(
    rf"(?=[2-6]\d{{3}}){_START}(?<![.-])(?:\d{{14,16}}|62\d{{17}}|(?<!\d{{4}} )\d{{4}}([ -])"
    rf"(?:\d{{6}}\1\d{{4,5}}|\d{{4}}\1\d{{4}}\1\d{{4}}(?:\1\d{{3}}\b)?)(?! \d{{4}} \d{{4}})){_END}",
    re.ASCII,
)
_ISSUER = re.compile(
    r"(?:4\d{3}|6011|64[4-9]\d|6[25]\d\d|35(?:2[89]|[3-8]\d)|220[0-4]|6759|676[1-3])\d{12}(?:\d{3})?"
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}"
)
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7}(?: [A-Z0-9]{1,3})?)\b", re.ASCII)
_NINO = r"(?!BG|GB|KN|NK|NT|TN|ZZ)[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](?: ?\d\d){3} ?[A-D]"
# The module that checks it, the words that must come shortly before it, and its form.
_NAMED_IDS = (
    ("us.ssn", "ssn|social.?security", r"\d{3} ?\d\d ?\d{4}"),
    ("", "nino|ni.?n(?:umber|o)|national.?insurance", _NINO),
    ("gb.nhs", "nhs", r"\d{3}[ -]?\d{3}[ -]?\d{4}"),
    ("be.nn", "rijksregister|niss|insz|registre.national", r"\d\d\.?\d\d\.?\d\d-?\d{3}\.?\d\d"),
    ("de.idnr", "steuer.?id|idnr|tax.?id", r"\d\d(?: ?\d{3}){3}"),
    ("es.dni", "dni|nif", r"\d{8}-?[A-Z]"),
    ("es.nie", "nie|nif", r"[XYZ]-?\d{7}-?[A-Z]"),
    ("fr.nir", "nir|insee|s[eé]curit[eé].sociale", r"[12] ?\d\d ?\d\d ?\d[\dAB](?: ?\d{3}){2} ?\d\d"),
    ("ie.pps", "pps", r"\d{7}[A-W][A-IW]?"),
    ("nl.bsn", "bsn|burgerservice", r"\d{4}\.?\d\d\.?\d{3}"),
    ("pl.pesel", "pesel", r"\d{11}"),
    ("se.personnummer", "personnummer|personnr", r"(?:\d\d)?\d{6}[-+]?\d{4}"),
)
_ID_WORD = re.compile(
    rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{'|'.join(words for _, words, _ in _NAMED_IDS)})", re.ASCII
)
_ID_RULES = [
    (module, re.compile(words, re.IGNORECASE), re.compile(rf"[^\n]{{0,40}}?{_START}({form}){_END}", re.ASCII))
    for module, words, form in _NAMED_IDS
]
_DIGITS = re.compile(r"[0-9][0-9][ .A-Z-]?[0-9]")  # Every form of number holds this.
# These forms are rare enough to need no word.
_PLAIN_IDS = re.compile(
    rf"(?=[\dA-Z]){_START}(?<!-)(?:(?P<us_ssn>\d{{3}}-\d\d-\d{{4}})|(?P<fi_hetu>\d{{6}}[-+A]\d{{3}}[\dA-Y])"
    rf"|(?P<it_codicefiscale>[A-Z]{{6}}\d\d[A-EHLMPRST]\d\d[A-Z]\d{{3}}[A-Z])){_END}",
    re.ASCII,
)
_DOMAIN = re.compile(r"@((?:[^\W_][\w-]{0,62}+\.){1,6}([A-Za-z]{2,12}+))(?![\w(@-]|\.\w|:[/~]|:[\w.-]{1,60}+/)")
_LOCAL = re.compile(r"(?<![\w.%+-])[.%+-]*+(\w[\w.%+-]{0,63}+)\Z")
_LOGIN = re.compile(r"(?://[^\s/@\"',]*+|\b(?:ssh|scp|sftp|rsync) (?:[^\s@]++ ){0,4})\Z")
_GENERIC = "com|org|net|edu|gov|mil|int|info|biz|name|pro|dev|app|xyz|tech|cloud|online|site|email|bank|health|law|cat"
# Two letters are a country, unless they far more often end a file's name.
_TOP_LEVEL = re.compile(rf"{_GENERIC}|(?!js|ts|py|rb|md|sh|go|gz|so|db)[a-z]{{2}}")
_NOBODY = re.compile(
    r"^(?:git|hg|this|super|return)@|@(?:self|this)\.|^\w@\w\.|no[_.-]?reply|do[_.-]?not[_.-]?reply|@(?:openssh\.com|libssh\.org)$"
    r"|@(?:(?:my|your|some)?[_-]?(?:domain|host|hostname|company|site)|foo|bar|test|\dx)\.\w+$"
)


def personal_data(text: str) -> Iterator[tuple[str, int, str]]:
    """Yield the kind, the offset and the value of each piece of personal data."""
    yield from _addresses(text)
    # Most lines hold no number, and these rules are the slowest.
    end = 0
    while digits := _DIGITS.search(text, end):
        start = text.rfind("\n", 0, digits.start()) + 1
        end = text.find("\n", digits.end()) + 1 or len(text)
        yield from ((kind, start + at, value) for kind, at, value in _numbers(text[start:end]))


def _numbers(text: str) -> Iterator[tuple[str, int, str]]:
    for match in _CARD.finditer(text):
        # A last group of three may be the security code.
        for value in (match[0], match[0][:19]):
            if _ISSUER.fullmatch(digits := re.sub("[ -]", "", value)) and _valid("luhn", digits):
                yield "card", match.start(), value
                break
    for match in _IBAN.finditer(text):
        # The last groups may be the next words, such as a currency.
        for value in (match[0].rsplit(" ", cut)[0] for cut in range(3)):
            if _valid("iban", value, check_country=False):
                yield "iban", match.start(), value
                break
    for match in _PLAIN_IDS.finditer(text):
        if _valid(str(match.lastgroup).replace("_", "."), match[0]):
            yield "national_id", match.start(), match[0]
    for word in _ID_WORD.finditer(text):
        if _DIGITS.search(text, word.end(), word.end() + 50):
            for module, words, form in _ID_RULES:
                near = words.match(word[0]) and form.match(text, word.end())
                if near and (not module or _valid(module, near[1].replace(" ", ""))):
                    yield "national_id", near.start(1), near[1]


def _valid(module: str, value: str, **options: bool) -> bool:
    return bool(import_module(f"stdnum.{module}").is_valid(value, **options))


def _addresses(text: str) -> Iterator[tuple[str, int, str]]:
    for match in _DOMAIN.finditer(text):
        if not _TOP_LEVEL.fullmatch(match[2].lower()) or re.search(EXAMPLE_HOST, match[1]):
            continue
        before = text[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]
        if (local := _LOCAL.search(before)) and not _LOGIN.search(before, 0, local.start()):
            value = local[1] + match[0]
            if not _NOBODY.search(value.lower()):
                yield "email", match.start(), value
