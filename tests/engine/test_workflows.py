"""Workflows that run to their end, with the built-in agent and a scripted endpoint."""

import json
from pathlib import Path

import pytest

from engine.test_workflow_files import AWKWARD
from office import govern, people, resume, sign
from sordino.cli.commands import workflow
from sordino.errors import SordinoError

PLAN = json.dumps({"tasks": [{"id": "one", "prompt": "Write the feature", "role": "developer"}]})
DESCRIBE = {"Write pull-request.md": 'git -C "$SORDINO_REPO" diff --name-only "$SORDINO_BASE" HEAD > pull-request.md'}


def model(site, endpoint, commands, **config):
    """It runs the command that goes with the first words of its task, and then it is done."""

    def script(exchange):
        messages = exchange.body["messages"]
        if len(messages) != 2:
            return exchange.say(PLAN if len(messages) == 1 else "Done.")
        task = messages[1]["content"].removeprefix("Your task:\n\n")
        return exchange.say(f"```sh\n{next(run for words, run in commands.items() if task.startswith(words))}\n```")

    endpoint.script = script
    site.configure(agents={}, endpoints=endpoint.config(), **config)


def run(site, *arguments):
    return site.checked(site.start(site.bin / "sordino", "workflow", "run", *arguments, "--json"))


@pytest.fixture
def refusal(site, monkeypatch):
    """What `workflow run` says where it starts nothing. In this process, which is far quicker."""
    monkeypatch.chdir(site.repo)
    monkeypatch.setenv("SORDINO_HOME", str(site.state))

    def refused(name, *inputs):
        with pytest.raises(SordinoError) as raised:
            workflow.run(name, None, list(inputs), 1, False, False)
        assert not site.records("run.started")
        return str(raised.value)

    return refused


def own(site, *steps, **more):
    site.write({".sordino/workflows/own.yaml": json.dumps({"steps": steps, **more}, indent=1)})


def landed(ran):
    assert set(ran.states.values()) <= {"landed", "omitted"}, ran
    return [name for name, state in ran.states.items() if state == "landed"]


def result(ran):
    return Path(ran.err.rpartition("result: ")[2].strip()).read_text()


@pytest.mark.parametrize(("verdict", "files"), [("approved", "feature\n"), ("changes", "feature\nmended\n")])
def test_idea_to_pr_ends_with_a_branch_and_a_text(site, endpoint, verdict, files):
    commands = {"Write the feature": "touch feature", "Review a change": f"echo why > {verdict}.md"}
    model(site, endpoint, commands | DESCRIBE | {"Mend the faults": "cp /sordino/inputs/review/changes.md mended"})
    ran = run(site, "idea-to-pr", f"--goal={AWKWARD}")
    assert (ran.code, result(ran), "revise" in landed(ran)) == (0, files, verdict == "changes"), ran
    assert (site.tracked(), site.tracked(ran.json["branch"])) == ({"README"}, {"README", *files.split()})
    assert f"the work is on the branch {ran.json['branch']}" in ran.err
    assert AWKWARD in endpoint.seen[0].body["messages"][0]["content"]


def test_fix_failing_tests_mends_what_the_gate_finds_and_then_has_nothing_to_do(site, endpoint):
    model(site, endpoint, {"Make the tests pass": "touch fixed"}, gates={"tests": "ls fixed"})
    assert landed(run(site, "fix-failing-tests")) == ["tests.1", "fix.1", "tests.2"]
    assert "No such file" in endpoint.seen[0].body["messages"][1]["content"] and "fixed" in site.tracked()
    assert (landed(run(site, "fix-failing-tests")), len(endpoint.seen)) == (["tests.1"], 2)


def test_a_loop_that_runs_out_fails_the_run_and_delivers_nothing(site, endpoint, refusal):
    model(site, endpoint, {"Make the tests pass": "echo x >> tried"})
    assert "add a gate named tests" in refusal("fix-failing-tests")
    ran = run(site, "fix-failing-tests", "--input", "test=false")
    assert (ran.code, site.tracked(), site.git("show", ran.json["branch"] + ":tried")) == (1, {"README"}, "x\nx\nx")
    assert "ran out: after 4 rounds, `tests passed` does not hold" in ran.task("mend.ran-out")["output"]


def test_review_reports_on_the_commits_since_a_branch(site, endpoint, refusal):
    model(site, endpoint, {"Review the change": "grep ^+ /sordino/inputs/changes/changes.diff > review.md"})
    assert "HEAD~1, which is not a commit" in refusal("review")
    site.git("switch", "-qc", "topic")
    site.commit({"a": "first\n"})
    site.commit({"b": "second\n"})
    ran = run(site, "review", "--input", "base=main")
    assert (ran.code, ran.json["branch"], result(ran)) == (0, None, "+++ b/a\n+first\n+++ b/b\n+second\n"), ran
    assert "Nothing is committed since" in run(site, "review", "--input", "base=HEAD").task("changes")["output"]


@pytest.mark.parametrize(("breaks", "files"), [("false", "pin\n"), ("true", "adapted\npin\n")])
def test_upgrade_dependency_mends_what_the_upgrade_breaks(site, endpoint, tmp_path, breaks, files):
    model(site, endpoint, {"Upgrade the": "touch pin", "The tests passed until": "touch adapted"} | DESCRIBE)
    program = tmp_path / "tools/bin/own-tests"  # No gate names it, so it is mounted for the input's sake alone.
    program.parent.mkdir(parents=True)
    program.write_text(f"#!/bin/sh\n! {breaks} || test ! -e pin || test -e adapted\n")
    program.chmod(0o755)
    site.env["PATH"] += f":{program.parent}"
    ran = run(site, "upgrade-dependency", "--input=package=left-pad", "--input=version=2", "--input=test=own-tests")
    assert (ran.code, result(ran), site.tracked()) == (0, files, {"README"}), ran
    assert "Upgrade left-pad to 2" in site.git("log", "--format=%s", ran.json["branch"])


def test_an_approver_signs_the_message_and_the_diff_and_the_work_waits_for_that(site):
    govern(site, people=people(site, first="lead"))
    write = {"id": "write", "run": 'printenv INPUT_GOAL > goal; echo "* -diff" > .gitattributes', "lands": True}
    own(site, write, {"id": "ok", "approve": "Ship {{goal}}?", "approval": {"role": "lead"}}, inputs={"goal": None})
    assert (run(site, "own", f"--goal={AWKWARD}").code, site.tracked()) == (3, {"README"})
    shown = site.sordino("review", "latest", "ok").out
    assert "+Ship -x" in shown and "++'; touch hacked; '" in shown
    assert sign(site, "first", "ok").code == 0
    assert (resume(site).code, site.tracked()) == (0, {"README", "goal", ".gitattributes"})


def test_show_draws_a_workflow_and_writes_a_plan_that_runs(site, tmp_path):
    own(site, {"id": "a", "run": 'echo "$INPUT_WORD" > a', "lands": True}, inputs={"word": None})
    shown = site.sordino("workflow", "show", "own").out
    assert "input word (required)" in shown and "● a  sh" in shown
    command = ("workflow", "show", ".sordino/workflows/own.yaml", "-o", tmp_path / "plan.yaml")
    assert [site.sordino(*command, *more).code for more in ([], ["--input=word=a=b"], ["--input=word=c"])] == [2, 0, 2]
    assert (site.sordino("run", tmp_path / "plan.yaml").code, site.read("a")) == (0, "a=b\n")


def test_list_names_each_workflow_and_a_clone_cannot_take_a_shipped_name(site, refusal):
    site.write({".sordino/workflows/review.yml": "steps: []"})
    listed = site.sordino("workflow", "list", "--json").json["workflows"]
    names = ["fix-failing-tests", "idea-to-pr", "review", "upgrade-dependency"]
    assert [(each["name"], bool(each["error"])) for each in listed] == [*((n, False) for n in names), ("review", True)]
    assert "both named `review`" in refusal("review")


@pytest.mark.parametrize(
    ("step", "arguments", "agents", "words"),
    [
        ({"role": "wizard"}, ["own"], {}, "own.yaml, line 6: unknown role `wizard`"),
        ({"agent": "wizard"}, ["own"], {}, "own.yaml, line 6: unknown agent `wizard`"),
        ({}, ["own"], {"script": {"adapter": "sh"}}, "own.yaml, line 5: this step's agent runs its prompt as a script"),
        ({}, ["own"], {"sh": {"command": ["true"]}}, "Rename this"),
        ({}, ["onw"], {}, "Did you mean `own`?"),
        ({}, ["own", "goal"], {}, "as --input NAME=VALUE"),
        ({}, ["own", "goal=a", "goal=b"], {}, "each input once"),
        ({}, ["own", "goal=\udcff"], {}, "not UTF-8"),
    ],
)
def test_nothing_runs_on_a_wrong_workflow_or_command_line(site, refusal, step, arguments, agents, words):
    site.configure(agents=agents)
    own(site, {"id": "a", "prompt": "{{goal}}", **step}, inputs={"goal": {"default": "x"}})
    assert words in refusal(*arguments)
