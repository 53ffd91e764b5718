"""Reads test reports: JUnit XML in its many dialects, and the TRX that `dotnet test` writes.

The code under test wrote the file. So it is parsed as a stream, with no tree and no DTD, and little of it is kept.
"""

import re
import textwrap
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import dataclass, field
from typing import Literal
from xml.parsers import expat

from sordino._verify.records import ReportCounts
from sordino.log.colours import without_colours

MAX_LISTED = 50  # Failing tests.
MAX_NAME, MAX_MESSAGE = 200, 400
MAX_DEPTH = 100
_MAX_TEXT = 4000  # Characters that are read of one message.

Status = Literal["passed", "failed", "skipped"]
_SUITES = ("testsuites", "testsuite")
# CTest and GoogleTest give a status as an attribute. A TRX outcome that is not listed is a failure.
_JUNIT_STATUS: dict[str, Status] = {"fail": "failed", "failed": "failed"}
_JUNIT_STATUS |= dict.fromkeys(("notrun", "disabled", "skipped"), "skipped")
_TRX_STATUS: dict[str, Status] = {"Passed": "passed", "PassedButRunAborted": "passed", "Warning": "passed"}
_TRX_STATUS |= dict.fromkeys(("NotExecuted", "NotRunnable", "Inconclusive", "Pending"), "skipped")
# XML forbids control characters, but runners copy them from a test's output. A colour code goes as a whole.
_CONTROL = (
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#0*(?:[0-8]|1[124-9]|2[0-9]|3[01]);|&#x0*(?:[0-8bcef]|1[0-9a-f]);"
)
_NOT_XML = re.compile(rf"(?:{_CONTROL})(?:\[[0-9;:]{{0,64}}[mK])?", re.IGNORECASE)
# Other runners put something in the place of a colour code's first character: pytest, CTest, and Go's XML writer.
_SPELT_COLOUR = re.compile(r"(?:#x1B|\[NON-XML-CHAR-0x1B\]|\ufffd)\[[0-9;:]{0,64}[mK]")


class Unreadable(Exception):
    """A file is not a test report. The message says why."""


@dataclass
class Report:
    """What one or more report files say."""

    counts: ReportCounts = field(default_factory=lambda: ReportCounts(passed=0, failed=0, skipped=0))
    failing: list[str] = field(default_factory=list)  # The first failing tests, each with its message on one line.

    def add_failure(self, name: str, message: str, count: int = 1) -> None:
        self.counts["failed"] += count
        if len(self.failing) < MAX_LISTED:
            line = _shorten(name, MAX_NAME) or "a test with no name"
            self.failing.append(f"{line}: {_shorten(message, MAX_MESSAGE)}" if message.strip() else line)


def _shorten(text: str, width: int) -> str:
    """Return a text on one line. Only whole words are dropped, since a part of a credential would not be masked."""
    plain = _SPELT_COLOUR.sub("", text[:_MAX_TEXT])
    return textwrap.shorten(plain, width, placeholder=" …", break_long_words=False, break_on_hyphens=False)


def _number(attributes: dict[str, str], *names: str) -> int:
    """Return the sum of these attributes. One that is missing or malformed counts as 0."""
    values = (attributes.get(name, "") for name in names)
    return sum(int(value) for value in values if re.fullmatch("[0-9]{1,9}", value))


@dataclass
class _Case:
    """A test whose element is open."""

    name: str
    status: Status
    depth: int
    is_expected_to_fail: bool = False
    message: str = ""
    text: dict[str, str] = field(default_factory=dict)  # By the name of the element that holds it.

    def explanation(self) -> str:
        """Return why it failed, without a stack trace.

        gotestsum's message is always `Failed`, nextest's is only the text's first line, and CTest has only output.
        """
        texts = (self.text.get(name, "").strip() for name in ("failure", "error", "Message", "system-out"))
        text = next(filter(None, texts), self.message)
        if self.message != "Failed" and not text.startswith(self.message):
            return self.message
        return re.split(r"\n[ \t]+at |\nstack backtrace:", text[:_MAX_TEXT], maxsplit=1)[0]


@dataclass
class _Suite:
    """A suite whose element is open, and the report's counts before it."""

    attributes: dict[str, str]
    total_before: int
    failed_before: int


class _Reader:
    """Adds one file to a report."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._open: list[str] = []
        self._suites: list[_Suite] = []
        self._case: _Case | None = None
        self._expected_failures = 0

    def _totals(self) -> tuple[int, int]:
        counts = self._report.counts
        return counts["passed"] + counts["failed"] + counts["skipped"], counts["failed"] + self._expected_failures

    def start(self, qualified_name: str, attributes: dict[str, str]) -> None:
        tag = qualified_name.rpartition(":")[2]
        if not self._open and tag not in (*_SUITES, "TestRun"):
            raise Unreadable("it is neither JUnit XML nor TRX")
        if len(self._open) == MAX_DEPTH:
            raise Unreadable(f"its elements are nested more than {MAX_DEPTH} deep")
        parent = self._open[-1] if self._open else ""
        self._open.append(tag)
        depth, name = len(self._open), attributes.get("name", "")
        if self._case:
            self._note_result(self._case, tag, attributes)
        elif tag in _SUITES:
            self._suites.append(_Suite(attributes, *self._totals()))
        elif tag == "testcase":
            group = attributes.get("classname", "").strip()
            full_name = name if group in name else f"{group} {name}"
            self._case = _Case(full_name, _JUNIT_STATUS.get(attributes.get("status", ""), "passed"), depth)
        elif tag == "UnitTestResult":
            status = _TRX_STATUS.get(attributes.get("outcome", ""), "failed")
            self._case = _Case(attributes.get("testName", ""), status, depth)
        elif tag in ("failure", "error") and parent in _SUITES:  # The suite failed outside any test.
            self._case = _Case(self._suites[-1].attributes.get("name", ""), "failed", depth)
            self._note_result(self._case, tag, attributes)

    @staticmethod
    def _note_result(case: _Case, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("failure", "error"):
            case.status = "failed"
            case.message = case.message or attributes.get("message", "")
        elif tag == "skipped":
            case.is_expected_to_fail = attributes.get("type") == "todo"  # Node's runner lets such a test fail.
            if case.status == "passed":
                case.status = "skipped"

    def text(self, data: str) -> None:
        tag = self._open[-1]
        if self._case and tag in ("failure", "error", "Message", "system-out"):
            so_far = self._case.text.get(tag, "")
            if len(so_far) < _MAX_TEXT:
                self._case.text[tag] = so_far + data

    def end(self, _: str) -> None:
        if self._case and self._case.depth == len(self._open):
            self._end_case(self._case)
            self._case = None
        elif not self._case and self._open[-1] in _SUITES:
            self._end_suite(self._suites.pop())
        self._open.pop()

    def _end_case(self, case: _Case) -> None:
        if case.status != "failed":
            self._report.counts[case.status] += 1
        elif case.is_expected_to_fail:
            self._report.counts["skipped"] += 1
            self._expected_failures += 1
        else:
            self._report.add_failure(case.name, case.explanation())

    def _end_suite(self, suite: _Suite) -> None:
        """Take the suite's own figures for what it does not list: failures, or all of its tests."""
        total, failed = self._totals()
        stated_failures = _number(suite.attributes, "failures", "errors")
        if total == suite.total_before:
            skipped = _number(suite.attributes, "skipped", "disabled")
            self._report.counts["skipped"] += skipped
            self._report.counts["passed"] += max(0, _number(suite.attributes, "tests") - skipped - stated_failures)
        if stated_failures and failed == suite.failed_before:
            name = suite.attributes.get("name") or "a suite"
            self._report.add_failure(name, "it counts failures, and names no failing test", stated_failures)


def _refuse_dtd(*_: object) -> None:
    raise Unreadable("it has a DOCTYPE, which is not read")


def read_into(report: Report, data: bytes) -> None:
    """Add a file's tests to a report. Raises Unreadable."""
    text = data.decode("utf-16" if data[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig", "replace")
    reader, parser = _Reader(report), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_dtd  # Without one, a file can define no entity.
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    try:
        parser.Parse(_NOT_XML.sub("", without_colours(text)).lstrip(), True)
    except expat.ExpatError as error:
        raise Unreadable(f"it is not well-formed XML: {error}") from None
