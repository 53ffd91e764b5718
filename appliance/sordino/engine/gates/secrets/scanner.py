"""Turns bytes into lines, runs the rules on those that are new, and applies the allow-list."""

import codecs
import re
import threading
from bisect import bisect_right
from collections.abc import Container, Iterator, Sequence
from hashlib import sha256
from itertools import accumulate, chain
from typing import NamedTuple

from .credentials import credentials, private_keys
from .personal import personal_data

KINDS = ("private_key", "token", "password", "card", "iban", "national_id", "email")
_MAX_CACHE_BYTES = 32 << 20  # The approximate size of the cache of clean lines.
_CODE = re.compile(r"\.(?:py|pyi|[cm]?[jt]sx?|go|rs|java|kt|scala|swift|c|h|cc|cpp|hpp|cs|rb|php)$")
_ESCAPE = re.compile(r"\\{1,4}[nrt]")
_WIDE = re.compile(rb"(?:[\t\n\r -~]\0{1,3}){6,}+[\t\n\r -~]?")
_PRINTABLE = bytes(c if c in b"\t\n" or 32 <= c < 127 else 13 for c in range(256))


class Finding(NamedTuple):
    kind: str
    line: int


class Scanner:
    """Finds secrets and personal data, except for those on the policy's allow-list."""

    def __init__(self, allow: Sequence[str]) -> None:
        if isinstance(allow, str):
            raise ValueError("The allow-list is one string. Write it as a list of entries.")
        self._allowed = {_parse_allow_entry(entry, number) for number, entry in enumerate(allow, 1)}
        self._clean: set[str] = set()
        self._size = 0
        self._lock = threading.Lock()

    def added(self, path: str, old: bytes, new: bytes) -> list[Finding]:
        """Return the findings in the new version of a file whose values the old version did not have."""
        code = bool(_CODE.search(path))
        before = _readings(old)
        unchanged = {line for text in before for line in text.split("\n")}
        found = [hit for text in _readings(new) for hit in self._scan(text, code, unchanged)]
        old_values = {value for text in before for _, value in self._scan(text, code, ())} if found else set()
        return _in_order({finding for finding, value in found if value not in old_values})

    def text(self, text: str) -> list[Finding]:
        """Return the findings in a text. Clean lines are cached, since each model request repeats the earlier ones."""
        clean = self._clean  # It only ever gains clean lines, so reading needs no lock.
        found = {finding for finding, _ in self._scan(text, False, clean)}
        lines_with_findings = {finding.line for finding in found}
        new_clean_lines = {
            line
            for number, line in enumerate(text.split("\n"), 1)
            if number not in lines_with_findings and line not in clean
        }
        with self._lock:
            self._clean.update(new_clean_lines)
            self._size += sum(len(line) + 100 for line in new_clean_lines)
            if self._size > _MAX_CACHE_BYTES:
                self._clean, self._size = set(), 0
        return _in_order(found)

    def _scan(self, text: str, code: bool, skip: Container[str]) -> Iterator[tuple[Finding, str]]:
        return ((finding, value) for finding, value in scan(text, code, skip) if not self._allows(finding.kind, value))

    def _allows(self, kind: str, value: str) -> bool:
        names = [f"kind:{kind}", _digest(value)]
        if kind == "email":
            names += [_digest(value.lower()), "*@" + value.rpartition("@")[2].lower()]
        elif kind in ("card", "iban", "national_id"):
            names.append(_digest(re.sub(r"[ .-]", "", value)))
        return not self._allowed.isdisjoint(names)


def scan(text: str, code: bool, skip: Container[str]) -> Iterator[tuple[Finding, str]]:
    """Yield each finding with its value, leaving out the lines in `skip`.

    Only a private key spans lines. Every other rule must look at one line alone, or `skip` would hide findings.
    """
    lines = text.split("\n")
    if "PRIVATE KEY" in text or "PuTTY" in text:
        whole = _unescaped(text)
        ends = _line_ends(whole)
        yield from ((Finding("private_key", bisect_right(ends, at) + 1), body) for at, body in private_keys(whole))
    numbers = [number for number, line in enumerate(lines, 1) if line not in skip]
    rest = _unescaped("\n".join(lines[number - 1] for number in numbers))
    ends = _line_ends(rest)
    for kind, at, value in chain(credentials(rest, code), personal_data(rest)):
        yield Finding(kind, numbers[bisect_right(ends, at)]), value


def _line_ends(text: str) -> list[int]:
    return list(accumulate(len(line) + 1 for line in text.split("\n")))


def _unescaped(text: str) -> str:
    """Undo JSON's escapes, since tool calls and notebooks hold text as JSON strings.

    An escaped line end becomes a carriage return, which separates words without counting as a line.
    """
    return _ESCAPE.sub("\r", text).replace('\\"', '"').replace("\\/", "/") if "\\" in text else text


def _readings(data: bytes) -> list[str]:
    """Return each way in which the bytes could be read as text.

    A byte order mark adds a reading and removes none, since the rest of the file need not obey it.
    """
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not wide and b"\0" not in data:
        try:
            return [data.decode("utf-8-sig")]
        except UnicodeDecodeError:
            return [data.decode("latin-1")]
    runs = data.translate(_PRINTABLE).decode()
    if wide:
        return [runs, data.decode("utf-32" if data.startswith(codecs.BOM_UTF32_LE) else "utf-16", "replace")]
    narrowed = _WIDE.sub(lambda run: b"\r%b\r" % run[0].replace(b"\0", b""), data)
    return [runs] if narrowed == data else [runs, narrowed.translate(_PRINTABLE).decode()]


def _in_order(findings: set[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding.line, finding.kind))


def _digest(value: str) -> str:
    return "sha256:" + sha256(value.encode(errors="surrogatepass")).hexdigest()


def _parse_allow_entry(entry: str, number: int) -> str:
    """Return an allow-list entry in its normal form. An error gives the entry's number, as it may be a secret."""
    prefix, lower = entry.partition(":")[0].lower(), entry.lower()
    if not entry or entry != entry.strip() or "\n" in entry:
        is_valid, remedy = False, "Write one value on one line, with no space around it."
    elif prefix in ("kind", "kinds"):
        is_valid, remedy = lower.removeprefix("kind:") in KINDS, f"Write kind:NAME with one of {', '.join(KINDS)}."
    elif re.fullmatch(r"sha-?\d+|md5", prefix):
        is_valid, remedy = bool(re.fullmatch(r"sha256:[0-9a-f]{64}", lower)), "Write sha256: and 64 hexadecimal digits."
    elif entry == "*" or entry.startswith(("*@", "*.", "@")) or "@*" in entry or entry.endswith("@"):
        is_valid = bool(re.fullmatch(r"\*@[\w-]+(?:\.[\w-]+)+", entry))
        remedy = "Write *@ and one whole domain, as in *@example.org, or give an exact value as sha256:HEX."
    else:
        return _digest(entry)
    if not is_valid:
        raise ValueError(f"Entry {number} of the allow-list is not valid. {remedy}")
    return lower
