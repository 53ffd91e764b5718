"""Reading test reports, and recognising a runner that ran no test.

The real tools wrote the files in reports/, for the tests `adds`, `rounds` (which fails) and `later` (which is skipped).
Stack traces, properties and paths were then shortened. The TRX and dotnet's output below are not from a real run.
"""

from pathlib import Path

import pytest

from sordino.engine.gates.rechecks.commands import analyze_command
from sordino.engine.gates.rechecks.judging_files import is_used_by_command
from sordino.engine.gates.results.no_tests import ran_no_test
from sordino.engine.gates.results.reports import Report, Unreadable, read_into

REPORTS = Path(__file__).with_name("reports")
TRX = """\ufeff<?xml version="1.0" encoding="utf-8"?>
<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
<UnitTestResult testName="Rates.Adds" outcome="Passed"/><UnitTestResult testName="Rates.Later" outcome="NotExecuted"/>
<UnitTestResult testName="Rates.Rounds" outcome="Failed">
<Output><ErrorInfo><Message>expected 3</Message><StackTrace>at Rates</StackTrace></ErrorInfo></Output></UnitTestResult>
</Results></TestRun>"""


def read(*files):
    report = Report()
    for data in files:
        read_into(report, data.encode() if isinstance(data, str) else data)
    return report


@pytest.mark.parametrize("tool", "pytest surefire gradle ctest vitest jest node gotestsum nextest trx".split())  # noqa: SIM905
def test_each_tools_report_gives_its_counts_and_its_failing_test(tool):
    report = read(TRX if tool == "trx" else (REPORTS / f"{tool}.xml").read_bytes())
    assert report.counts == {"passed": 1, "failed": 1, "skipped": 0 if tool == "nextest" else 1}
    [line] = report.failing
    name, _, message = line.partition(": ")
    assert ("rounds" in name.lower(), "expected 3" in message, " at org.junit" in message) == (True, True, False)


def test_a_test_that_is_marked_as_to_do_may_fail():
    assert read((REPORTS / "node-todo.xml").read_bytes()).counts == {"passed": 1, "failed": 0, "skipped": 1}


@pytest.mark.parametrize(
    ("xml", "counts"),
    [
        ('<testsuite tests="5" failures="1" skipped="1"/>', (3, 1, 1)),
        ('<testsuites errors="2"><testsuite><testcase/></testsuite></testsuites>', (1, 2, 0)),
        ('<testsuite errors="1"><error message="no database"/><testcase/></testsuite>', (1, 1, 0)),
        ("<testsuite><testcase><flakyFailure/></testcase></testsuite>", (1, 0, 0)),
        ("<testsuite><testcase><skipped/><error/></testcase></testsuite>", (0, 1, 0)),
        ('<testsuite tests="9"><testcase><skipped/></testcase></testsuite>', (0, 0, 1)),
        ('<testsuite tests="many"/>', (0, 0, 0)),
        ("<testsuite><testcase/></testsuite>".encode("utf-16"), (1, 0, 0)),
    ],
)
def test_a_suites_own_figures_count_only_for_what_it_does_not_list(xml, counts):
    assert tuple(read(xml).counts.values()) == counts


def test_several_files_add_up_and_only_the_first_failures_are_kept_in_whole_words():
    failing = f'<testcase name="a"><failure message="token {"s3cret" * 200}"/></testcase>'
    report = read(f"<testsuite>{failing * 60}</testsuite>", "<testsuite><testcase/></testsuite>")
    assert (report.counts["failed"], report.counts["passed"], report.failing) == (60, 1, ["a: token …"] * 50)


def test_colour_codes_and_stray_bytes_do_not_make_a_report_unreadable():
    xml = b"<testsuite><testcase name='a'><failure>\x1b[31mred&#27;[0m\0 \xff\nnext</failure></testcase></testsuite>"
    assert read(xml).failing == ["a: red \ufffd next"]


@pytest.mark.parametrize("escape", ["#x1B", "[NON-XML-CHAR-0x1B]", "\ufffd"], ids=["pytest", "ctest", "go"])
def test_a_colour_code_that_the_runner_spelt_out_is_dropped(escape):
    message = f"{escape}[91m- 5th{escape}[39;49;00m in a[0m]"
    xml = f"<testsuite><testcase name='a'><failure message='{message}'/></testcase></testsuite>"
    assert read(xml.encode()).failing == ["a: - 5th in a[0m]"]


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        ('<!DOCTYPE a [<!ENTITY x "xx">]><testsuite><testcase name="&x;"/></testsuite>', "DOCTYPE"),
        ('<testsuite><testcase name="&x;"/></testsuite>', "undefined entity"),
        ("<testsuite><testcase/>", "not well-formed"),
        ("", "not well-formed"),
        ("<html/>", "neither JUnit XML nor TRX"),
        ("<testsuite>" * 101, "nested more than 100"),
    ],
)
def test_what_is_not_a_report_is_refused(xml, words):
    with pytest.raises(Unreadable, match=words):
        read(xml)


FILES = {
    "package.json": '{"scripts": {"test": "tsc && jest --passWithNoTests", "all": "jest && node check.js"}}',
    "mvnw": '#!/bin/sh\nexec "$JAVACMD" "$@"\n',
}


def is_idle(command, output):
    data = (REPORTS / f"{output}.txt").read_bytes() if isinstance(output, str) else output
    return ran_no_test(data, lambda: analyze_command(command, FILES.get).commands)


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("go", "go vet ./... && go test ./..."),
        ("cargo", "cargo test --offline"),
        ("ctest", "cmake -B b && cmake --build b && ctest --test-dir b"),
        ("maven", "./mvnw -B test"),
        ("unittest", "python3 -m unittest"),
        ("jest", "npm test"),
        ("vitest", "npx vitest run --passWithNoTests"),
        ("node", "node --test"),
    ],
)
def test_a_runner_that_ran_no_test_is_recognised_unless_anything_else_may_have_tested(tool, command):
    none, some = ((REPORTS / f"{tool}-{each}.txt").read_bytes() for each in ("none", "some"))
    assert is_idle(command, none)
    assert not any(is_idle(command, output) for output in (some, none + some, b""))
    assert not is_idle(f"{command} && ./smoke", none)


def test_dotnet_is_recognised_only_if_no_assembly_ran_a_test():
    none = b"No test is available in /project/a.dll. Make sure that test discoverers are registered.\n"
    assert is_idle("dotnet test", none)
    assert not is_idle("dotnet test", none + b"Passed!  - Failed:     0, Passed:    13, Skipped:     0\n")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat old.log", "go-none"),
        ("pytest", "unittest-none"),
        ("npm run all", "jest-none"),
        ("npm test --workspaces", "jest-none"),
        ("cargo test && cargo run -- selftest", "cargo-none"),
        ("cmake --build b --target check && ctest", "ctest-none"),
        ("cargo test", b"  Running unittests a\n\nrunning 0 tests\n\n  Running tests/own_harness.rs\nall well\n"),
        ("mvn test", b"[INFO] No tests to run.\n[INFO] --- scalatest-maven-plugin:2.0.2:test (test) @ a ---\n"),
    ],
)
def test_doubt_raises_no_alarm(command, output):
    assert not is_idle(command, output)


@pytest.mark.parametrize(
    ("path", "is_used"),
    [
        ("ci/lint.sh", True),
        ("services/conftest.py", True),
        ("requirements.txt", True),
        ("requirements/test.txt", True),
        ("package.json", False),
        ("services/web/conftest.py", False),
        ("services/web/requirements.txt", False),
        ("lint.sh", False),
    ],
)
def test_a_command_uses_its_scripts_and_its_tools_files_in_the_folders_above_it(path, is_used):
    use = analyze_command("sh ../../ci/lint.sh && pytest", {"ci/lint.sh": "grep -q a b\n"}.get, "services/pay")
    assert is_used_by_command(path, use) == is_used
