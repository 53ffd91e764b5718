"""Nobody approves their own change, and a rejection is not forgotten."""

import json
import zipfile

import pytest

from harness import task
from office import AS_NOBODY, ME, first, forged_failure, govern, people, resume, sign
from sordino_verify.policy.approvals import Approvals

DEPLOY = "mkdir -p deploy && echo 1 > deploy/a"
RULE = {"paths": ["deploy/**"], "role": "reviewer"}


def office(site, **more):
    staff = people(site, requester="reviewer", first="reviewer", second="reviewer", chief="chief", nobody="")
    roles = {"reviewer": {}, "chief": {"may": ["override"]}}
    govern(site, people=staff, roles=roles, approvals=[RULE], **more)
    return site


def as_nobody(site, *arguments):
    return site.checked(site.start(*AS_NOBODY, site.bin / "sordino", *arguments, "--json"))


def report(site, *run):
    assert site.sordino("export", *run, "-o", "../pack.zip").code == 0
    with zipfile.ZipFile(site.folder / "pack.zip") as pack:
        return pack.read("report.html").decode()


def check(site, name, evidence=None):
    return site.verify(evidence or site.state).json["checks"][name]["result"]


def last(records, kind):
    return first(reversed(records), kind)


def test_whoever_wrote_the_prompt_cannot_approve_after_someone_else_retries_it(site):
    assert office(site).run(task("a", f"test -e ready && {DEPLOY}")).code == 1
    assert as_nobody(site, "retry", "latest").code == 1
    site.commit({"ready": ""})
    assert as_nobody(site, "retry", "latest").code == 3
    assert f"also asked for by {ME}" in site.sordino("review", "latest", "a").out
    refusal = sign(site, "requester")
    assert (refusal.code, "asked for the run that this one retries" in refusal.err) == (2, True)
    assert (sign(site, "first").code, resume(site).task("a")["independent"]) == (0, True)
    assert site.verify(site.state, "--require", "independence").code == 0
    assert "no longer a requester" in forged_failure(
        site, lambda records: last(records, "run.started").pop("requesters")
    )
    assert "not in the log" in forged_failure(site, lambda r: last(r, "run.started")["retries"].update(run="other"))


@pytest.mark.parametrize("shipped", ["regulated", "strict"])
def test_an_account_that_could_be_an_approvers_starts_no_run(site, shipped):
    staff = people(site, first="reviewer", second="reviewer")
    govern(site, {"gates": {"tests": "true"}}, extends=shipped, people=staff)
    ran = site.run(task("a", DEPLOY))
    assert (ran.code, f"the account {ME} matches nobody" in ran.err, site.records("run.started")) == (2, True, [])
    govern(site, extends=shipped, people=staff, require_independence=False)
    assert "always requires it" in site.run(task("a", DEPLOY)).err
    for known in (
        staff | {"me": {"account": ME}},
        {name: person | {"account": name} for name, person in staff.items()},
    ):
        govern(site, {"gates": {"tests": "true"}}, extends=shipped, people=known)
        assert site.run(task("a", DEPLOY)).code == 3
    assert "could be an approver's" in forged_failure(site, lambda r: first(r, "run.started").update(user="stranger"))


def test_the_sites_policy_requires_it_of_a_repository_that_has_its_own(site):
    site.profile(policy="site.yaml")
    (site.state / "site.yaml").write_text(
        json.dumps({"extends": "regulated", "people": people(site, first="reviewer")})
    )
    govern(site, deny_paths=["x"])
    assert "matches nobody" in site.run(task("a", DEPLOY)).err


def test_under_another_policy_the_evidence_says_that_independence_is_unproven(site):
    govern(site, people=people(site, first="reviewer"), approvals=[RULE])
    site.run(task("a", DEPLOY))
    ran = (sign(site, "first"), resume(site))[1]
    assert (ran.task("a")["independent"], "independence is unproven" in ran.err) == (False, True)
    assert (check(site, "independence"), site.verify(site.state, "--require", "independence").code) == (
        "not checkable",
        1,
    )
    assert "independence is unproven: first approved it" in report(site)
    receipt = site.verify(next(site.state.glob("receipts/*.cose"))).json["checks"]["receipts"]["detail"]
    assert "approved by first; independence is unproven" in receipt
    assert "misreports `independent`" in forged_failure(site, lambda r: first(r, "landed").update(independent=True))


def test_a_throwaway_key_cannot_approve_dropping_a_policy_that_asks_for_approvals(site):
    site.configure(policy="regulated")
    site.git("add", "sordino.yaml")
    site.git("commit", "-qm", "Configure")
    ran = site.run(task("a", "echo '{}' > sordino.yaml"))
    assert (ran.code, "nobody under the policy's `people` can give" in ran.err) == (3, True)
    assert "lists nobody with the key" in sign(site, "throwaway").err
    assert "needs a signed approval" in site.sordino("confirm", "latest", "a").err
    assert (site.sordino("reject", "latest", "a").code, resume(site).states) == (0, {"a": "failed"})


def test_the_verifier_refuses_an_unlisted_key_under_such_a_policy_but_not_under_the_first_rules(site):
    site.run(task("a", "touch a", approval={}))
    assert (sign(site, "throwaway").code, resume(site).code, check(site, "independence")) == (0, 0, "not checkable")
    signed, started = site.records("approval.signed")[0], site.records("run.started")[0]
    plan, origin = site.records("task.planned")[0], site.records()[0]["origin"]
    asked = {"rules": ["task"], "change": signed["change"], "rejections": []}

    def signer(rules):
        governed = started | {"rules": rules, "policy": {"approvals": [RULE]}}
        return Approvals(origin, governed, plan).signer(signed, asked, signed["time"])

    assert signer(1)["person"] is None
    with pytest.raises(ValueError, match="lists nobody"):
        signer(2)


@pytest.fixture
def rejected(site):
    office(site).run(task("a", DEPLOY + "; cat version >> deploy/a || true"))
    assert sign(site, "second", "a", "--reason", "Unsafe", verb="reject").code == 0
    return site


def test_a_decision_shows_at_once_while_the_run_is_still_paused(rejected):
    site, said = rejected, "rejected by second: Unsafe"
    shown = site.sordino("status", "--json").task("a")
    assert (shown["decision"], shown["needs_approval"], shown["reason"]) == ("rejected", False, said)
    for command in (["status"], ["review", "latest", "a"], ["show"], ["show", "latest", "a"]):
        out = site.sordino(*command).out
        assert (said in out, "sordino approve" in out, "waiting for approval" in out) == (True, False, False), out
    assert ("✗ rejected" in (page := report(site)), "It waits" in page) == (True, False)
    site.run(task("b", "mkdir deploy; touch deploy/b"))
    sign(site, "first", "b")
    assert site.sordino("status", "--json").task("b")["decision"] == "approved"
    for command in (["status"], ["review", "latest", "b"]):
        assert "approved, and not yet landed" in site.sordino(*command).out
    assert "It was approved." in report(site, "latest")


def test_the_same_bytes_stay_rejected_until_whoever_rejected_them_approves(rejected):
    site = rejected
    assert (resume(site).code, site.sordino("retry", "latest").code) == (1, 3)
    shown = site.sordino("review", "latest", "a").out
    assert ("second rejected this same change" in shown, "the reason that second gave: Unsafe" in shown) == (True, True)
    assert (sign(site, "first").json["enough"], resume(site).code, site.tracked()) == (False, 3, {"README"})
    assert (sign(site, "second").json["enough"], resume(site).code) == (True, 0)
    assert "second rejected this same change" in report(site, "latest")
    assert (check(site, "rejections"), check(site, "rejections", "../pack.zip")) == ("proven", "not checkable")

    def forget(records):
        records.remove(last(records, "approval.signed"))
        last(records, "approval.signed")["enough"] = True
        for record in records:
            if record.pop("rejections", None):
                record["rules"] = ["approvals.1"]
            record.get("approvals", [])[1:] = []

    def invent(records):
        listed = last(records, "policy.decided")["rejections"]
        listed.append(listed[0] | {"change": "0" * 64})

    assert "its decision leaves that out" in forged_failure(site, forget)
    assert "does not have" in forged_failure(site, invent)
    assert "lacks the approvals" in forged_failure(site, lambda r: r.remove(last(r, "approval.signed")))


def test_a_new_plan_and_a_looser_policy_do_not_get_them_past_it_and_an_override_does(rejected):
    site = rejected
    govern(site, people=people(site, first="", chief="chief"), roles={"chief": {"may": ["override"]}})
    assert (site.run(task("again", DEPLOY)).code, sign(site, "first", "again").json["enough"]) == (3, False)
    assert sign(site, "chief", "again", "--override", "--reason", "An outage").json["enough"] is True
    assert resume(site).code == 0


def test_an_approval_from_before_the_rejection_does_not_lift_it(site):
    waiting = office(site).run(task("a", DEPLOY)).json["run"]
    sign(site, "second")
    site.run(task("other", DEPLOY))
    sign(site, "second", "other", verb="reject")
    assert site.checked(site.start(site.bin / "sordino", "resume", waiting, "--json")).code == 3


def test_a_requester_who_withdrew_can_take_that_back_but_does_not_count(site):
    office(site).run(task("a", DEPLOY))
    assert (sign(site, "requester", verb="reject").code, resume(site).code) == (0, 1)
    assert (site.sordino("retry", "latest").code, sign(site, "requester").json["enough"]) == (3, False)
    assert sign(site, "first").json["enough"] is True
    assert [signed["person"] for signed in resume(site).task("a")["approvals"]] == ["first"]


def test_a_changed_version_shows_the_earlier_rejection(rejected):
    site = rejected
    resume(site)
    site.commit({"version": "2\n"})
    assert "second rejected an earlier version" in site.sordino("retry", "latest").out
    assert "Unsafe" in site.sordino("review", "latest", "a").out
    assert (sign(site, "first").json["enough"], resume(site).code) == (True, 0)
    assert "second rejected an earlier version" in report(site, "latest")
    assert "cautions" not in site.run(task("a", "touch unrelated")).task("a")
