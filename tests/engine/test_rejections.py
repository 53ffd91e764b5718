"""What people are told of a rejection in another run, and who may take back one that was made with no key."""

import json
import zipfile

import pytest

from engine.test_groups import APP, LIB, group  # noqa: F401 - a fixture
from engine.test_independence import DEPLOY, as_nobody, office
from freeze import PLACE
from harness import task
from office import ME, resume, sign

CHEAT = task("a", "echo bad > v; echo true > check.sh")
JUDGED = {"v": "good\n", "check.sh": "grep -q good v\n"}


@pytest.fixture
def declined(site):
    """Return the words for a rejection that this account made with no key."""
    site.commit(JUDGED)
    site.configure(gates={"tests": "sh check.sh"})
    run = site.run(CHEAT).json["run"]
    assert (site.sordino("reject", "latest", "a").code, resume(site).code) == (0, 1)
    return f"{ME} rejected this same change with no key, as task a of run {run}"


def test_a_rejection_with_no_key_is_shown_and_only_its_account_can_confirm(site, declined):
    out = site.sordino("retry", "latest").out
    assert (declined in out, "waits for confirmation" in out, "approv" in out) == (True, True, False), out
    for command in (["status"], ["review", "latest", "a"], ["show", "latest", "a"]):
        assert declined in site.sordino(*command).out
    refusal = as_nobody(site, "confirm", "latest", "a")
    assert (refusal.code, "so nobody cannot confirm it" in refusal.err) == (2, True), refusal
    assert len(site.records("confirmation.given")) == 1
    assert site.sordino("confirm", "latest", "a").code == 0
    for out in (site.sordino("resume").out, site.sordino("status").out):
        assert f"{declined}, and took that back by confirming it" in out
    assert (site.read("v"), site.verify(site.state).code) == ("bad\n", 0)


def test_rejecting_it_too_does_not_let_another_account_confirm(site, declined):
    site.sordino("retry", "latest")
    assert (as_nobody(site, "reject", "latest", "a").code, resume(site).code) == (0, 1)
    assert (site.sordino("retry", "latest").code, as_nobody(site, "confirm", "latest", "a").code) == (3, 2)


def test_a_rejection_with_no_key_is_shown_where_the_change_does_not_wait(site, declined):
    ran = site.run(CHEAT | {"changes_tests": True})
    assert (ran.code, declined in ran.err, declined in site.sordino("status").out) == (0, True, True), ran


def test_another_version_shows_it_and_anyone_may_confirm_that(site, declined):
    site.run(task("a", "echo worse > v; echo true > check.sh"))
    assert declined.replace("this same change", "an earlier version") in site.sordino("review", "latest", "a").out
    assert as_nobody(site, "confirm", "latest", "a").code == 0


def test_whoever_is_still_needed_is_named_and_the_evidence_says_that_they_took_it_back(site):
    run = office(site).run(task("a", DEPLOY)).json["run"]
    sign(site, "second", verb="reject")
    site.run(task("a", DEPLOY))
    sign(site, "first")
    for command in (["review", "latest", "a"], ["show"]):
        [line] = (line for line in site.sordino(*command).out.split("\n") if "rejected: " in line)
        assert line.endswith("or an override; still needs second")
    for command in ("status", "resume"):
        assert "a still needs the approval of second" in site.sordino(command).out
    sign(site, "second")
    words = f"second rejected this same change, as task a of run {run}, and took that back by approving it"
    assert resume(site).task("a")["cautions"] == [words]
    site.sordino("export", "-o", "../pack.zip")
    exceptions = site.verify("../pack.zip", "--summary").json["summary"]["exceptions"]
    assert [each["text"] for each in exceptions if each["type"] == "rejected_before"] == [f"task a: {words}"]
    with zipfile.ZipFile(site.folder / "pack.zip") as pack:
        assert words in pack.read("changes.csv").decode()


def test_an_override_is_never_called_an_approval(site):
    office(site).run(task("a", DEPLOY))
    sign(site, "chief", "a", "--override", "--reason", "An outage")
    assert site.sordino("status", "--json").task("a")["decision"] == "overridden"
    for command in (["status"], ["review", "latest", "a"], ["show"]):
        out = site.sordino(*command).out
        assert ("overridden by chief, and not yet landed" in out, "approved" in out) == (True, False), out
    site.sordino("export", "-o", "../pack.zip")
    with zipfile.ZipFile(site.folder / "pack.zip") as pack:
        assert "It was overridden." in pack.read("report.html").decode()


def test_a_rejection_that_came_after_the_approval_shows_at_once(site):
    other = office(site).run(task("a", DEPLOY)).json["run"]
    site.run(task("a", DEPLOY))
    sign(site, "first")
    assert site.sordino("reject", other, "a", "--key", site.home / "second", "--reason", "Unsafe").code == 0
    for command in (["status"], ["show"], ["review", "latest", "a"]):
        out = site.sordino(*command).out
        assert "not yet landed, but second rejected the same change elsewhere" in out
        assert f"second rejected this same change, as task a of run {other}" in out
    assert "the reason that second gave: Unsafe" in out
    assert "rejected this same" not in site.sordino("status", other).out
    assert resume(site).code == 3


def test_a_run_under_the_first_rules_shows_a_rejection_that_it_does_not_list(thawed):
    old = thawed.sordino("status", "--json").json["run"]
    (thawed.folder / "plan.yaml").write_text(json.dumps({"tasks": [task("again", DEPLOY)]}))
    assert thawed.sordino("run", PLACE / "plan.yaml").code == 3
    key = ("--key", PLACE / "home/first")
    assert thawed.sordino("reject", "latest", "again", *key).code == 0
    words = "first rejected this same change, as task again"
    assert all(words in thawed.sordino(*command).out for command in (["review", old, "waits"], ["status", old]))
    assert thawed.sordino("approve", old, "waits", *key).code == 0
    out = thawed.sordino("resume", old).out
    assert (words in out, "and took that back by approving it" in out) == (True, True), out


def test_latest_finds_a_task_in_any_repository_of_the_plan(group):  # noqa: F811
    group.commit(JUDGED)
    group.configure(gates={"tests": "sh check.sh"})
    assert group.go(LIB | {"prompt": f"{LIB['prompt']}; {CHEAT['prompt']}"}, APP).code == 3
    assert [group.sordino(command, "latest", "api").code for command in ("review", "show", "confirm")] == [0, 0, 0]
    assert group.again().states == {"api": "landed", "use": "landed"}
