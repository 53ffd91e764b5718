"""Work that goes on from an earlier attempt: after a failure, a person's message, or a request for changes."""

import json
from pathlib import Path

import pytest

from harness import SHELL, task, wait_for
from office import AS_NOBODY, ME, first, forged_failure, govern, people, resume, sign
from sordino.engine.follow_ups.questions import ends_with_a_question
from sordino.engine.open_run import open_run
from sordino.engine.preflight.retry import as_start
from sordino.engine.requests import Retry, Session
from sordino.errors import SordinoError
from terminal import OnTerminal

GOOD = {"good": "grep -qx good word || { echo 'the word is wrong'; exit 1; }"}


class Model:
    """A scripted model for `builtin`. Each attempt runs the next command, or says it if that is a question."""

    def __init__(self, endpoint, *commands):
        self.commands, self.briefs = list(commands), []
        endpoint.script = self.answer

    def answer(self, exchange):
        if exchange.body["messages"][-1]["role"] == "tool":
            return exchange.say("Done.")
        if "response_format" in exchange.body:
            return exchange.say(json.dumps({"reasons": [], "verdict": "approve"}))
        self.briefs.append(exchange.body["messages"][1]["content"])
        command = self.commands.pop(0)
        if command.endswith("?"):
            return exchange.say(command)
        function = {"name": "shell", "arguments": json.dumps({"command": command})}
        return exchange.say("", finish="tool_calls", tool_calls=[{"id": "c", "type": "function", "function": function}])


def models(endpoint, **more):
    endpoints = {name: {"url": f"{endpoint.url}/v1", "model": f"scripted-{name}"} for name in ("small", "large")}
    agents = {name: {"adapter": "builtin", "endpoint": name} for name in endpoints}
    return {"endpoints": endpoints, "agents": {**agents, "shell": SHELL}, "gates": GOOD, **more}


def retry(site, *arguments):
    return site.checked(site.start(site.bin / "sordino", "retry", "latest", *arguments, "--json"))


FIX = "sed -i s/3/three/ long; echo good > word"
ESCALATES = {"default": {"use": [{"agent": "small"}, {"agent": "large"}]}}


def test_the_next_model_starts_from_the_failed_files_on_the_newest_tree_and_both_are_named(site, endpoint):
    site.commit({"shared": "1\n"})
    site.configure(**models(endpoint, roles=ESCALATES, mounts=[str(site.signals)]))
    model = Model(endpoint, "seq 5 > long; echo mine > shared", "seq 6 > long; echo bad > word", FIX)
    other = "echo good > word; echo theirs > shared"
    # The second task lands while the first one's first attempt is at work.
    model.commands[0] += f"; {site.until('go')}"
    runner = site.launch(task("a", "Count.", attempts=2), task("b", other, agent="shell"))
    wait_for(lambda: site.records("landed"))
    site.signal("go")
    ran = site.checked(runner)
    assert (ran.code, site.read("long"), site.read("shared")) == (0, "1\n2\nthree\n4\n5\n6\n", "theirs\n"), ran
    assert "Changed so far: long.\nIts changes to shared conflict" in model.briefs[1]
    assert "    +mine" in model.briefs[1]
    [landed] = site.records("landed", task="a")
    assert [landed["model"], *(each["model"] for each in landed["earlier"])] == [
        "scripted-large",
        *["scripted-small"] * 2,
    ]
    assert landed["earlier_lines"] == [
        {"path": "long", "of": 0, "lines": [[1, 2], [4, 5]]},
        {"path": "long", "of": 1, "lines": [[6, 6]]},
    ]
    assert "Sordino-Earlier: small (scripted-small)" in site.git("log", "-1")
    assert site.sordino("replay", "latest", "--execute").code == 0

    def hide(*kinds):
        def edit(records):
            for record in (each for each in records if each["type"] in kinds and "earlier" in each):
                record["earlier"] = record["earlier"][1:]

        return forged_failure(site, edit)

    assert "misreported" in hide("landed")
    assert "misreported" in hide("attempt.started", "landed")


def test_which_attempts_start_clean(site, endpoint):
    govern(site, models(endpoint), deny_paths=["vault"])
    # Each passes only on its own first attempt's files.
    again = "if [ -e {0} ]; then echo good > word; else touch {0} {1}; {2}; fi"
    ran = site.run(
        task("script", again.format("script", "", "echo bad > word"), agent="shell", attempts=2),
        task("chosen", again.format("chosen", "", "echo bad > word"), agent="sh", attempts=2, next_attempt="continue"),
        jobs=1,
    )
    assert ran.states == {"script": "failed", "chosen": "landed"}, ran
    Model(endpoint, "touch vault denied", "ls > saw-1", "echo bad > word; touch fresh", "ls > saw-2")
    tasks = [task("denied", "One.", attempts=2), task("fresh", "Two.", attempts=2, next_attempt="fresh")]
    assert site.run(*tasks[:1]).code == site.run(*tasks[1:]).code == 0
    assert not {"denied", "fresh", "vault"} & site.tracked()

    def launder(records):
        failed, then = (
            first(records, "agent.finished", task="denied"),
            first(records, "attempt.started", task="denied", attempt=2),
        )
        work = {"agent": "small", "model": "scripted-small", "base": then["tree"], "tree": failed["tree"]}
        then |= {"earlier": [{"run": then["run"], "task": "denied", "attempt": 1, **work}], "start": failed["tree"]}

    assert "broke the policy" in forged_failure(site, launder)


def test_work_outlives_a_timeout_and_an_attempt_that_was_cut_short(site, endpoint):
    site.configure(**models(endpoint))
    model = Model(endpoint, "echo good > word; sleep 60", "touch half; kill -9 $PPID", "touch last")
    ran = site.run(task("a", "Write.", attempts=3, timeout=3))
    assert (ran.code, site.tracked()) == (0, {"README", "word", "last"}), ran
    assert "Your last attempt failed: the agent ran out of time" in model.briefs[2]


def test_a_retry_goes_on_with_a_persons_words_another_agent_or_afresh(site, endpoint):
    site.configure(**models(endpoint))
    commit = "git add -A; git commit -qm 'Add the word'"
    model = Model(
        endpoint, "touch one; echo bad > word", "touch two; echo bad > word", "touch three", "echo good > word"
    )
    model.commands[2] += f"; {commit}"
    assert site.run(task("a", "Write.")).code == 1
    assert retry(site, "a", "--fresh", "--message", "Use a better word.").code == 1
    assert "changes were discarded: gate good failed" in model.briefs[1]
    assert retry(site).code == 1
    ran = retry(site, "--message", "It is `good`.", "--agent", "large", "--timeout", "4000")
    assert (ran.code, site.tracked()) == (0, {"README", "two", "three", "word"}), ran
    assert "Use a better word.\n\nIt is `good`." in model.briefs[3]
    assert "the word is wrong" in model.briefs[3]
    assert (site.records("task.planned")[-1]["timeout"], ran.task("a")["model"]) == (4000, "scripted-large")
    runs = [each["run"] for each in site.records("run.started")]
    assert [each["run"] for each in ran.task("a")["earlier"]] == runs[1:3]


def test_a_model_never_reviews_work_that_it_had_a_part_in(site, endpoint):
    config = models(endpoint, roles=ESCALATES, reviews=[{"name": "review", "endpoints": ["small", "large"]}])
    site.configure(**config)
    Model(endpoint, "touch small; echo bad > word", "echo good > word")
    assert (site.run(task("a", "Write.", attempts=2)).code, site.tracked()) == (0, {"README", "word"})

    config["endpoints"]["third"] = {"url": f"{endpoint.url}/v1", "model": "scripted-third"}
    config["reviews"][0]["endpoints"].append("third")
    site.configure(**config)
    Model(endpoint, "touch small; echo bad > word", "echo good > word")
    assert (site.run(task("b", "Write.", attempts=2)).code, site.tracked()) == (0, {"README", "word", "small"})
    assert [each["model"] for each in site.records("review.opinion")] == ["scripted-small", "scripted-third"]


def test_an_agent_that_asks_is_not_run_again_until_it_is_answered(site, endpoint):
    site.configure(**models(endpoint))
    model = Model(endpoint, "Two words would do. Which one do you want?", "echo good > word")
    ran = site.run(task("a", "Write.", attempts=3))
    assert (ran.code, ran.states, ran.task("a")["attempts"]) == (1, {"a": "asking"}, 1), ran
    assert "| Two words would do. Which one do you want?" in ran.err
    assert " a --message TEXT" in ran.err
    assert retry(site, "a", "--message", "The good one.").code == 0
    assert all(words in model.briefs[1] for words in ("Which one do you want?", "The good one."))
    assert "earlier" not in site.records("landed")[0]


@pytest.mark.parametrize(
    ("text", "asks"),
    [
        ("Which database do you use?", True),
        ("Which one?\n\n1. SQLite\n\n2. PostgreSQL\n\nTell me, and I will go on.", True),
        ("**Shall I delete it?**", True),
        ("Quelle base utilisez-vous ?", True),
        ("どちらを使いますか\uff1f", True),
        ("It is already done.", False),
        ("It uses `a ? b : c`, and https://host.invalid/?q is in the docs.", False),
        ("```sh\necho $?\n```", False),
        ("<think>Is it done?</think>It is done.", False),
        ("Was it broken? No.\n\nI read it.\n\nIt is right.", False),
        ("", False),
    ],
)
def test_what_counts_as_a_question(text, asks):
    assert ends_with_a_question(text) == asks


def test_requested_changes_reach_the_agent_and_earlier_approvals_do_not_count(site, endpoint):
    rules = {"approvals": [{"paths": ["word"], "role": "lead", "count": 2}]}
    govern(site, models(endpoint), people=people(site, one="lead", two="lead", other=""), **rules)
    model = Model(endpoint, "echo good > word", "true", "touch notes")
    assert site.run(task("a", "Write.")).code == 3
    assert sign(site, "one").code == 0
    assert "has no role" in sign(site, "other", "a", "--message", "No.", verb="revise").err
    assert "has to sign" in site.sordino("revise", "latest", "a", "--message", "No.").err
    assert sign(site, "two", "a", "--message", "Add notes.", verb="revise").code == 0
    assert "already requested" in sign(site, "two").err
    assert resume(site).code == 3  # The agent changed nothing, and that same change waits again.
    assert all(words in model.briefs[1] for words in ("Add notes.", "    +good", "Go on from it"))
    assert sign(site, "two").json["enough"] is False
    assert sign(site, "one", "a", "--message", "Really.", verb="revise").code == 0
    assert resume(site).code == 3
    assert [sign(site, name).code for name in ("one", "two")] == [0, 0]
    assert (resume(site).code, site.tracked()) == (0, {"README", "word", "notes"})


def test_with_review_a_change_waits_for_its_owner_with_no_key_even_where_people_are_listed(site):
    govern(site, people=people(site, requester="", lead="lead"))
    site.write({"plan.yaml": json.dumps({"tasks": [task("a", "touch a"), task("b", "touch b")]})})
    ran = site.checked(site.start(site.bin / "sordino", "run", "plan.yaml", "--review", "--json"))
    assert (ran.code, site.tracked()) == (3, {"README"}), ran
    assert "has to sign" in site.call(*AS_NOBODY, site.bin / "sordino", "confirm", "latest", "a").err
    assert [site.sordino(verb, "latest", name).code for verb, name in (("approve", "a"), ("reject", "b"))] == [0, 0]
    assert resume(site).states == {"a": "landed", "b": "failed"}
    [landed] = site.records("landed")
    assert (landed["confirmed_by"], landed["approvals"]) == (ME, [])
    assert retry(site).code == 3

    def skip(records):
        first(records, "policy.decided").update(decision="allow", rules=["default"])

    assert "the policy says `approval`" in forged_failure(site, skip)


def test_with_review_on_a_terminal_each_change_is_shown_and_can_be_sent_back(site, endpoint):
    site.configure(**models(endpoint))
    model = Model(endpoint, "echo good > word", "echo more > notes")
    site.write({"plan.yaml": json.dumps({"tasks": [task("a", "Write.")]})})
    with OnTerminal(site, "run", "plan.yaml", "--review") as terminal:
        terminal.expect("+good")
        terminal.answer("[l]ater? ", "c")
        terminal.answer("What should change? ", "Add notes.")
        terminal.expect("+more")
        terminal.answer("[l]ater? ", "a")
        ran = terminal.finish()
    assert (ran.code, site.tracked(), "Add notes." in model.briefs[1]) == (0, {"README", "word", "notes"}, True), ran
    assert b"Add notes" not in (site.state / "log.jsonl").read_bytes()  # So it can be erased.


def test_a_live_run_takes_a_request_for_changes(site):
    site.configure(mounts=[str(site.signals)])
    tasks = [task("a", "grep -c ^Again /sordino/brief.md > a; true"), task("b", f"{site.until('go')}; touch b")]
    site.write({"plan.yaml": json.dumps({"tasks": tasks})})
    runner = site.start(site.bin / "sordino", "run", "plan.yaml", "--review", "--json")
    for attempt in (1, 2):
        wait_for(lambda attempt=attempt: site.records("approval.requested", task="a", attempt=attempt))
        assert site.sordino("revise", "latest", "a", "--message", "Again.").code == 0
    wait_for(lambda: site.records("approval.requested", task="a", attempt=3))
    assert site.sordino("confirm", "latest", "a").code == 0
    site.signal("go")
    assert (site.checked(runner).code, site.read("a")) == (3, "2\n")


def test_an_anomaly_holds_back_the_attempt_that_builds_on_it(site):
    govern(site, {"gates": GOOD}, anomalies={"history": 2, "approval": {"signals": ["files"]}})
    assert site.run(*(task(name, f"echo good > word; touch {name}") for name in "abc"), jobs=1).code == 0
    wide = "if [ -e 1 ]; then rm $(seq 60); echo good > word; touch d; else touch $(seq 60); echo bad > word; fi"
    assert site.run(task("d", wide, attempts=2, next_attempt="continue")).code == 3
    assert site.records("agent.finished")[-1]["measured"]["found"] == []
    assert site.records("policy.decided")[-1]["rules"] == ["anomalies.files"]


def test_an_artifact_that_is_sent_back_goes_on_from_its_files(site):
    site.configure()
    prompt = "echo line >> notes"
    assert site.run(task("a", prompt, kind="artifact", approval={}, next_attempt="continue")).code == 3
    assert sign(site, "anyone", "a", "--message", "More.", verb="revise").code == 0
    assert resume(site).code == 3
    assert sign(site, "anyone").code == 0
    assert (Path(resume(site).task("a")["artifact"]) / "notes").read_text() == "line\nline\n"


def test_words_that_no_argument_can_hold_fail_the_attempt_and_not_the_run(site):
    site.configure(agents={"whole": {"command": ["true", "{brief}"]}})
    assert site.run(task("a", "x" * 100_000)).code == 1
    ran = retry(site, "--message", "y" * 100_000)
    assert (ran.task("a")["cause"], "{brief_file}" in ran.task("a")["output"]) == ("sandbox", True), ran


def test_a_retry_is_refused_if_a_decision_arrives_while_it_is_prepared(site):
    site.configure()
    assert site.run(task("a", "touch a", approval={})).code == 3
    request = as_start(Retry(site.records("run.started")[0]["run"]), site.state)
    assert site.sordino("revise", "latest", "a", "--message", "More.").code == 0
    with pytest.raises(SordinoError, match="has changed meanwhile"), open_run(request, Session(site.state)):
        pass


def test_another_agent_does_not_get_the_commands_of_a_workflow(site):
    site.configure(agents={"shell": SHELL, "other": {"command": ["touch", "made"]}})
    steps = [{"id": "fix", "prompt": "false", "agent": "shell", "attempts": 1}, {"id": "tests", "run": "false"}]
    site.write({"flow.yaml": json.dumps({"description": "Fix and test.", "keep": True, "steps": steps})})
    assert site.sordino("workflow", "run", "flow.yaml").code == 1
    assert retry(site, "--agent", "other").states == {"fix": "landed", "tests": "failed"}
    site.git("merge", "-q", f"sordino/{site.records('landed')[0]['run']}")
    assert "unless you name its task" in retry(site, "--agent", "other").err


@pytest.mark.slow
def test_an_earlier_attempts_erased_commit_message_does_not_land(site):
    site.configure(gates=GOOD, mounts=[str(site.signals)])
    first_time = "echo bad > word; git add -A; git commit -qm 'A private name'"
    prompt = f"if [ -e word ]; then {site.until('go')}; echo good > word; else {first_time}; fi"
    runner = site.launch(task("a", prompt, attempts=3, next_attempt="continue"))
    wait_for(lambda: site.records("attempt.started", attempt=2))
    runner.terminate()
    site.finish(runner)
    assert site.sordino("erase", "latest", "--digest", site.records("agent.finished")[0]["message"]).code == 0
    site.signal("go")
    assert (resume(site).code, site.git("log", "-1", "--format=%s")) == (0, "Task a")
