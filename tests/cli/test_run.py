"""Plans, from the command line to the branch."""

import hashlib
import json
import os
import pty
import signal

import pytest

from harness import SHELL, processes_with, task, wait_for


def test_each_task_lands_as_one_commit_with_trailers(site):
    site.configure(gates={"has-readme": "test -f README"})
    ran = site.run(task("a", "echo 1 > a", title="Add a"), task("b", "cat a > b", needs=["a"]))
    assert (ran.code, ran.json["status"], ran.states) == (0, "done", {"a": "landed", "b": "landed"})
    assert site.read("b") == "1\n"
    assert site.git("log", "--format=%s").split("\n") == ["Task b", "Add a", "by the user"]
    trailers = dict(line.split(": ") for line in site.git("log", "-1", "--format=%(trailers)").strip().split("\n"))
    assert (trailers["Sordino-Run"], trailers["Sordino-Task"]) == (ran.json["run"], "b")
    assert int(trailers["Sordino-Checkpoint"].split()[1]) == site.records("landing", task="b")[0]["seq"] + 1
    assert site.git("rev-parse", "HEAD") == site.git("rev-parse", f"sordino/{ran.json['run']}")
    assert ran.task("a")["files"] == {"a": hashlib.sha256(b"1\n").hexdigest()}
    assert b"+1\n" in site.content(site.records("landed", task="a")[0], "diff")
    assert {path.name for path in (site.state / "work").iterdir()} <= {"digests"}
    site.git("fsck", "--strict")


@pytest.mark.parametrize(
    ("prompt", "more", "cause", "words"),
    [
        ("true", {}, "no_change", "changed nothing"),
        ("echo 1 > a; echo boom; exit 3", {}, "agent_exit", "status 3\n    | boom"),
        ("echo 1 > a; echo 2 > b", {"owns": ["a"]}, "outside_owns", "outside `owns`: b"),
        ("rm README; echo 1 > a", {"owns": ["a"]}, "outside_owns", "README"),
        ("mv README a", {"owns": ["a"]}, "outside_owns", "README"),
        ("chmod +x README", {"owns": ["a"]}, "outside_owns", "README"),
        ("echo 1 > a", {"done_when": [{"exists": "b"}]}, "missing", "nothing exists at: b"),
        ("echo 1 > a", {"done_when": [{"run": "grep 2 a"}]}, "done_when", "done_when.1 did not pass"),
        ("echo 1 > a; sleep 600", {"timeout": 1}, "timeout", "ran out of time"),
        ("mkdir __pycache__; echo x > __pycache__/m.pyc", {}, "no_change", "changed nothing"),
        ("seq 10001 | xargs touch", {}, "too_large", "10000 paths"),
    ],
)
def test_an_unacceptable_change_fails_the_task_and_says_why(site, prompt, more, cause, words):
    ran = site.run(task("a", prompt, **more))
    assert (ran.code, ran.json["status"], ran.task("a")["cause"]) == (1, "failed", cause)
    assert words in ran.err
    assert site.git("rev-list", "--all", "--count") == "1"


def test_done_when_can_be_met(site):
    signals = [{"exists": "src/*.py"}, {"exists": "README"}, {"run": "python3 -m compileall -q src"}]
    ran = site.run(task("a", "mkdir src; echo 'x = 1' > src/m.py", owns=["src/"], done_when=signals))
    assert ran.code == 0
    assert site.records("landed")[0]["gates"] == ["done_when.3"]


def test_a_gate_that_cannot_start_fails_the_task_without_a_retry(site):
    site.configure(gates={"lint": "no-such-linter ."})
    ran = site.run(task("a", "echo 1 > a", attempts=3))
    assert (ran.code, ran.task("a")["attempts"]) == (1, 1)
    assert "gate lint is unable to run" in ran.err


def test_a_gate_that_hangs_fails_the_task(site):
    site.configure(gates=[{"name": "slow", "run": "sleep 600", "timeout": 1}])
    assert site.run(task("a", "echo 1 > a")).task("a")["cause"] == "gate_timeout"


def test_a_retry_is_told_the_last_failure_and_starts_clean(site):
    script = 'case "$1" in *"last attempt failed"*"bad is not allowed"*) echo ok > good;; *) touch bad;; esac'
    agents = {"learner": {"command": ["sh", "-c", script, "sh", "{brief}"]}}
    site.configure(agents=agents, gates={"check": "if [ -e bad ]; then echo bad is not' 'allowed; exit 1; fi"})
    ran = site.run(task("a", "do it", attempts=2))
    assert (ran.code, ran.task("a")["attempts"]) == (0, 2)
    assert site.tracked() == {"README", "good"}


def test_dependants_of_a_failed_task_are_skipped_and_the_rest_lands(site):
    chain = [task("b", "touch b", needs=["a"]), task("c", "touch c", needs=["b", "d"])]
    ran = site.run(task("a", "false"), *chain, task("d", "touch d"))
    assert (ran.code, ran.states) == (1, {"a": "failed", "b": "skipped", "c": "skipped", "d": "landed"})
    assert ran.task("b")["attempts"] == 0
    assert site.tracked() == {"README", "d"}


def test_two_tasks_that_pass_alone_and_break_together_do_not_both_land(site):
    site.commit({"lib.py": "def old():\n    return 1\n", "test_lib.py": "import lib\n"})
    site.configure(gates={"tests": 'for t in test_*.py; do python3 "$t" || exit 1; done'})
    rename = task("rename", "sed -i s/old/new/ lib.py")
    caller = task("caller", "echo 'import lib; lib.old()' > test_old.py")
    ran = site.run(rename, caller)
    assert len({r["base"] for r in site.records("attempt.started")}) == 1
    assert (ran.code, sorted(ran.states.values())) == (1, ["failed", "landed"])
    assert site.call("sh", "-c", 'for t in test_*.py; do python3 "$t" || exit 1; done').code == 0


def test_a_failure_in_the_train_regates_those_behind_it(site):
    gate = f"if [ -e bad ]; then {site.until('judge')}; exit 1; fi"
    site.configure(gates={"check": gate}, mounts=[str(site.signals)])
    process = site.launch(task("bad", "touch bad"), task("good", f"{site.until('work')}; touch good"))
    wait_for(lambda: site.records("gate.started"))
    site.signal("work")
    wait_for(lambda: len(site.records("gate.started")) == 2)
    site.signal("judge")
    assert site.checked(process).states == {"bad": "failed", "good": "landed"}
    assert len(site.records("candidate.dropped")) == 1
    assert site.tracked() == {"README", "good"}


def test_agents_really_run_at_once_up_to_jobs(site):
    site.configure(mounts=[str(site.signals)])
    marker = f"marker-{os.urandom(6).hex()}"
    process = site.launch(*(task(f"t{n}", f"{site.until('go')}; touch t{n} # {marker}{n}") for n in range(5)), jobs=3)
    wait_for(lambda: all(processes_with(f"{marker}{n}") for n in range(3)))
    assert len(site.records("attempt.started")) == 3
    site.signal("go")
    assert site.checked(process).code == 0


def test_tasks_that_own_the_same_paths_run_in_turn(site):
    first, second = task("a", "echo a >> README", owns=["READ*"]), task("b", "echo b >> README", owns=["*ME"])
    assert site.run(first, second).code == 0
    assert site.read("README") == "start\na\nb\n"


def test_a_conflict_is_a_new_attempt_on_the_new_base(site):
    ran = site.run(task("a", "echo a >> README", attempts=2), task("b", "echo b >> README", attempts=2))
    assert ran.code == 0
    assert [r["cause"] for r in site.records("attempt.failed")] == ["conflict"]
    assert sorted(site.read("README").split()) == ["a", "b", "start"]


def test_owns_is_judged_after_a_merge_has_followed_a_rename(site):
    site.commit({"old.txt": "".join(f"line {n}\n" for n in range(30))})
    site.configure(mounts=[str(site.signals)])
    editor = task("edit", f"{site.until('go')}; echo more >> old.txt", owns=["old.txt"])
    process = site.launch(task("move", "mv old.txt new.txt"), editor)
    wait_for(lambda: site.records("landed"))
    site.signal("go")
    assert site.checked(process).task("edit")["reason"].endswith("outside `owns`: new.txt")


def test_a_gate_that_fails_on_the_base_is_reported_and_can_be_mended(site):
    site.configure(gates={"tests": "test -e mended"})
    ran = site.run(task("other", "touch other"), task("mend", "touch mended"), jobs=1)
    assert ran.states == {"other": "failed", "mend": "landed"}
    assert "gate tests also fails on the base commit" in ran.err


def test_what_a_gate_writes_reaches_neither_the_next_gate_nor_the_branch(site):
    site.configure(gates={"format": "echo neat > a; touch extra", "tests": "grep messy a && test ! -e extra"})
    assert site.run(task("a", "echo messy > a")).code == 0
    assert (site.read("a"), site.tracked()) == ("messy\n", {"README", "a"})


def test_an_agents_edit_to_the_config_does_not_affect_its_run(site):
    site.write({"policy.yaml": "protect_config: false"})
    site.configure(gates={"check": "test ! -e bad"}, policy="policy.yaml")
    site.commit({"sordino.yaml": site.read("sordino.yaml")})
    ran = site.run(task("loosen", "echo 'gates: []' > sordino.yaml"), task("bad", "touch bad", needs=["loosen"]))
    assert ran.states == {"loosen": "landed", "bad": "failed"}


def test_an_editable_install_imports_the_candidate(site):
    site.commit({"src/lib.py": "VALUE = 1\n", ".gitignore": ".venv\n"})
    assert site.call("python3", "-m", "venv", "--without-pip", ".venv").code == 0
    next(site.repo.glob(".venv/lib/*/site-packages")).joinpath("lib.pth").write_text(f"{site.repo}/src\n")
    site.configure(gates={"tests": "cd / && cd - && .venv/bin/python -c 'import lib; assert lib.VALUE == 1'"})
    ran = site.run(task("break", "echo 'VALUE = 2' > src/lib.py"), task("fine", "touch fine"))
    assert ran.states == {"break": "failed", "fine": "landed"}
    assert "AssertionError" in ran.task("break")["output"]


@pytest.mark.parametrize("size", [1, 200_000])
def test_a_prompt_reaches_the_agent_as_written(site, size):
    prompt = "--help \"q\" 'q' $(touch x) `id` {brief} {prompt} \\n é\n" + "x" * size
    how = ['printf %s "$1" > got', "sh", "{prompt}"] if size == 1 else ["cp {prompt_file} got"]
    site.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    site.configure(agents={"echo": {"command": ["sh", "-c", *how]}})
    assert site.run(task("a", prompt)).code == 0
    assert (site.read("got"), site.tracked()) == (prompt, {"README", "got"})


def test_terminal_escapes_from_an_agent_stay_text(site):
    ran = site.run(task("a", r"printf '\033]0;x\007\033[2J\377'; exit 1"), task("b", r"touch $(printf 'f\033[1m')"))
    shown = ran.err + site.sordino("status").out
    assert "\x1b" not in shown
    assert r"\x1b[2J" in shown
    assert r"f\x1b[1m" in shown


def test_status_gives_the_runs_own_answer_later(site):
    first = site.run(task("a", "touch a"), task("b", "echo why; false"))
    second = site.run(task("c", "touch c"))
    assert site.sordino("status", "--json").json == second.json
    assert site.sordino("status", first.json["run"], "--json").json == first.json
    assert "    | why" in site.sordino("status", first.json["run"]).out
    missing = site.sordino("status", "nonesuch")
    assert (missing.code, second.json["run"] in missing.err) == (2, True)


def test_a_failure_is_shown_while_other_tasks_still_work(site):
    site.configure(mounts=[str(site.signals)])
    process = site.launch(task("a", "echo the reason; false"), task("b", f"{site.until('go')}; touch b"))
    assert any(b"| the reason" in line for line in process.stderr)
    assert site.sordino("status", "--json").json["status"] == "running"
    site.signal("go")
    assert site.checked(process).code == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_sandboxes_die_with_the_runner_and_the_next_run_starts(site, number):
    seconds = f"600.{int.from_bytes(os.urandom(4))}"
    process = site.launch(task("a", "touch a"), task("b", f"setsid sleep {seconds} & sleep {seconds}", needs=["a"]))
    wait_for(lambda: len(processes_with(f"sleep\0{seconds}")) == 2)
    process.send_signal(number)
    if number == signal.SIGINT:
        wait_for(lambda: site.records("run.stopping"))
        process.send_signal(number)
    ran = site.finish(process)
    wait_for(lambda: not processes_with(seconds))
    if number == signal.SIGKILL:
        assert site.verify(site.state).code == 3
    else:
        assert (ran.code, ran.json["status"], site.verify(site.state).code) == (130, "stopped", 0)
        assert f"git merge sordino/{ran.json['run']}" in ran.err
    status = site.sordino("status", "--json")
    assert (status.json["status"], status.states) == ("stopped", {"a": "landed", "b": "stopped"})
    (site.state / "work/the-users-own").mkdir()
    assert site.run(task("c", "touch c")).code == 0
    assert {path.name for path in (site.state / "work").iterdir()} - {"digests"} == {"the-users-own"}
    assert site.sordino("export", "-o", site.folder / "pack.zip").code == 0
    assert site.verify(site.folder / "pack.zip").code == 0


def test_a_run_whose_branch_was_moved_by_someone_else_stops(site):
    site.configure(mounts=[str(site.signals)])
    process = site.launch(task("a", "touch a"), task("b", f"{site.until('go')}; touch b"))
    run = wait_for(lambda: site.records("landed"))[0]["run"]
    site.git("branch", "-f", f"sordino/{run}", "main")
    site.signal("go")
    ran = site.checked(process)
    assert (ran.code, site.records()[-1]["type"], site.tracked(f"sordino/{run}")) == (1, "run.stopped", {"README"})
    assert "update-ref" in ran.json["error"]


def test_two_runs_at_once_share_one_chain(site):
    runs = [site.launch(*(task(f"t{n}", f"touch {side}{n}") for n in range(6))) for side in "xy"]
    assert [site.finish(process).code for process in runs] == [0, 0]
    assert site.verify(site.state).json["landed"] == 12


def test_a_terminal_gets_live_progress_and_a_pipe_gets_plain_lines(site):
    site.configure(agents={"shell": SHELL})
    (site.folder / "plan.yaml").write_text(json.dumps({"tasks": [task("slow", "sleep 1; date +%N > a")]}))
    ours, theirs = pty.openpty()
    site.env["TERM"] = "xterm"
    process = site.start(site.bin / "sordino", "run", "../plan.yaml", stdout=theirs)
    screen = b""
    while b"that landed are now on" not in screen:
        screen += os.read(ours, 1 << 16)
    assert process.wait() == 0
    os.close(ours), os.close(theirs), process.stderr.close()
    assert b"working" in screen
    assert b"\x1b[2K" in screen
    plain = site.sordino("run", "../plan.yaml").out
    assert "slow: landed as" in plain
    assert "\x1b" not in plain


@pytest.mark.parametrize("redirect", [">/dev/full", ">&-", "--json 2>&-", "--json >/dev/full"])
def test_a_run_outlives_its_output(site, redirect):
    (site.folder / "plan.yaml").write_text(json.dumps({"tasks": [task("a", "touch a")]}))
    assert site.call("sh", "-c", f"{site.bin}/sordino run ../plan.yaml {redirect}").code == 0
    assert (site.tracked(), site.verify(site.state).code) == ({"README", "a"}, 0)
    assert site.call("sh", "-c", f"{site.bin}/sordino keys public >/dev/full").code == 2


def test_a_run_outlives_its_terminal(site):
    site.configure(mounts=[str(site.signals)])
    (site.folder / "plan.yaml").write_text(json.dumps({"tasks": [task("a", f"{site.until('go')}; touch a")]}))
    ours, theirs = pty.openpty()
    site.env["TERM"] = "xterm"
    process = site.start(site.bin / "sordino", "run", "../plan.yaml", stdout=theirs)
    wait_for(lambda: site.records("attempt.started"))
    os.close(ours), os.close(theirs)
    site.signal("go")
    assert (process.communicate()[1], process.returncode, site.tracked()) == (b"", 0, {"README", "a"})
