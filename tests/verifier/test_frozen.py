"""What a release stored still verifies, opens and resumes. `freeze.py` made the files, with the released code."""

import json

from freeze import PLACE
from harness import task
from thawed import FROZEN

TYPES = """
genesis trust.granted log.recovered key.rotated key.revoked hmac.rotated content.erased policy.adopted token.issued
group.delivered forge.published token.revoked wheelhouse.audited seal run.started task.planned attempt.started
model.request model.reply door.refused door.warned door.tripped agent.restarted mirror.reached agent.finished
candidate.proposed policy.decided candidate.built candidate.dropped gate.started gate.finished review.request
review.reply review.opinion approval.requested approval.signed approval.settled attempt.failed task.failed task.skipped
task.omitted landing landed delivery.started delivery.finished run.stopping run.paused run.resumed run.stopped
run.finished
"""
POLICY_KEYS = """
people roles deny_paths required_gates gates max_change approvals protect_config budgets seats cards secrets breaker
growth anomalies sign_commits require_sinks
"""


def test_the_frozen_evidence_has_every_type_of_record_and_verifies(thawed):
    assert {record["type"] for record in thawed.records()} == set(TYPES.split())
    checks = ("rules", "lineage", "isolation", "budgets", "groups", "anomalies")
    required = [word for name in checks for word in ("--require", name)]
    for evidence in (thawed.state, f"{FROZEN}.zip"):
        found = thawed.verify(evidence, "--summary", "--repo", PLACE / "repo", *required)
        assert found.code == 0, found
        assert found.json["landed"] == len(thawed.records("landed")) > 10
    receipts = list(thawed.state.glob("receipts/*.approved.cose"))
    assert "approved by first; approved by second" in thawed.verify(*receipts).json["checks"]["receipts"]["detail"]


def test_the_frozen_state_folder_opens(thawed):
    governed = thawed.records("approval.signed")[0]["run"]
    assert thawed.sordino("status", governed, "--json").states == {
        "approved": "landed",
        "rejected": "failed",
        "urgent": "landed",
        "denied": "failed",
        "grows": "landed",
    }
    shown = thawed.sordino("show", governed, "grows", "--json").json
    assert (shown["conversation"]["turns"][0]["text"], "+done" in shown["diff"]) == ("size 1", True)
    assert "approved" in thawed.sordino("blame", "auth/approved").out
    assert len(thawed.sordino("show", "--json").json["tasks"]) == 3
    assert thawed.records("token.issued")[0]["token"] in thawed.sordino("tokens", "list", "--json").out
    assert thawed.sordino("replay", governed, "--json").code == 0
    restored = thawed.sordino("restore", "share", "-o", PLACE / "restored", "--key", f"{FROZEN}.key")
    assert restored.code == 0, restored


def test_the_frozen_run_is_approved_and_resumed_and_a_new_run_joins_its_log(thawed):
    assert "+1" in thawed.sordino("review", "latest", "waits").out
    assert thawed.sordino("approve", "latest", "waits", "--key", PLACE / "home/first").code == 0
    ran = thawed.sordino("resume", "--json")
    assert (ran.code, ran.states) == (0, {"waits": "landed", "after": "landed", "free": "landed"}), ran
    assert (thawed.read("copy"), len(thawed.records("policy.adopted"))) == ("1\n", 1)
    (thawed.folder / "plan.yaml").write_text(json.dumps({"tasks": [task("new", "touch new")]}))
    assert thawed.sordino("run", PLACE / "plan.yaml").code == 0
    assert thawed.sordino("export", "-o", PLACE / "new.zip").code == 0
    found = thawed.verify(PLACE / "new.zip", "--since", f"{FROZEN}.zip", "--repo", PLACE / "repo")
    assert found.code == 0, found


def test_the_frozen_policies_have_every_key_of_their_release(thawed):
    keys = {key for started in thawed.records("run.started") for key in started["policy"]}
    assert keys == set(POLICY_KEYS.split())
