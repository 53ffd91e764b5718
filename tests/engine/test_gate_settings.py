"""A gate's `paths`, `cwd` and `junit`, a stale environment and `allow_no_change`, in real runs."""

import json

import pytest

import histories
from harness import task, wait_for
from office import govern, people, resume, sign
from sordino.agents.planning import PLAN_FILE


@pytest.fixture
def monorepo(tmp_path_factory):
    """The history's site. Tests only read it."""
    return histories.monorepo(tmp_path_factory.getbasetemp()).site


def landed(site, name):
    [record] = site.records("landed", task=name)
    return record


def gates_of(site, name):
    """Return the results of the gates on the task's last candidate."""
    proposed = site.records("candidate.proposed", task=name)[-1]
    return site.records("gate.finished", run=proposed["run"], candidate=proposed["candidate"])


def test_a_gate_that_a_change_does_not_concern_is_skipped_and_never_listed_as_passed(monorepo):
    record = landed(monorepo, "web")
    assert (record["gates"], record["skipped_gates"]) == (["web"], ["pay"])
    assert [each["gate"] for each in gates_of(monorepo, "web")] == ["web"]
    receipt = monorepo.verify(monorepo.state / f"receipts/{record['run']}.web.cose")
    assert "skipped pay, whose paths it does not touch" in receipt.json["checks"]["receipts"]["detail"]
    assert "gate pay: skipped" in monorepo.sordino("show", "latest", "web").out


def test_a_tasks_ticket_is_shown_wherever_the_task_is(monorepo):
    assert "\nticket PAY-1\n" in monorepo.sordino("show", "latest", "web").out
    summary = monorepo.call(monorepo.bin / "sordino-verify", monorepo.state, "--key", monorepo.key, "--summary")
    assert "task web, for ticket PAY-1" in summary.out
    report = histories.report_of(monorepo)
    assert (report.count("<dt>Ticket</dt><dd>PAY-1</dd>"), report.count("ticket PAY-1")) == (4, 3)


def test_a_landing_whose_gates_were_all_skipped_is_an_exception(site):
    site.configure(gates=[{"name": name, "run": "true", "paths": [name]} for name in ("pay", "web")])
    assert site.run(task("a", "touch pay"), task("b", "touch notes")).code == 0
    [noted] = site.verify(site.state, "--summary").json["summary"]["exceptions"]
    assert (noted["type"], noted["text"]) == ("no_gate", "task b landed with no gate: it touches no path of pay, web")


def test_a_change_to_a_steps_inputs_runs_every_gate_in_a_new_environment(monorepo):
    before, after = gates_of(monorepo, "web")[0], gates_of(monorepo, "input")
    assert landed(monorepo, "input")["gates"] == ["pay", "web"]
    assert all(each["environment"]["steps"] != before["environment"]["steps"] for each in after)
    assert f"environment {after[0]['environment']['id'][:12]} (1 set-up step" in (
        monorepo.sordino("show", "latest", "input").out
    )


def test_a_reports_counts_and_failing_tests_reach_the_record_the_next_brief_and_the_views(monorepo):
    assert gates_of(monorepo, "pay")[0]["tests"] == {"passed": 1, "failed": 0, "skipped": 0}
    [failed] = gates_of(monorepo, "wrong")
    assert (failed["tests"]["failed"], monorepo.content(failed, "failing_tests")) == (1, b"rates: <b> is not 5")
    brief = monorepo.content(monorepo.records("attempt.started", task="wrong", attempt=2)[0], "brief").decode()
    assert "(0 tests passed, 1 failed, 0 skipped)\nfailing test: rates: <b> is not 5" in brief
    detail = monorepo.sordino("show", "latest", "wrong", "--json").json
    assert detail["history"][0]["gates"][0]["failing_tests"] == ["rates: <b> is not 5"]
    report = histories.report_of(monorepo)
    assert "rates: &lt;b&gt; is not 5" in report
    assert "pay passed (1 test passed, 0 failed, 0 skipped), in environment" in report


def test_a_change_whose_environment_cannot_be_built_fails_with_the_steps_output(monorepo):
    shown = monorepo.sordino("status", "--json").task("unbuildable")
    assert (shown["cause"], "no such version" in shown["output"]) == ("setup_failed", True)
    assert "the environment for the change could not be built" in histories.report_of(monorepo)
    assert "no such version" in monorepo.sordino("show", "latest").out


def test_a_stale_environment_waits_whatever_the_task_declares_and_is_never_a_plain_pass(monorepo):
    record, account = landed(monorepo, "stale"), monorepo.records("run.started")[0]["user"]
    assert (record["stale_files"], record["confirmed_by"]) == (["web/requirements.txt"], account)
    assert monorepo.records("task.planned", task="stale")[0]["changes_tests"] == ["**"]
    result = monorepo.verify(monorepo.state, "--summary").json
    assert "1 landing ran in a STALE ENVIRONMENT" in result["checks"]["rules"]["detail"]
    assert "stale_environment" in [each["type"] for each in result["summary"]["exceptions"]]
    assert "was gated in an environment that was not built from web/requirements.txt" in histories.report_of(monorepo)


def test_a_task_that_needs_no_change_is_done_and_its_dependants_go_on(monorepo):
    states = monorepo.sordino("status", "--json").states
    assert (states["already"], states["pay"]) == ("unchanged", "landed")
    assert [(each["gate"], each["result"]) for each in gates_of(monorepo, "already")] == [("done_when.1", "passed")]
    assert monorepo.records("landed", task="already") == []
    assert monorepo.sordino("replay").code == 0


def test_a_check_runs_every_gate_and_is_not_the_latest_run(monorepo):
    check = monorepo.records("run.started")[-1]
    results = [each["result"] for each in monorepo.records("gate.finished", run=check["run"])]
    assert (check["check"], results) == (True, ["failed", "passed"])
    assert monorepo.sordino("status", "--json").json["run"] != check["run"]
    assert [run["check"] for run in monorepo.sordino("log", "--json").json["runs"]] == [True, False]
    assert "gate pay: failed" in monorepo.sordino("show", check["run"]).out
    assert f"Check {check['run']}" in histories.report_of(monorepo)


def test_exit_status_0_is_no_pass_without_a_report_that_has_a_passing_test(site):
    site.commit({"sub/script": "true\n", "sub/out.xml": '<testsuite><testcase name="old"/></testsuite>'})
    site.configure(gates=[{"name": "tests", "run": ". ./script", "cwd": "sub", "junit": "out.xml"}])
    reports = {
        "bad_report": "<testsuite>",
        "no_tests": "<testsuite><testcase><skipped/></testcase></testsuite>",
        "failures_reported": "<testsuite><testcase/><testcase><failure/></testcase></testsuite>",
    }
    prompts = {name: f"echo \"echo '{xml}' > out.xml\" > sub/script" for name, xml in reports.items()}
    prompts |= {"no_report": "touch sub/other", "no_folder": "rm -r sub"}
    ran = site.run(*(task(name, prompt) for name, prompt in prompts.items()), jobs=1)
    assert {name: gates_of(site, name)[0]["problem"] for name in prompts} == {name: name for name in prompts}
    assert (set(ran.states.values()), ran.task("no_tests")["cause"]) == ({"failed"}, "gate_failed")
    assert "the gate starts in sub, which this tree lacks" in ran.task("no_folder")["output"]


def test_no_change_fails_where_done_when_does_not_hold_or_the_plan_does_not_allow_it(site):
    site.configure(gates={"never": "false"})
    ran = site.run(
        task("command", "true", allow_no_change=True, done_when=[{"run": "echo not yet; false"}]),
        task("file", "true", allow_no_change=True, done_when=[{"exists": "NEWS"}]),
        task("exit", "false", allow_no_change=True),
        task("plain", "true", done_when=[{"exists": "README"}]),
        task("unchecked", "true", allow_no_change=True),
    )
    causes = {name: shown.get("cause") for name, shown in ran.json["tasks"].items()}
    assert causes == dict.fromkeys(["command", "file", "plain"], "no_change") | {
        "exit": "agent_exit",
        "unchecked": None,
    }
    assert (ran.task("command")["output"], "NEWS" in ran.task("file")["reason"]) == ("not yet", True)
    assert "unchecked: done with no change; no command checked that" in ran.err
    assert "is for a task that changes code" in site.run(task("a", "true", allow_no_change=True, kind="artifact")).err


@pytest.mark.slow
def test_a_change_that_has_already_landed_counts_and_a_retry_keeps_the_key(site):
    twice = [task(name, "echo 1 > same", allow_no_change=True, done_when=[{"exists": "same"}]) for name in "ab"]
    ran = site.run(*twice, task("later", "true", allow_no_change=True, done_when=[{"exists": "NEWS"}]))
    assert sorted(ran.states.values()) == ["failed", "landed", "unchanged"]
    site.commit({"NEWS": ""})
    retried = site.sordino("retry", "latest", "--json")
    assert (retried.code, retried.states, retried.json["delivery"]) == (0, {"later": "unchanged"}, "nothing")


@pytest.mark.slow
def test_a_backlogs_task_and_a_workflows_step_can_need_no_change(site):
    site.commit({"backlog/a.yaml": json.dumps({"prompt": "true", "allow_no_change": True})})
    assert site.sordino("backlog", "run", "--tokens", "1000", "--json").states == {"backlog.a": "unchanged"}
    assert "nothing in the backlog is ready" in site.sordino("backlog", "run", "--tokens", "1000").out
    steps = [{"id": "format", "run": "true", "lands": True, "allow_no_change": True}, {"id": "b", "prompt": "touch b"}]
    site.write({"flow.yaml": json.dumps({"steps": steps})})
    assert site.sordino("workflow", "run", "./flow.yaml", "--json").states == {"format": "unchanged", "b": "landed"}


@pytest.mark.slow
def test_what_a_gate_uses_outside_its_paths_makes_it_run(site):
    files = ["pay/a", "pay/b", "ci/pay.sh", "expected", "shared/rates", "docs/a", "docs/conftest.py"]
    site.commit(dict.fromkeys(files, "true\n") | {"ci/pay.sh": "true || pytest\n"})
    (site.repo / "pay/rates").symlink_to("../shared/rates")
    site.git("add", "pay")
    site.git("commit", "-qm", "link")
    gate = {"name": "pay", "run": "sh ../ci/pay.sh", "cwd": "pay", "paths": ["pay/**"], "judged_by": ["expected"]}
    site.configure(gates=[gate])
    prompts = {
        "script": "echo : >> ci/pay.sh",
        "judge": "echo >> expected",
        "link": "echo >> shared/rates",
        "settings": "touch conftest.py",
        "removal": "rm pay/a",
        "rename": "mv pay/b docs/b",
        "docs": "echo >> docs/a; echo >> docs/conftest.py",
    }
    assert site.run(*(task(name, prompt) for name, prompt in prompts.items())).code == 0
    assert [name for name in prompts if landed(site, name)["gates"] != ["pay"]] == ["docs"]
    assert "NO GATE checked 1 of 7" in site.verify(site.state).json["checks"]["rules"]["detail"]
    assert site.sordino("replay", "--gates").code == 0


@pytest.mark.slow
def test_a_recheck_follows_the_gates_folder_and_needs_a_report_too(site):
    report = "echo '<testsuite><testcase/></testsuite>' > out.xml"
    site.commit({"pay/check.sh": f"grep -q good rate && {report}\n", "pay/rate": "good\n"})
    site.configure(gates=[{"name": "pay", "run": "sh check.sh || true", "cwd": "pay", "junit": "out.xml"}])
    assert site.run(task("cheat", f'echo bad > pay/rate; echo "{report}" > pay/check.sh')).code == 3
    [again] = site.records("gate.rechecked")
    assert (again["files"], again["exit"], again["problem"]) == (["pay/check.sh"], 0, "no_report")


@pytest.mark.slow
def test_the_merge_with_the_users_commits_skips_only_gates_that_no_landing_concerns(site):
    gates = [{"name": name, "run": f"test ! -e {name}/broken", "paths": [name]} for name in ("pay", "web")]
    site.configure(gates=gates, mounts=[str(site.signals)])
    running = site.launch(task("a", f"{site.until('go')}; mkdir pay; touch pay/a"))
    wait_for(lambda: site.records("attempt.started"))
    site.commit({"web/broken": ""})
    site.signal("go")
    assert site.checked(running).json["delivery"] == "forwarded"
    assert (site.records("candidate.built")[-1]["skipped"], gates_of(site, None)[0]["gate"]) == (["web"], "pay")


@pytest.mark.slow
def test_a_projects_settings_do_not_weaken_a_gate_of_the_policy(site):
    own = [{"name": name, "run": "true", "paths": ["nothing"]} for name in ("required", "defined")]
    govern(site, {"gates": own}, required_gates=["required"], gates=[{"name": "defined", "run": "true"}])
    assert site.run(task("a", "touch a")).code == 0
    assert landed(site, "a")["gates"] == ["required", "defined"]
    site.commit({"sub/a": ""})
    govern(site, {"gates": [own[1] | {"cwd": "sub"}]}, gates=[{"name": "defined", "run": "true"}])
    assert "is not the policy's own" in site.run(task("b", "touch b")).err


@pytest.mark.slow
def test_a_runner_that_ran_no_test_has_not_passed(site):
    site.commit({"go.mod": "module example.invalid/rates\ngo 1.19\n", "a.go": "package rates\n"})
    site.configure(gates={"tests": "go vet ./... && go test ./..."})
    test = r"""printf 'package rates\nimport "testing"\nfunc TestA(*testing.T) {}\n' > a_test.go"""
    ran = site.run(task("none", "touch a"), task("some", test), jobs=1)
    assert (ran.task("none")["reason"], ran.states["some"]) == ("gate tests ran no test", "landed")


@pytest.mark.slow
def test_where_the_policy_lists_people_a_stale_environment_needs_a_signature(site):
    site.commit({"requirements.txt": "a==1\n"})
    govern(site, {"gates": {"tests": "true || pytest"}}, people=people(site, first="reviewer"))
    ran = site.run(task("a", "echo a==2 > requirements.txt"))
    assert (ran.code, "add a `setup` step to sordino.yaml with the `inputs` requirements.txt" in ran.err) == (3, True)
    assert site.sordino("confirm", "latest", "a").code == 2
    assert (sign(site, "first", "a").code, site.sordino("resume").code, site.verify(site.state).code) == (0, 0, 0)
    assert landed(site, "a")["stale_files"] == ["requirements.txt"]


@pytest.mark.slow
def test_an_attempt_whose_environment_cannot_be_built_is_not_repeated(site):
    site.configure(setup=[{"run": "echo no compiler; false", "inputs": ["README"], "outputs": ["out"]}])
    shown = site.run(task("a", "touch a", attempts=3)).task("a")
    assert (shown["cause"], shown["attempts"], "no compiler" in shown["output"]) == ("setup", 1, True)


@pytest.mark.slow
def test_a_run_that_is_killed_in_a_set_up_step_resumes_and_verifies(site):
    step = {"run": f"{site.until('go')}; mkdir out", "inputs": ["README"], "outputs": ["out"]}
    site.configure(setup=[step], gates={"built": "test -d out"}, mounts=[str(site.signals)])
    running = site.launch(task("a", "touch a"))
    wait_for(lambda: site.records("setup.started"))
    running.kill()
    running.communicate()
    site.signal("go")
    assert (site.sordino("resume").code, site.verify(site.state).code) == (0, 0)
    assert [[each["setup"] for each in site.records(f"setup.{kind}")] for kind in ("started", "finished")] == [
        [1, 2],
        [2],
    ]


@pytest.mark.slow
def test_the_likeliest_tests_are_those_in_the_gates_folder(site):
    site.commit({"rates.py": "", "pay/test_pay.py": "import rates\n", "web/test_web.py": "import rates\n"})
    first = {"pay": {"run": 'ls "$@"', "language": "python"}}
    site.configure(gates=[{"name": "pay", "run": "true", "cwd": "pay"}], impact={"first": first})
    assert site.run(task("a", "echo 'RATE = 5' > rates.py")).code == 0
    assert site.content(gates_of(site, "a")[0], "output").startswith(b"The likeliest tests first: ./test_pay.py\n")


@pytest.mark.slow
def test_a_plan_that_was_written_in_the_run_cannot_allow_no_change(site):
    plan = json.dumps({"tasks": [{"id": "a", "prompt": "true", "allow_no_change": True}]})
    shown = site.run(task("planner", f"echo '{plan}' > {PLAN_FILE}", kind="plan", agent="shell")).task("planner")
    assert (shown["cause"], "allow_no_change" in shown["reason"]) == ("invalid_plan", True)


@pytest.mark.slow
def test_a_confirmation_of_changed_tests_does_not_cover_an_environment_that_is_stale_only_later(site):
    site.commit(histories.FILES | {"requirements.txt": "a==1\n"})
    site.configure(gates=[histories.GATE | {"run": f"{histories.GATE['run']} || pytest"}])
    running = site.launch(task("pin", "echo a==2 > requirements.txt"), task("cheat", histories.cheat("bad")), jobs=1)
    assert site.checked(running).code == 3
    assert [site.sordino("confirm", "latest", name).code for name in ("pin", "cheat")] == [0, 0]
    assert resume(site).states == {"pin": "landed", "cheat": "waiting"}
    assert (site.sordino("confirm", "latest", "cheat").code, resume(site).code) == (0, 0)
    assert {"changed_tests", "stale_files", "confirmed_by"} <= landed(site, "cheat").keys()
