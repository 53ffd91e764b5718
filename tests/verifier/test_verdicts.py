"""The log takes only what a verifier can read, and the verifier says no more than it found."""

import pytest

from engine.test_groups import APP, LIB, GroupSite
from harness import Site, task
from office import first, forged_failure
from sordino.engine.context.outcomes import process_fields
from sordino.errors import SordinoError
from sordino.log.content import Content
from sordino.log.writer import Log
from sordino.sandbox.launcher import Outcome
from sordino_verify.result import CHECKS

FINISHED = {"type": "gate.finished", "run": "r", "candidate": 1, "gate": "tests", "result": "failed", "exit": 1}
FINISHED |= {"ms": 1, "output": "0" * 64, "output_bytes": 0, "cut": False}


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    "wrong",
    [
        {"exit": -9},
        {"ms": 0.5},
        {"gate": "two words"},
        {"result": None},
        {"worker": 7},
        {"extra": 0.5},
        {"extra": b"bytes"},
        {"extra": "\ud800"},
        {"extra": nested(20)},
        {"extra": "x" * (4 << 20)},
        {"time": "yesterday"},
        {"type": "gate.misspelt"},
    ],
    ids=lambda wrong: ascii(wrong)[:30],
)
def test_a_malformed_record_is_refused_before_it_is_queued_and_the_log_goes_on(tmp_path, wrong):
    site = Site(tmp_path)
    with Log(site.state) as log:
        log.submit({"type": "key.revoked", "key": "before", "user": "u"})
        with pytest.raises(SordinoError, match="record was not written"):
            log.submit(FINISHED | wrong)
        log.append({"type": "key.revoked", "key": "after", "user": "u"})
        log.checkpoint()
    assert [record["key"] for record in site.records("key.revoked")] == ["before", "after"]
    assert site.verify(site.state).code == 0


def test_a_plugins_exit_status_for_a_signal_is_recorded_as_a_shell_would_give_it(tmp_path):
    assert process_fields(Outcome(exit=-9), Content(tmp_path, "r"))["exit"] == 137


def test_a_landing_with_no_gate_is_not_said_to_have_passed_any(site):
    site.run(task("a", "touch a"))
    said = site.verify(site.state).json["checks"]["rules"]["detail"]
    assert ("NO GATE checked 1 of 1 landing" in said, "passed" in said) == (True, False)
    ran = site.run(task("b", "touch b", approval={}))
    assert ("b: waits for approval" in ran.err, "passed" in ran.err) == (True, False)


def test_every_check_that_can_be_proven_can_be_required(sample):
    checks = sample.site.verify(sample.whole).json["checks"]
    proven = [name for name, check in checks.items() if check["result"] == "proven"]
    assert {"endpoints", *proven} <= set(proven) & set(CHECKS)
    assert sample.site.verify(sample.whole, *(word for name in proven for word in ("--require", name))).code == 0


def test_a_clean_run_across_repositories_has_no_exception(tmp_path):
    group = GroupSite(tmp_path)
    for site in group.sites.values():
        site.configure({"tests": "true"})
    assert group.go(LIB, APP).code == 0
    assert group.verify(group.state, "--summary").json["summary"]["exceptions"] == []


def test_a_landing_cannot_escape_the_check_of_its_lineage_by_naming_the_next_ones_commit(site):
    assert site.run(task("a", "touch a"), task("b", "touch b", needs=["a"])).code == 0

    def name_one_commit(records):
        commit = first(records, "landed", task="b")["commit"]
        first(records, "landed", task="a")["commit"] = commit
        first(records, "attempt.started", task="b")["base"] = commit
        for kind in ("landing", "landed"):
            first(records, kind, task="b")["parent"] = commit

    assert "that of an earlier landing" in forged_failure(site, name_one_commit)
