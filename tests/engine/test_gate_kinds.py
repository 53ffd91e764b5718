"""A new kind of gate is one file in engine/gates/."""

import json

import pytest

from harness import task

MAX_FILES = '''
from .interface import Change, Gate, Verdict


class MaxFilesGate(Gate):
    """Passes if the change touches no more files than its argument."""

    uses = "max-files"

    def check(self, change: Change) -> Verdict:
        if len(change.files) > int(self.arguments[0]):
            return Verdict.with_message("failed", f"{len(change.files)} files are too many")
        return Verdict.with_message("passed", "")
'''


@pytest.fixture
def sordino(site):
    """Sordino with that file added. It is in a second folder of the package, so that other tests do not see it."""
    added = site.folder / "more-gates"
    added.mkdir()
    (added / "max_files.py").write_text(MAX_FILES)
    program = f"import sordino.engine.gates as g, sordino.cli.main as m; g.__path__.append({str(added)!r}); m.main()"
    site.configure(gates=[{"name": "small", "uses": ["max-files", "2"]}, {"name": "tests", "run": "true"}])
    return lambda *arguments: site.call(site.bin / "python", "-c", program, *arguments)


def test_a_new_kind_of_gate_runs_fails_an_attempt_and_verifies(site, sordino):
    plan = site.folder / "plan.yaml"
    plan.write_text(json.dumps({"tasks": [task("few", "touch a b"), task("many", "touch c d e")]}))

    ran = sordino("run", plan, "--json")

    assert (ran.code, ran.states) == (1, {"few": "landed", "many": "failed"}), ran
    assert (ran.task("many")["cause"], ran.task("many")["output"]) == ("gate_failed", "3 files are too many")
    assert ran.task("many")["reason"] == "gate small failed with status 1"
    assert site.tracked() == {"README", "a", "b"}
    assert site.records("landed")[0]["gates"] == ["small", "tests"]
    assert site.records("run.started")[0]["gates"][0]["run"] == "sordino-gate max-files 2"
    assert site.verify(site.state).code == 0
    findings = sordino("replay", "--gates", "--json").json["findings"]
    assert [(each["gate"], each["result"]) for each in findings] == [("small", "skipped"), ("tests", "same")]


def test_without_its_file_the_kind_is_unknown_and_its_recorded_command_passes_nothing(site, sordino):
    refused = site.run(task("a", "touch a"))
    assert (refused.code, "no gate `max-files` is offered" in refused.err) == (2, True), refused

    site.configure(gates={"small": "sordino-gate max-files 2"})
    assert site.run(task("a", "touch a")).task("a")["cause"] == "gate_unable"
