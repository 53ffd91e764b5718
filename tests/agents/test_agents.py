"""The built-in agent and real aider, with a scripted endpoint and with a real model."""

import json
import re
import sys
import urllib.request

import pytest

import parts
from harness import task


def tool_call(arguments, name="shell"):
    return [{"id": "call", "type": "function", "function": {"name": name, "arguments": arguments}}]


def test_the_builtin_agent_runs_tool_calls_and_is_shown_their_output(site, endpoint):
    calls = [
        tool_call("{broken"),
        tool_call('{"command": "x"}', "other"),
        tool_call('{"command": "cat README | tee a"}'),
    ]
    summary = "Done. You could also run:\n```sh\ntouch unwanted\n```"
    endpoint.script = lambda x: x.say("", tool_calls=calls.pop(0)) if calls else x.say(summary)
    site.configure(agents={}, endpoints=endpoint.config(), gates={"same": "cmp a README"})
    ran = site.run(task("a", "Copy README", owns=["a"]))
    assert (ran.task("a")["agent"], ran.task("a")["tokens_out"], site.tracked()) == ("builtin", 28, {"README", "a"})
    messages = endpoint.seen[-1].body["messages"]
    assert all(words in messages[1]["content"] for words in ("Copy README", "only these paths: a", "cmp a README"))
    results = [message["content"] for message in messages if message["role"] == "tool"]
    assert ["not run" in result for result in results] == [True, True, False]
    assert results[2] == "exit status 0\nstart\n"


def test_the_builtin_agent_gives_up_on_a_model_that_never_stops(site, endpoint):
    endpoint.script = lambda x: x.say("```sh\ntouch a; sleep 600\n```")
    env = {"SORDINO_MAX_STEPS": "2", "SORDINO_COMMAND_TIMEOUT": "1", "SORDINO_TOOLS": "off"}
    site.configure(agents={"own": {"adapter": "builtin", "env": env}}, endpoints=endpoint.config())
    assert "not done after 2 steps" in site.run(task("a", "go")).task("a")["output"]
    assert "took too long" in endpoint.seen[1].body["messages"][-1]["content"]
    assert "tools" not in endpoint.seen[0].body


def test_the_builtin_agent_does_not_act_on_a_reply_that_was_cut_off(site, endpoint):
    endpoint.script = lambda x: x.say("```sh\ntouch a\n```", finish="length")
    site.configure(agents={}, endpoints=endpoint.config())
    assert "cut off at its token limit" in site.run(task("a", "go")).task("a")["output"]


@pytest.mark.slow
def test_aider_lands_a_change_on_a_real_package_and_a_breaking_one_does_not_land(site, endpoint):
    parts.package_source(site.repo)
    site.git("add", "--all", ":!sordino.yaml")
    site.git("commit", "-qm", "the source distribution")
    path, source = "inflection/__init__.py", site.read("inflection/__init__.py")
    good = source + '\n\ndef shout(word: str) -> str:\n    return word.upper() + "!"\n'
    bad = good.replace("word.replace('_', '-')", "word.replace('_', '+')")
    assert bad != good
    endpoint.script = lambda x: x.say(f"{path}\n```\n{bad if b'with a plus' in x.raw else good}```\n")
    site.env["PATH"] += f":{parts.aider().parent}"
    gates = {"tests": f"{sys.executable} -m pytest -q test_inflection.py"}
    site.configure(agents={"coder": {"adapter": "aider"}}, endpoints=endpoint.config(), gates=gates)
    ran = site.run(
        task("add", f"/add a function shout to {path}", owns=[path]),
        task("break", f"In {path}, make dasherize join with a plus", needs=["add"]),
    )
    assert ran.states == {"add": "landed", "break": "failed"}, ran
    assert site.read(path) == good
    calls = sum(b"with a plus" not in seen.raw for seen in endpoint.seen)
    assert (list(ran.task("add")["files"]), ran.task("add")["model"]) == ([path], "scripted")
    assert (ran.task("add")["tokens_in"], ran.task("add")["estimated"]) == (11 * calls, False)
    assert b"455 passed" in site.content(site.records("gate.finished")[0], "output")
    assert (ran.task("break")["cause"], "test_dasherize" in ran.task("break")["output"]) == ("gate_failed", True)
    assert (site.records("door.refused"), ran.json["failing_on_base"]) == ([], [])


STREAMER = """
import json, os, urllib.request
body = {"model": os.environ["SORDINO_MODEL"], "stream": True, "max_tokens": 200, "stop": [".", "!", ","],
        "messages": [{"role": "user", "content": "Name a colour."}]}
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, json.dumps(body).encode(), headers)
chunks = [json.loads(line[6:]) for line in urllib.request.urlopen(request) if line.startswith(b"data: {")]
open("colour", "w").write("".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks))
"""


@pytest.mark.slow
def test_with_a_real_model_the_tokens_are_the_servers_own_and_the_outcome_is_true(site):
    # The server's counter leaves out prompt tokens that came from its cache, so turn that off.
    with parts.llama_server(site.folder / "llama.log", "--no-cache-prompt") as url:
        agents = {
            "own": {"adapter": "builtin", "env": {"SORDINO_MAX_TOKENS": "120", "SORDINO_MAX_STEPS": "3"}},
            "streamer": {"command": ["python3", "-c", STREAMER], "endpoint": "local"},
        }
        site.configure(agents=agents, endpoints={"local": {"url": url, "model": "smollm2"}})
        assert site.sordino("doctor").code == 0
        hello = task("hello", "Run this command: echo hello > hello.txt", done_when=[{"run": "grep hello hello.txt"}])
        ran = site.run(hello, task("stream", "go", agent="streamer"), jobs=1)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics") as reply:
            metrics = dict(re.findall(r"^llamacpp:(\w+) (\d+)$", reply.read().decode(), re.M))
    own = (int(metrics["prompt_tokens_total"]), int(metrics["tokens_predicted_total"]), False)
    assert (ran.json["tokens_in"], ran.json["tokens_out"], ran.json["estimated"]) == own
    assert min(ran.task("hello")["tokens_out"], ran.task("stream")["tokens_out"], len(site.read("colour"))) > 0
    first = site.records("model.reply", task="hello")[0]
    assert first["tokens_in"] == json.loads(site.content(first, "reply"))["timings"]["prompt_n"]
    done = "hello.txt" in site.tracked() and "hello" in site.read("hello.txt")
    assert (ran.states["hello"], ran.code) == (("landed", 0) if done else ("failed", 1))
