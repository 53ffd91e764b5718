"""The bandit learns from real runs, keeps to the policy, and replays."""

import json
from collections import Counter

import forger
from harness import SHELL, task
from office import govern, people, resume, sign
from sordino.engine.scheduler.bandit import bandit


def arm(name, wins=0, losses=0, cost=None):
    return {"agent": name, "wins": wins, "losses": losses, "other_wins": 0, "other_losses": 0, "cost": cost}


def firsts(*arms):
    return Counter(bandit({"seed": str(seed), "arms": arms})[0] for seed in range(300))


def test_it_explores_at_first_then_weighs_success_against_cost():
    assert min(firsts(arm("a"), arm("b")).values()) > 120
    assert firsts(arm("cheap", 40, 10, 1), arm("dear", 49, 1, 20))["cheap"] == 300
    assert firsts(arm("cheap", 1, 49, 1), arm("dear", 49, 1, 20))["dear"] > 290
    assert bandit({"seed": "0", "arms": [arm("a", 5, 5, 1), arm("b", 1, 900, 1), arm("c", 900, 1, 90)]}) == list("acb")


def test_it_learns_within_the_policy_and_a_changed_choice_fails_replay(site):
    agents = {"idle": {"command": ["true"]}, "shell": SHELL, "barred": SHELL}
    roles = {"default": {"router": "bandit", "use": [{"agent": name} for name in agents]}}
    rights = {"dev": {"may": ["run", "administer"], "agents": ["idle", "shell"]}}
    govern(site, {"agents": agents, "roles": roles}, people=people(site, requester="dev"), roles=rights)
    teaching = [task(f"{name}{n}", f"touch {name}{n}", agent=name) for n in range(6) for name in ("idle", "shell")]
    site.run(*teaching)
    tasks = [task(f"t{n}", f"echo 1 >> t{n}", attempts=2) for n in range(10)]
    runs = [site.run(*tasks).json["run"] for _ in range(2)]
    planned = site.records("task.planned", run=runs[1])
    [idle, shell] = planned[0]["routing"]["arms"]
    assert (idle["other_losses"], idle["wins"], shell["other_wins"], shell["wins"]) == (6, 0, 6, 10)
    assert sum(record["agent"] == "shell" for record in planned) >= 9
    assert len({site.sordino("replay", run, "--json").json["graph"] for run in runs}) == 1
    records = site.records()
    routing = next(record for record in records if record == planned[0])["routing"]
    routing["arms"] = [
        arm(name, *counts)
        for name, counts in zip(planned[0]["escalation"] + [planned[0]["agent"]], [(60, 0), (0, 60)], strict=True)
    ]
    forger.rewrite(site.state, records)
    assert "the router decides otherwise" in json.dumps(site.sordino("replay", "--json").json)


def test_it_routes_a_goals_tasks_and_those_of_a_retry_and_a_resume_keeps_its_choice(site, endpoint):
    endpoint.script = lambda x: x.say(json.dumps({"tasks": [{"id": "a", "prompt": "cp ready a"}]}))
    roles = {"default": {"router": "bandit", "use": [{"agent": "one"}, {"agent": "two"}]}}
    config = {"agents": {"one": SHELL, "two": SHELL}, "roles": roles, "endpoints": endpoint.config()}
    govern(site, config, people=people(site, lead="lead"), approvals=[{"paths": ["a"], "role": "lead"}])
    assert site.sordino("-g", "Copy.", "--json").states == {"a": "failed"}
    site.commit({"ready": "x"})
    assert site.sordino("retry", "latest", "--json").states == {"a": "waiting"}
    assert (sign(site, "lead").code, resume(site).states) == (0, {"a": "landed"})
    first, again = site.records("task.planned", task="a")
    assert [[arm["losses"] for arm in each["routing"]["arms"]] for each in (first, again)] == [[0, 0], [1, 1]]
    assert (site.records("landed", task="a")[0]["agent"], site.sordino("replay").code) == (again["agent"], 0)


def test_effort_reaches_the_model(site, endpoint):
    site.configure(agents={"deep": {"adapter": "builtin", "effort": "high"}}, endpoints=endpoint.config())
    seen = []
    endpoint.script = lambda exchange: (seen.append(exchange.body["reasoning_effort"]), exchange.say("Done."))
    site.run(task("a", "Think."))
    assert seen[0] == "high"
    site.configure(agents={"deep": {"adapter": "aider", "effort": "high"}})
    assert "its own flag in `args`" in site.run(task("a", "Think.")).err
