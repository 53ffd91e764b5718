"""`sordino check`, its remedies, and what `doctor` says of gates."""

import pytest

from harness import task, wait_for

REPORT = '<testsuite><testcase name="a"/><testcase name="b"/><testcase name="c"><skipped/></testcase></testsuite>'
STEP = {"run": "mkdir deps && date +%N > deps/built", "inputs": ["README"], "outputs": ["deps"]}


def check(site):
    return site.checked(site.start(site.bin / "sordino", "check", "--json"))


def doctors_word(site):
    lines = site.sordino("doctor").out.split("\n")
    assert any(line.split()[1:2] == ["overlays:"] for line in lines), lines
    return next(line.split()[0] for line in lines if " gate tests: " in line)


def test_a_check_needs_no_model_lands_nothing_and_warms_the_environment(site, endpoint):
    gate = {"name": "tests", "run": f"test -s deps/built && echo '{REPORT}' > out.xml", "junit": "out.xml"}
    models = {name: {"url": f"{endpoint.url}/v1", "model": name} for name in ("one", "two")}
    settings = {"agents": {"absent": {"command": ["nonesuch"]}}, "reviews": [{"endpoints": ["two"]}]}
    site.configure(gates=[gate], setup=[STEP], endpoints=models, **settings)
    head = site.git("rev-parse", "HEAD")
    ran = check(site)
    assert (ran.code, ran.json["ok"], ran.json["commit"]) == (0, True, head), ran
    assert [step["result"] for step in ran.json["setup"]] == ["passed"]
    assert ran.json["gates"][0]["tests"] == {"passed": 2, "failed": 0, "skipped": 1}
    assert "tests: 2 passed, 0 failed, 1 skipped" in ran.err and "built by 1 set-up step" in ran.err
    assert "not tried, since they ask a model: review" in ran.err
    assert (site.git("rev-parse", "HEAD"), site.git("branch", "--list", "sordino/*")) == (head, "")
    assert site.records("run.started")[0]["check"] is True
    assert (endpoint.seen, endpoint.fetched) == ([], [])

    site.configure(gates=[gate], setup=[STEP])
    assert site.run(task("a", "touch a")).code == 0
    assert len(site.records("setup.started")) == 1
    assert b"Your changes to deps are discarded" in site.content(site.records("attempt.started")[0], "brief")


def test_each_usual_failure_gets_its_remedy_and_a_failing_test_gets_none(site):
    tool = site.folder / "tools/bin/frob"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    (site.folder / "data.csv").touch()
    site.env |= {"PATH": f"{site.env['PATH']}:{tool.parent}", "DATABASE_URL": "x"}
    site.commit({"script.sh": "frob\n"})
    site.write({"local.ini": ""})
    expected = {
        "nonesuch --all": "`nonesuch` is not installed",
        "sh script.sh": "Begin the command with `frob --version &&`",
        "./script.sh": "git add --chmod=+x",
        "touch /usr/cache": "/usr/cache is read-only",
        "echo 'curl: (6) Could not resolve host: mirror'; exit 6": "under `mirrors`",
        "sleep 30": "Raise this gate's `timeout`",
        "kill -9 $$": "`limits.memory_mb`",
        "set -u; echo $DATABASE_URL": "If it needs DATABASE_URL, set that under `env`",
        "python3 -c 'import absent_package'": "add a `setup` step",
        f"cat {site.folder}/data.csv": "list it under `mounts`",
        "cat local.ini": "local.ini is not committed",
        r"printf '\033[1;31m1 failed\033[0m\033[2J'; exit 1": None,
        "frob --version && sh script.sh": None,
    }
    gates = [{"name": f"g{n}", "run": run, "timeout": 1 if "sleep" in run else 60} for n, run in enumerate(expected)]
    site.configure(gates=gates[:-1])
    ran = check(site)
    assert (ran.code, ran.json["ok"]) == (1, False)
    for gate in ran.json["gates"]:
        wanted = expected[gate["run"]]
        assert [wanted in remedy for remedy in gate["remedies"]] == ([True] if wanted else []), gate
    assert ran.json["gates"][-1]["output"] == r"1 failed\x1b[2J"
    assert "uncommitted changes are not in it: local.ini" in ran.err
    assert "if a gate asks for more than your project does, correct it" in ran.err

    site.configure(gates=gates[-1:])
    assert site.sordino("check").code == 0


def test_set_up_is_run_with_no_gate_and_a_refused_host_is_named(site, endpoint):
    fetch = {"run": f"no_proxy= NO_PROXY= git ls-remote {endpoint.url}/x", "outputs": ["more"]}
    site.configure(setup=[STEP, fetch, {"run": "true", "outputs": ["last"]}])
    ran = check(site)
    assert (ran.code, [step["result"] for step in ran.json["setup"]]) == (1, ["passed", "failed", "not_run"])
    [remedy] = ran.json["setup"][1]["remedies"]
    assert "It was refused" in remedy and endpoint.url in remedy and "`mirrors`" in remedy and not endpoint.fetched
    site.configure(setup=[STEP])
    assert site.sordino("check").code == 0
    ran = site.sordino("check")
    assert (ran.code, "set-up 1: kept from an earlier run" in ran.out, "no gates" in ran.out) == (0, True, True), ran


def test_a_run_gives_the_same_remedies_but_none_that_a_change_could_choose(site):
    site.configure(gates={"g": "sh gate.sh"})
    site.commit({"gate.sh": "touch /usr/cache\n"})
    ran = site.run(
        task("a", "touch a"), task("b", f"echo 'echo {site.home}: No such file; nonesuch' > gate.sh"), jobs=1
    )
    assert "remedy: /usr/cache is read-only" in ran.err and "remedy: `nonesuch` is not installed" in ran.err
    assert "list it under `mounts`" not in ran.err
    assert f"sordino inspect {ran.json['run']} a\n" in ran.err and f"sordino retry {ran.json['run']}\n" in ran.err


@pytest.mark.slow
def test_doctor_calls_a_gate_ok_only_after_a_check_of_this_commit_and_config(site):
    site.configure(gates={"tests": "test ! -e bad"})
    assert doctors_word(site) == "note"
    assert check(site).code == 0
    assert doctors_word(site) == "ok"
    site.configure(gates={"tests": "test ! -e bad"}, env={"MODE": "other"})
    assert doctors_word(site) == "note"
    site.configure(gates={"tests": "test ! -e bad"})
    site.commit({"bad": ""})
    assert doctors_word(site) == "note"
    assert check(site).code == 1
    assert doctors_word(site) == "FAILED"


def test_doctor_finds_a_program_in_the_environment_or_the_gates_folder(site):
    site.commit({"web/package.json": "{}", ".gitignore": "node_modules\n"})
    site.write({"web/node_modules/.bin/vitest": "#!/bin/sh\n", "web/run": "#!/bin/sh\n"})
    (site.repo / "web/run").chmod(0o755)
    site.git("add", "web/run")
    site.git("commit", "-qm", "script")
    site.configure(
        gates=[
            {"name": name, "run": run, "cwd": "web"} for name, run in [("a", "vitest"), ("b", "./run"), ("c", "jest")]
        ]
    )
    checks = [each for each in site.sordino("doctor", "--json").json["checks"] if each["name"].startswith("gate ")]
    assert [(each["ok"], each["warning"]) for each in checks] == [(True, True), (True, True), (False, False)]
    assert "sordino check" in checks[0]["detail"]


@pytest.mark.slow
def test_a_stopped_check_exits_130_and_is_not_resumed(site):
    site.configure(gates={"slow": "sleep 60", "next": "true"})
    process = site.start(site.bin / "sordino", "check", "--json")
    wait_for(lambda: site.records("gate.started"))
    process.terminate()
    ran = site.checked(process)
    assert (ran.code, ran.json["ok"], ran.json["gates"][1]["result"]) == (130, False, "not_run")
    assert "Run: sordino check" in site.sordino("resume", ran.json["run"]).err
    assert site.sordino("status", ran.json["run"]).out.count(f"check {ran.json['run']} stopped") == 1
