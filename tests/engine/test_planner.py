"""From a goal to landed work. The endpoint is scripted."""

import json

import pytest
import yaml

from harness import task
from office import first, forged_failure, govern, resume, sign
from sordino.agents.planning import repository_map
from sordino.cli.narrate import draw_plan

AWKWARD = "-x \"quoted\" 'single' $(touch hacked) `id` {brief} {0} %s \\n é"
TASKS = [
    {"id": "one", "title": "Add one", "role": "developer", "prompt": "echo 1 > one", "owns": ["one"], "needs": []},
    {"id": "two", "prompt": "cat one > two\necho 2 >> two\n", "needs": ["one"], "done_when": [{"exists": "two"}]},
]
PLAN = json.dumps({"tasks": TASKS})


def answering(site, endpoint, *answers, **config):
    replies = list(answers)
    endpoint.script = lambda x: x.say(replies.pop(0))
    site.configure(endpoints=endpoint.config(), **config)


def goal(site, *arguments):
    return site.checked(site.start(site.bin / "sordino", *arguments, "--json"))


def asked(endpoint, call=0):
    return endpoint.seen[call].body["messages"][0]["content"]


@pytest.mark.parametrize("command", [["-g", AWKWARD], ["run", "-j", "2", f"--goal={AWKWARD}"]])
def test_one_call_turns_a_goal_into_landed_work(site, endpoint, command):
    answering(site, endpoint, f"<think>Hm.</think>\n```json\n{PLAN}\n```", gates={"tests": "test -e one"})
    ran = goal(site, *command)
    assert (ran.code, ran.states, site.read("two")) == (0, {"one": "landed", "two": "landed"}, "1\n2\n"), ran
    assert (len(endpoint.seen), site.tracked()) == (1, {"README", "one", "two"})
    assert all(words in asked(endpoint) for words in (AWKWARD, "README\n", "start", "test -e one", "tester: "))
    bound = endpoint.seen[0].body["response_format"]["json_schema"]["schema"]
    assert "developer" in bound["properties"]["tasks"]["items"]["properties"]["role"]["enum"]
    assert (ran.json["planning"]["model"], ran.json["tokens_out"]) == ("scripted", 7)
    assert site.git("log", "--format=%s").split("\n") == ["Task two", "Add one", "by the user"]
    assert site.verify(site.state, "--repo", site.repo).code == 0
    assert "not by a planning task that is landing" in forged_failure(
        site, lambda records: first(records, "task.planned").update(kind="artifact")
    )


def test_a_goal_of_200_kb_comes_by_standard_input(site, endpoint, tmp_path):
    answering(site, endpoint, PLAN)
    (tmp_path / "goal").write_text(text := AWKWARD * 4000)
    with (tmp_path / "goal").open() as given:
        assert site.checked(site.start(site.bin / "sordino", "-g", "-", stdin=given)).code == 0
    assert len(text) > 200_000 and text in asked(endpoint)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ("I would start with the tests.", "not one JSON object"),
        ({"needs": ["one"]}, "form a cycle"),
        ({"needs": ["three"]}, "tasks.0.needs.0: `one` needs `three`"),
        ({"owns": ["../up"]}, "from the repository's root"),
        ({"role": "wizard"}, "unknown role"),
        ({"agent": "aider"}, "no agent `aider`"),
        ({"kind": "plan"}, "none of them may plan again"),
        ({"prompt": "echo \ud83d"}, "not one JSON object"),
        ({"id": "sordino.plan"}, "is taken"),
    ],
)
def test_an_invalid_plan_gets_one_repair_call_and_then_fails(site, endpoint, wrong, words):
    wrong = wrong if isinstance(wrong, str) else json.dumps({"tasks": [TASKS[0] | wrong]})
    answering(site, endpoint, wrong, wrong, PLAN)
    ran = goal(site, "-g", "Count")
    assert (ran.code, len(endpoint.seen), site.tracked()) == (1, 2, {"README"})
    assert words in ran.task("sordino.plan")["reason"] and words in asked(endpoint, 1) and wrong in asked(endpoint, 1)


def test_a_repaired_plan_runs_on_a_server_that_binds_no_output(site, endpoint):
    replies = ["{}", PLAN]
    site.configure(endpoints=endpoint.config())
    endpoint.script = lambda x: x.whole(b"no", 400) if "response_format" in x.body else x.say(replies.pop(0))
    assert goal(site, "-g", "Count").code == 0
    assert [reply["status"] for reply in site.records("model.reply")] == [400, 200, 400, 200]


def test_a_models_plan_is_under_the_policy(site, endpoint):
    endpoint.script = lambda x: x.say(PLAN)
    govern(site, {"endpoints": endpoint.config()}, deny_paths=["two"])
    assert goal(site, "-g", "Count").task("two")["cause"] == "denied"
    assert "No task may change: two" in asked(endpoint)
    govern(site, {"endpoints": endpoint.config()}, budgets={"run": {"tokens": 0}})
    assert (goal(site, "-g", "Count").task("sordino.plan")["cause"], len(endpoint.seen)) == ("budget", 1)


def test_a_models_plan_brings_no_program_in_even_on_retry_and_is_erased_with_the_run(site, endpoint, tmp_path):
    (tmp_path / "tool/bin").mkdir(parents=True)
    for name in ("pyvenv.cfg", "bin/t"):
        (tmp_path / "tool" / name).write_text("private")
        (tmp_path / "tool" / name).chmod(0o755)
    planned = task("a", f"cat {tmp_path}/tool/pyvenv.cfg > a", done_when=[{"run": f"true || {tmp_path}/tool/bin/t"}])
    answering(site, endpoint, json.dumps({"tasks": [planned]}))
    ran = goal(site, "-g", "Look")
    assert [ran.code, *(goal(site, "retry", "latest").code for _ in range(2)), site.tracked()] == [1, 1, 1, {"README"}]
    assert site.sordino("erase", ran.json["run"]).code == 0
    assert list((site.state / "artifacts" / ran.json["run"]).iterdir()) == []


def test_plan_writes_a_file_that_runs_and_changes_nothing_itself(site, endpoint, tmp_path):
    answering(site, endpoint, PLAN)
    ran = site.sordino("plan", "-g", "Count", "-o", tmp_path / "plan.yaml")
    assert (ran.code, site.tracked()) == (0, {"README"}), ran
    assert yaml.safe_load((tmp_path / "plan.yaml").read_text()) == {"tasks": TASKS}
    assert "● one  developer: shell; one\n" in ran.out
    assert site.sordino("plan", "-g", "Count", "-o", tmp_path / "plan.yaml").code == 2
    assert site.sordino("plan", tmp_path / "plan.yaml", "--json").json == {"tasks": TASKS}
    assert (goal(site, "run", tmp_path / "plan.yaml", "--keep").json["delivery"], site.tracked()) == (
        "kept",
        {"README"},
    )
    assert len(endpoint.seen) == 1
    assert "had to stay" in forged_failure(site, deliver_anyway)


def deliver_anyway(records):
    landed = [record for record in records if record["type"] == "landed"][-1]
    records[-1] |= {"type": "delivery.started", "candidate": None, "tree": landed["tree"]}


def test_a_plan_can_wait_for_approval_and_later_tasks_wait_for_all_that_it_adds(site, endpoint):
    answering(site, endpoint, PLAN)
    ran = site.run(task("p", "Count", kind="plan", approval={}), task("last", "cp two three", needs=["p"]))
    assert (ran.code, "echo 1 > one" in site.sordino("review", "latest", "p").out) == (3, True)
    assert sign(site, "anyone", "p").code == 0
    assert resume(site).states == dict.fromkeys(["p", "last", "p.one", "p.two"], "landed")
    assert site.read("three") == "1\n2\n"


@pytest.mark.parametrize("arguments", [["run"], ["run", "plan.yaml", "-g", "x"], ["-g", " "], ["-g", "x"], ["plan"]])
def test_a_missing_goal_or_endpoint_is_explained(site, arguments):
    ran = site.sordino(*arguments)
    assert (ran.code, site.records("run.started")) == (2, []), ran


def test_the_map_is_bounded_and_opens_the_small_folders_first():
    paths = ["README", "src/a.py", "src/b/c.py", *(f"vendor/file{n}.js" for n in range(5000))]
    assert repository_map(paths, 200) == "README\nsrc/a.py\nsrc/b/c.py\nvendor/ (5000 files)\n"
    assert repository_map(paths, 1 << 20).split() == sorted(paths)
    flat = repository_map([f"file{n}" for n in range(5000)], 200)
    assert len(flat) <= 200 and flat.endswith("[more]\n")


def test_a_graph_shows_what_each_task_needs():
    needs = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
    plain = {"agent": "x", "escalation": [], "role": None, "kind": "code", "when": [], "approval": None, "owns": None}
    rows = draw_plan([plain | {"task": name, "needs": after} for name, after in needs.items()])
    assert rows == ["  ●   a  x", "  ├─● b  x", "  ● │ c  x", "  └─● d  x"]
