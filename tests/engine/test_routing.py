"""Roles, escalation, skills and a second model's review. The endpoints are scripted."""

import json
from hashlib import sha256

import pytest

from caller import PRELUDE, PYTHON
from harness import SHELL, task
from office import first, forged_failure, govern
from sordino_verify.policy.decisions import digest

BRIEFED = {"command": ["sh", "-c", 'printf %s "$0" > brief; eval "$1"', "{brief}", "{prompt}"]}
SKILL = "---\nname: house-style\ndescription: >\n  How we name\n  things.\nlicense: MIT\n---\nTHE BODY\n"


def models(endpoint, *names):
    return {name: {"url": endpoint.url, "model": f"{name}-model", "price": {"input": 1, "output": 1}} for name in names}


def test_a_failed_attempt_moves_up_its_roles_list(site, endpoint):
    endpoint.script = lambda x: x.say(x.body["model"])
    use = [{"agent": "shell"}, {"agent": "python"}, {"agent": "python", "endpoint": "big"}]
    agents = {"shell": SHELL, "python": PYTHON}
    site.configure(agents=agents, endpoints=models(endpoint, "local", "big"), roles={"hard": {"use": use}})
    program = PRELUDE + "got.write(send().read())"
    ran = site.run({"id": "a", "prompt": program, "role": "hard", "done_when": [{"run": "grep big-model got"}]})
    assert [record["agent"] for record in site.records("attempt.started")] == ["shell", "python", "python--big"]
    assert [ran.task("a")[name] for name in ("agent", "model", "attempts")] == ["python--big", "big-model", 3]
    assert "gives this attempt to the agent" in forged_failure(
        site, lambda records: first(records, "task.planned")["escalation"].reverse()
    )


def test_a_conflict_is_a_new_attempt_on_the_new_base_and_costs_none(site):
    site.configure(
        agents={"shell": SHELL, "broken": {"command": ["false"]}}, roles={"default": {"use": [{}, {"agent": "broken"}]}}
    )
    ran = site.run(*({"id": name, "prompt": f"echo {name} >> README"} for name in "abcd"))
    assert (ran.code, sorted(site.read("README").split())) == (0, ["a", "b", "c", "d", "start"]), ran
    assert {record["cause"] for record in site.records("attempt.failed")} == {"conflict"}
    assert max(each["attempts"] for each in ran.json["tasks"].values()) > 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_skills_are_indexed_in_the_brief_mounted_read_only_and_in_the_lineage(site, encoding):
    files = {"SKILL.md": SKILL.replace("\n", "\r\n").encode(encoding), "more/names.txt": b"snake_case\n"}
    site.write({f".sordino/skills/style/{name}": data for name, data in files.items()})
    site.configure(agents={"briefed": BRIEFED})
    script = "cd /sordino/skills; ls > ~/seen; cat house-style/more/* >> ~/seen; "
    script += "! touch house-style/x && cp ~/seen $SORDINO_REPO"
    ran = site.run(task("a", script, role="tester"))
    assert site.read("seen").split() == ["house-style", "writing-tests", "snake_case"]
    assert "/sordino/skills/house-style/SKILL.md: How we name things.\n" in site.read("brief")
    assert "Your role: You write tests." in site.read("brief") and "THE BODY" not in site.read("brief")
    expected = digest({name: sha256(data).hexdigest() for name, data in files.items()})
    assert {"name": "house-style", "digest": expected} in ran.task("a")["skills"]
    assert "`skills` differs" in forged_failure(site, lambda records: first(records, "landed").update(skills=[]))


def test_an_unknown_skill_or_role_is_refused_before_anything_runs(site):
    def refusal(**more):
        ran = site.run(task("a", "touch a", **more))
        assert ran.code == 2, ran
        return ran.err

    assert "Did you mean `tester`?" in refusal(role="testers")
    assert "Did you mean `debugging`?" in refusal(skills=["debuging"])
    site.write({".sordino/skills/s/SKILL.md": "No front matter.\n"})
    assert "SKILL.md, line 1: start with `name`" in refusal(skills=["s"])
    site.configure(skills=[str(site.home)])
    assert "must be a folder inside" in refusal()


def reviewed(site, endpoint, *verdicts, **rules):
    replies = list(verdicts)
    endpoint.script = lambda x: x.say(replies.pop(0) if x.body["model"] == "other-model" else "code")
    review = {"endpoints": ["local", "other"], "instructions": "Mind the naming.", "max_bytes": 2000}
    config = {"agents": {"python": PYTHON}, "endpoints": models(endpoint, "local", "other"), "reviews": [review]}
    govern(site, config, required_gates=["review"], **rules)


def verdict(word, *reasons):
    return json.dumps({"verdict": word, "reasons": reasons})


def test_another_model_reviews_the_diff_and_its_reasons_reach_the_next_attempt(site, endpoint):
    reviewed(site, endpoint, verdict("reject", "got is a poor name"), verdict("approve"))
    ran = site.run(task("a", PRELUDE + "got.write(send().read())", attempts=2))
    assert [(r["model"], r["verdict"]) for r in site.records("review.opinion")] == [
        ("other-model", "reject"),
        ("other-model", "approve"),
    ]
    assert b"got is a poor name" in site.content(site.records("attempt.started")[1], "brief")
    assert all(words in endpoint.seen[1].raw for words in (b"+++ b/got", b"Mind the naming."))
    assert (ran.task("a")["model"], ran.task("a")["cost"], site.records("landed")[0]["cost"]) == ("local-model", 72, 18)
    assert "the opinion of the model other-model: approve" in json.dumps(
        site.call(site.bin / "sordino-verify", site.state, "--summary").out
    )

    def forged(kind, **fields):
        return forged_failure(site, lambda records: [r for r in records if r["type"] == kind][-1].update(fields))

    assert "without a model's approval" in forged("review.opinion", verdict="reject")
    assert "did not write the change" in forged("review.request", agent="reviewer--local")
    assert "not allowed at this point in the review" in forged("review.reply", outcome="incomplete")

    def until_it_passes(records):
        """The second attempt, which has the same tree, becomes the first one's second candidate."""
        start, end = (
            records.index(r) for r in (first(records, "attempt.failed"), first(records, "agent.finished", attempt=2))
        )
        records[start : end + 1] = [{"type": "candidate.dropped", "run": ran.json["run"], "candidate": 1}]
        for record in records:
            record |= {"attempt": 1} if record.get("attempt") == 2 else {}

    assert "had already failed a gate" in forged_failure(site, until_it_passes)
    assert "rule `budgets`" in forged_failure(site, budgets={"task": {"tokens": 54}})


@pytest.mark.parametrize(
    "said", ["Looks good to me!", '{"verdict": "yes"}', '{"verdict": "reject", "verdict": "approve"}', "[]"]
)
def test_an_unreadable_verdict_is_not_a_pass(site, endpoint, said):
    reviewed(site, endpoint, said)
    ran = site.run(task("a", PRELUDE + "got.write(b'x')", attempts=2))
    assert (ran.task("a")["cause"], ran.task("a")["attempts"], site.tracked()) == ("review_unable", 1, {"README"})
    assert site.records("review.opinion")[0]["verdict"] == "unreadable"


def test_a_review_that_cannot_be_had_is_not_a_pass(site, endpoint):
    reviewed(site, endpoint, budgets={"run": {"tokens": 18}})
    assert "budgets.run.tokens" in site.run(task("a", PRELUDE + "got.write(send().read())")).task("a")["output"]
    assert "2,000 bytes" in site.run(task("a", PRELUDE + "got.write(b'x' * 3000)")).task("a")["output"]
    endpoint.script = lambda x: x.whole(b"out of memory", 500)
    assert "out of memory" in site.run(task("a", PRELUDE + "got.write(b'x')")).task("a")["output"]
    site.configure(agents={"python": PYTHON}, endpoints=models(endpoint, "local"), reviews=[{"endpoints": ["local"]}])
    assert "no model reviews its own work" in site.run(task("a", "x")).err
    assert site.tracked() == {"README"}
