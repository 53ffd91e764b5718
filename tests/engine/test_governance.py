"""Roles, seats and the site's policy."""

import json

import pytest

from caller import PYTHON
from harness import SHELL, task, wait_for
from office import AS_NOBODY, ME, first, forged_failure, govern, people, resume, sign


def as_nobody(site, *arguments):
    (site.folder / "plan.yaml").write_text(json.dumps({"tasks": [task("a", "date +%N >> nobody")]}))
    return site.call(*AS_NOBODY, site.bin / "sordino", *arguments)


def site_policy(site, **rules):
    site.profile(policy="site.yaml")
    (site.state / "site.yaml").write_text(json.dumps(rules))


ALL = {"boss": {"may": ["run", "export", "administer"]}}


def test_only_a_role_that_may_runs_exports_or_erases_a_run(site):
    govern(site, people=people(site, requester="boss"), roles=ALL)
    run = site.run(task("a", "touch a")).json["run"]
    for right, command in {
        "run": ["run", "../plan.yaml"],
        "export": ["export", "-o", "../p.zip"],
        "administer": ["erase", run],
    }.items():
        ran = as_nobody(site, *command)
        assert (ran.code, f"nobody has no role that may {right}" in ran.err) == (2, True), ran
    assert [site.sordino(*command).code for command in (["export", run, "-o", "../p.zip"], ["erase", run])] == [0, 0]
    for kind in ("run.started", "seal", "content.erased"):
        assert "rule `roles`" in forged_failure(
            site, lambda records, kind=kind: first(records, kind).update(user="nobody")
        )


@pytest.mark.parametrize("limit", [{"agents": ["aider"]}, {"models": ["other"]}, {"endpoints": ["other"]}])
def test_a_role_is_held_to_its_agents_models_and_endpoints(site, endpoint, limit):
    config, staff = {"agents": {"python": PYTHON}, "endpoints": endpoint.config()}, people(site, requester="dev")
    allowed = {"may": ["run"], "agents": ["python"], "models": ["scripted"], "endpoints": [endpoint.url + "/v1"]}
    govern(site, config, people=staff, roles={"dev": allowed | limit, "unheld": allowed})
    assert "no role of requester may use the agent python with scripted" in site.run(task("a", "open('a', 'w')")).err
    govern(site, config, people=staff, roles={"dev": allowed})
    assert site.run(task("a", "open('a', 'w')")).code == 0
    assert "rule `roles`" in forged_failure(site, roles={"dev": allowed | limit})


def test_the_sites_policy_is_on_the_record_and_only_an_administrator_changes_it_or_the_keys(site, endpoint):
    staff = people(site, requester="boss dev") | {"nobody": {"roles": ["dev"]}}
    rules = {"people": staff, "roles": ALL | {"dev": {"may": ["run"]}}, "deny_paths": ["x"]}
    site_policy(site, **rules)
    assert (site.run(task("a", "touch x")).task("a")["cause"], as_nobody(site, "run", "../plan.yaml").code) == (
        "denied",
        0,
    )
    site.configure(endpoints=endpoint.config(), trust=False)
    for command in ("keys rotate", "keys rotate --hmac", "keys hmac -o ../k", "init --trust", "export -o ../p.zip"):
        assert "under the site's policy" in as_nobody(site, *command.split()).err, command
    site.configure()
    (site.state / "profile.yaml").unlink()
    assert "sordino policy adopt" in as_nobody(site, "run", "../plan.yaml").err
    site_policy(site, **rules | {"deny_paths": ["y"]})
    assert [as_nobody(site, "policy", "adopt").code, site.sordino("policy", "adopt").code] == [2, 0]
    assert (site.sordino("keys", "rotate", "--hmac").code, len(site.records("policy.adopted"))) == (0, 2)
    assert site.verify(site.state).code == 0
    assert "looser than the site's" in forged_failure(site, deny_paths=[])
    assert "rule `roles`" in forged_failure(site, lambda records: records[-2].update(user="nobody"))
    assert "rule `roles`" in forged_failure(site, lambda records: records[-1].update(user="nobody"))


def test_a_run_that_waits_does_not_outlive_the_sites_policy(site):
    rules = {"people": people(site, first="lead"), "approvals": [{"paths": ["x"], "role": "lead"}]}
    site_policy(site, **rules)
    assert site.run(task("a", "touch x")).code == 3
    site_policy(site, deny_paths=["x"])
    assert site.sordino("policy", "adopt").code == 0
    assert all("policy has changed" in ran.err for ran in (sign(site, "first"), resume(site)))

    def resume_anyway(records):
        records.append(first(records, "run.started") | {"type": "run.resumed"})

    assert "looser than the site's" in forged_failure(site, resume_anyway)


@pytest.mark.parametrize("text", ["", "endpoints:\n", "mounts:\n", "policy: absent.yaml\n"])
def test_a_profile_that_has_lost_its_pins_is_refused(site, text):
    site.profile()
    (site.state / "profile.yaml").write_text(text)
    assert site.sordino("profile", "show").code == 2


def test_a_repository_can_add_to_the_sites_policy_and_never_take_from_it(site):
    site_policy(site, deny_paths=["x"], max_change={"files": 2}, secrets={"changes": True})
    looser = {"max_change": {"files": 3}, "people": {"one": {}}, "protect_config": False, "cards": []}
    for rules in [
        *({key: value} for key, value in looser.items()),
        {"secrets": {"changes": False}},
        {"secrets": {"allow": ["a"]}},
    ]:
        govern(site, **rules)
        assert "would loosen or replace" in site.sordino("policy", "check").err, rules
    govern(site, deny_paths=["y"], max_change={"files": 1})
    ran = site.run(*(task(name, f"touch {name.replace('-', ' ')}") for name in ("x", "y", "a-b", "c")))
    assert [name for name, state in ran.states.items() if state == "landed"] == ["c"]
    assert site.verify(site.state, "--policy", site.records("policy.adopted")[0]["policy_digest"]).code == 0


def test_seats_cap_the_people_and_the_agents_and_a_killed_run_gives_its_own_back(site):
    govern(site, {"agents": {"shell": SHELL}, "mounts": [str(site.signals)]}, seats={"people": 1, "agents": 3})
    held = []
    for jobs in (2, 4):
        held.append(site.launch(task("a", site.until("never")), jobs=jobs))
        wait_for(lambda: len(site.records("attempt.started")) == len(held))
    assert [record["jobs"] for record in site.records("run.started")] == [2, 1]
    assert "`seats` are all taken" in site.run(task("a", "touch a")).err
    seats = site.sordino("governance", "--json").json["seats"]
    assert seats == {"people": {"taken": 1, "limit": 1}, "agents": {"taken": 3, "limit": 3}}
    for process in held:
        process.kill()
        site.finish(process)
    assert (site.run(task("a", "touch a")).code, len(site.records("run.stopped", cause="lost"))) == (0, 2)
    assert "`seats` are all taken" in as_nobody(site, "run", "../plan.yaml").err
    assert "rule `seats`" in forged_failure(site, seats={"agents": 2})
    assert "rule `seats`" in forged_failure(
        site, lambda records: first(records, "run.started", jobs=1).update(user="nobody")
    )
    site.sordino("export", "latest", "-o", "../p.zip")
    results = [site.verify(path).json["checks"]["budgets"]["result"] for path in (site.state, "../p.zip")]
    assert results == ["proven", "not checkable"]


def test_governance_prints_roles_budgets_and_seats(site):
    govern(site, people=people(site, requester="boss"), roles=ALL, budgets={"month": {"cost": "2.5", "tokens": 9000}})
    site.run(task("a", "touch a"))
    out = site.sordino("governance").out
    expected = ["may run: requester", "may override: nobody", "each month: 9,000 tokens and cost 2.500000"]
    assert all(words in out for words in [*expected, f"{ME} has spent 0 tokens", "people: 1 taken, of any number"]), out
