"""Replaying decisions, agents and gates, and comparing runs. The endpoint is scripted."""

import pytest

import forger
from caller import PRELUDE, PYTHON
from harness import SHELL, task
from office import first
from sordino.evidence.calls import RequestBody


def replay(site, *more):
    return site.sordino("replay", "--json", *more)


def results(ran):
    return {(found["task"], found.get("gate")): found["result"] for found in ran.json["findings"]}


def test_every_decision_replays_from_the_log_and_from_a_pack_and_a_changed_one_is_located(site):
    site.configure(gates={"tests": "test ! -e bad"})
    ran = site.run(task("a", "touch a"), task("b", "touch bad", attempts=2), task("c", "touch c", needs=["b"]))
    site.run(task("later", "touch later"))
    run, pack = ran.json["run"], site.folder / "pack.zip"
    assert site.sordino("export", run, "--no-content", "-o", pack).code == 0
    same = replay(site, run).json
    assert (same["status"], same["graph"], same["steps"]) == ("same", ran.json["graph"], len(site.records(run=run)))
    assert replay(site, pack).json == same
    records = site.records()
    changed = first(records, "attempt.failed")
    changed["cause"] = "timeout"
    forger.rewrite(site.state, records)
    parted = replay(site, run)
    found = parted.json["mismatch"]
    assert (parted.code, found["step"], found["recorded"]["cause"], found["replayed"]["cause"]) == (
        1,
        changed["step"],
        "timeout",
        "gate_failed",
    )
    assert found["recorded_hash"] != found["replayed_hash"] and f"hash mismatch at step {changed['step']}" in parted.err
    assert replay(site).code == 0


def test_a_byte_that_was_changed_in_place_is_a_mismatch_at_its_step(site):
    site.run(task("a", "touch a"))
    log, step = site.state / "log.jsonl", site.records("agent.finished")[0]["step"]
    log.write_bytes(log.read_bytes().replace(b'"refused":0', b'"refused":1'))
    assert (replay(site).code, replay(site).json["mismatch"]["step"]) == (1, step)
    assert [replay(site, *wrong).code for wrong in (["nosuch"], ["--pack", log], ["x.zip", "--gates"])] == [2, 2, 2]


def test_agents_run_again_on_the_recorded_replies_with_no_server(site, endpoint):
    replies = ["```sh\ndate -I; echo one > a\n```", "Done."]
    endpoint.script = lambda x: x.say(replies.pop(0) if x.body["messages"][:1] != ["stream"] else "streamed")
    agents = {"own": {"adapter": "builtin"}, "python": PYTHON, "shell": SHELL}
    site.configure(agents=agents, endpoints=endpoint.config(), gates={"tests": "true"})
    site.run(
        task("a", "Write a"),
        task(
            "s",
            PRELUDE + "got.write(send(stream=True, messages=['stream']).read().replace(b'\\n', b''))",
            agent="python",
        ),
        task(
            "r", "cp $SORDINO_REPO/a .", agent="shell", kind="artifact", needs=["a"], done_when=[{"run": "grep one a"}]
        ),
        task("u", "cp /sordino/inputs/r/a u", agent="shell", needs=["r"]),
        task("slow", "sleep 9", agent="shell", timeout=1),
    )
    before, calls = (site.records(), site.git("for-each-ref")), len(endpoint.seen)
    endpoint.shutdown()
    ran = replay(site, "--execute", "--gates", "--strict")
    attempts = {(name, None): "same" for name in "asru"} | {("slow", None): "skipped"}
    assert results(ran) == attempts | {(name, "tests"): "same" for name in "asu"} | {("r", "done_when.1"): "same"}, ran
    assert (ran.code, (site.records(), site.git("for-each-ref")), len(endpoint.seen)) == (0, before, calls)
    assert site.sordino("erase", "latest", "--task", "a").code == 0
    assert "erased" in replay(site, "--execute").err


def test_the_first_file_request_and_gate_that_differ_are_named(site, endpoint):
    site.signal("flag")
    gates = {"flag": f"test -e {site.signals}/flag"}
    site.configure(
        agents={"shell": SHELL, "python": PYTHON}, endpoints=endpoint.config(), gates=gates, mounts=[str(site.signals)]
    )
    asks = PRELUDE + f"got.write(send(messages=os.listdir('{site.signals}')).read())"
    site.run(task("ask", asks, agent="python"))
    site.run(task("chance", "touch a; head -c 9 /dev/urandom > b"))
    (site.signals / "flag").unlink()
    ran = replay(site, "--execute")
    assert (ran.code, ran.json["findings"][0]["file"]) == (1, "b")
    assert results(replay(site, "--gates")) == {("chance", "flag"): "differs"}
    run = site.records("run.started")[0]["run"]
    ran = replay(site, run, "--execute")
    request = ran.json["findings"][0]["request"]
    assert (ran.code, request["call"], "flag" in request["recorded"], "flag" in request["replayed"]) == (
        0,
        1,
        True,
        False,
    )
    assert replay(site, run, "--execute", "--strict").code == 1


@pytest.mark.parametrize(
    ("then", "now", "same"),
    [
        ("Today is Fri Dec 25 2026.", "Today is Mon Jan 4 2027.", True),
        ("Friday, December 25, 2026 09:10:11", "Monday, January 4, 2027 1:02:03", True),
        ("2026-12-25, in 0.12s", "2027-01-04, in 13.5s", True),
        ("3 passed", "3 failed", False),
    ],
)
def test_requests_are_compared_without_their_dates_and_timings(then, now, same):
    first, second = (RequestBody("chat", b'{"messages": ["%s"]}' % text.encode()).normal for text in (then, now))
    assert (first == second) is same


def test_diff_shows_where_two_runs_part_and_one_plan_has_one_digest(site):
    tasks = [task("a", "echo 1 > a", owns=["a", "x"]), task("b", "head -c 9 /dev/urandom > b")]
    runs = []
    for plan in (tasks, tasks[::-1], [tasks[0] | {"attempts": 2}]):
        runs.append(site.run(*plan).json)
        site.git("reset", "-q", "--hard", site.records("run.started")[0]["base"])
    assert runs[0]["graph"] == runs[1]["graph"] != runs[2]["graph"]
    ran = site.sordino("diff", runs[0]["run"], runs[1]["run"], "--json")
    assert (ran.code, [(found["task"], found["a"]["what"]) for found in ran.json["differences"]]) == (
        1,
        [("b", "file b")],
    )
    assert all(
        words in site.sordino("diff", runs[0]["run"], runs[2]["run"]).out
        for words in ("task graph", "attempts: 2", "no such task")
    )
    assert site.sordino("diff", runs[0]["run"], runs[0]["run"]).code == 0
