"""The quick set of seeds, and planted bugs that show that the simulation can fail."""

import pytest

from simulation import sweep
from sordino._verify.policy import gate_paths
from sordino._verify.policy.budgets import Meters
from sordino._verify.policy.monitor import PolicyMonitor
from sordino._verify.rules.rechecks import Rechecks
from sordino.engine import journal_writer
from sordino.engine.journal_writer import JournalWriter
from sordino.engine.scheduler import journal, train
from sordino.engine.scheduler.state import Candidate, Task
from sordino.errors import SordinoError
from sordino.evidence import earlier_runs
from sordino.log import content


def test_seeded_runs_keep_every_invariant_through_every_kind_of_fault():
    seen = sweep(0, 200)
    faults = {"crash", "torn log", "torn content", "signal", "drained", "stopped", "conflict", "gate_failed", "budget"}
    assert seen.keys() >= faults | {"rejected", "task.omitted", "task.skipped", "candidate.dropped", "log.recovered"}
    assert seen.keys() >= {
        "gate.rechecked",
        "confirmation.given",
        "rejected before",
        "stale",
        "skipped gate",
        "task.unchanged",
        "continued",
        "changes_requested",
        "reopened",
        "set_aside",
    }


def jobs_before_the_sync(writer):
    jobs, writer._jobs = writer._jobs, []
    return jobs


def forgetting_jobs(writer, *arguments, resume=JournalWriter.resume):
    resume(writer, *arguments)
    writer._jobs = []


def keeping_a_stale_candidate(state, task, onto, propose=train._propose):
    return task.candidate or propose(state, task, onto)


def ignoring_waits(state, event, decide=journal.decide):
    return decide(state, event | {"waits": False} if "recheck" in event else event)


def ignoring_staleness(state, event, decide=journal.decide):
    return decide(state, event | {"waits": False} if "stale" in event else event)


PLANTED = {
    "gates are skipped": (Candidate, "ready", property(lambda self: self.tree is not None), "lands ungated"),
    "no approval is needed": (
        PolicyMonitor,
        "valid_approvals",
        lambda *_, **__: [],
        "lands unapproved|by its own tests|stale env|unseen",
    ),
    "a failed recheck is ignored": (Rechecks, "failed", lambda *_: {}, "denies, or allows"),
    "the train ignores a failed recheck": (journal, "decide", ignoring_waits, "lacks the approvals of changed_tests"),
    "the train ignores a stale environment": (
        journal,
        "decide",
        ignoring_staleness,
        "lacks the approvals of.*stale_env",
    ),
    "a chat asks nobody": (Task, "is_chat", False, "did not choose"),
    "any gate may be skipped": (gate_paths, "touches", lambda *_: False, "a gate that it concerns"),
    "a retry forgets its requesters": (
        earlier_runs,
        "all_requesters",
        lambda *_: [],
        "author's approval|no longer a req",
    ),
    "a retry forgets rejections": (
        earlier_runs.EarlierRejections,
        "bearing_on",
        lambda *_: [],
        "a rejected change lands|this change was rejected",
    ),
    "a stale candidate is kept": (train, "_propose", keeping_a_stale_candidate, "the verifier says|does not build"),
    "budgets are ignored": (Meters, "exhausted", lambda *_: None, "a budget is passed"),
    "acting before recording": (JournalWriter, "jobs", jobs_before_the_sync, "before its record is durable"),
    "resume repeats an attempt": (journal_writer, "interrupted_result", lambda *_: None, "paid for twice|KeyError"),
    "resume forgets a lost call": (journal_writer, "lost_replies", lambda *_: [], "not counted|no recorded reply"),
    "resume forgets its jobs": (JournalWriter, "resume", forgetting_jobs, "neither ends"),
    "torn content stays": (content, "cut_torn_end", lambda *_: None, "is damaged"),
}


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_found(monkeypatch, bug):
    *place, found_by = PLANTED[bug]
    monkeypatch.setattr(*place)
    with pytest.raises((AssertionError, SordinoError), match=found_by):
        sweep(1, 400)
