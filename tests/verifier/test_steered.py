"""Chats, follow-ups and requests for changes, where the tamper table has no row for them."""

import pytest

import histories
from office import first
from sordino_verify.core.notes import VerifierKey
from sordino_verify.trust import Trust
from sordino_verify.verify import verify


@pytest.fixture
def judge(tmp_path, tmp_path_factory):
    evidence = histories.steered(tmp_path_factory.getbasetemp())

    def judged(edit=lambda _: None, hidden=()):
        pack = evidence.pack(evidence.edited(edit), hidden=[evidence.runs[name] for name in hidden])
        (tmp_path / "pack.zip").write_bytes(pack)
        return verify(tmp_path / "pack.zip", Trust([VerifierKey.parse(evidence.key)]))

    return judged


def test_a_takeover_is_not_checkable_where_the_retried_run_is_hidden(judge):
    assert judge().checks["takeovers"][0] == "proven"
    result = judge(hidden=["first"])
    assert (result.verdict, result.checks["takeovers"][0]) == ("verified", "not checkable")


@pytest.mark.parametrize("field", [{"review": True}, {"steered": "chat"}, {"revised": True}])
def test_version_1_of_the_rules_has_none_of_it(tmp_path, field):
    evidence, kind = histories.frozen(), "run.started" if "review" in field else "task.planned"
    (tmp_path / "pack.zip").write_bytes(evidence.pack(evidence.edited(lambda log: first(log, kind).update(field))))
    assert "rule `lifecycle`" in verify(tmp_path / "pack.zip", Trust([VerifierKey.parse(evidence.key)])).failure.reason
