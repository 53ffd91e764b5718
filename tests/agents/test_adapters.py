"""The shipped adapters, a site's own, the conformance test, and four real agents in one run."""

import json
import os
import re
import tomllib
from contextlib import ExitStack

import pytest
import yaml

import sweep
from harness import task
from parts.agents import common_agents
from sordino.agents import catalog
from sordino.agents.catalog import Agent
from sordino.agents.conformance.endpoint import ScriptedEndpoint, serving
from sordino.agents.conformance.results import read_results
from sordino.agents.invocation import invocation
from sordino.config.plan import Task
from sordino.config.project import Agent as Settings
from sordino.errors import SordinoError

SHIPPED = sweep.shipped()
REQUIRED = "claude codex gemini qwen opencode pi copilot continue cline aider mini-swe-agent openhands crush"
# An agent in a few lines. It speaks any protocol without streaming, and runs the one command that it is given.
SMALL = r"""
import json, os, re, subprocess, sys, urllib.request
route, prompt, then = sys.argv[1:]
schema, turns = {"properties": {"command": {"type": "string"}}}, [{"role": "user", "content": prompt}]
function = {"name": "shell", "parameters": schema}
body = {"model": os.environ["SORDINO_MODEL"]} | {
    "/chat/completions": {"messages": turns, "tools": [{"type": "function", "function": function}]},
    "/messages": {"messages": turns, "tools": [{"name": "shell", "input_schema": schema}]},
    "/responses": {"input": turns, "tools": [{"type": "function", **function}]},
}[route]
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + route, json.dumps(body).encode(), headers)
subprocess.run(re.search(r'(cat|echo) [^"\\]+', urllib.request.urlopen(request).read().decode())[0], shell=True)
exec(then)
"""


def add(site, name, adapter):
    (site.state / "adapters").mkdir(parents=True, exist_ok=True)
    (site.state / "adapters" / name).write_text(adapter if isinstance(adapter, str) else json.dumps(adapter))


def small(route="/chat/completions", prompt="{brief}", then="", **more):
    return {"program": "python3", "args": ["{home}/small.py", route, prompt, then], "files": {"small.py": SMALL}} | more


def listed(site):
    return {agent["name"]: agent for agent in site.sordino("agents", "--json", cwd=site.home).json["agents"]}


def test_claude_code_codex_gemini_and_aider_each_land_a_task_in_one_run(site):
    site.env["PATH"] = f"{common_agents()}:{site.env['PATH']}"
    scripts = {
        name: ScriptedEndpoint(SHIPPED[name].trial, f"{name}.txt") for name in ("claude", "codex", "gemini", "aider")
    }
    with ExitStack() as stack:
        urls = {name: stack.enter_context(serving(scripted)) for name, scripted in scripts.items()}
        site.configure(
            endpoints={name: {"url": url, "model": f"scripted-for-{name}"} for name, url in urls.items()},
            agents={name: {"adapter": name, "endpoint": name} for name in scripts},
        )
        ran = site.run(*(task(name, sweep.AWKWARD, agent=name) for name in scripts))
    assert ran.states == dict.fromkeys(scripts, "landed"), ran
    assert site.tracked() == {"README", *(f"{name}.txt" for name in scripts)}
    for name, scripted in scripts.items():
        (landed,), calls = site.records("landed", task=name), len(scripted.requests)
        assert [file["path"] for file in landed["files"]] == [f"{name}.txt"]
        assert (landed["agent"], landed["model"]) == (name, f"scripted-for-{name}")
        assert (landed["tokens_in"], landed["tokens_out"], landed["estimated"]) == (113 * calls, 17 * calls, False)
        assert (site.read(f"{name}.txt"), scripted.has_received(sweep.AWKWARD)) == (f"{scripted.content}\n", True)
    routes = {(record["task"], record["route"]) for record in site.records("model.request")}
    assert routes == {("claude", "messages"), ("codex", "responses"), ("gemini", "chat"), ("aider", "chat")}
    assert site.records("door.refused") == []


def test_the_list_has_every_agent_with_its_tier_and_finds_those_on_path(site):
    (site.home / "cn").write_text("#!/bin/sh\n")
    (site.home / "cn").chmod(0o755)
    site.env["PATH"] = str(site.home)
    agents = listed(site)
    assert agents.keys() == SHIPPED.keys()
    assert len({agent["source"] for agent in agents.values()} - {None}) == len(agents) - 1 >= 55
    assert {agents[name]["tier"] for name in REQUIRED.split()} == {"tested"}
    assert all((agent["tier"] == "described") == bool(agent["reason"]) for agent in agents.values())
    assert {name for name, agent in agents.items() if agent["installed"]} == {"builtin", "continue"}
    assert re.search(rf"^continue +tested +chat +- +{site.home}/cn$", site.sordino("agents").out, re.M)
    assert not site.state.exists()


def test_each_result_is_for_the_adapter_as_it_is_and_the_docs_show_them():
    remedy = "run scripts/sweep --stale"
    found = {name: result["adapter"] for name, result in read_results().items()}
    assert found == {name: SHIPPED[name].digest for name in sweep.triable()}, remedy
    assert sweep.START + sweep.tables() + sweep.END in sweep.DOCS.read_text(), remedy


@pytest.mark.parametrize("name", [name for name, adapter in SHIPPED.items() if not adapter.needs_cloud])
def test_an_adapter_passes_on_any_prompt_and_any_model_name(name, monkeypatch, tmp_path):
    monkeypatch.setenv("SORDINO_HOME", str(tmp_path))
    model, agent = "a\"b\\c'é😀: #{x}", Agent(name, name, catalog.read_adapter(name), Settings(adapter=name), "local")
    for prompt in (sweep.AWKWARD, sweep.LONG):
        call = invocation(agent, Task(id="a", prompt=prompt), prompt, model, "token", port=1234)
        texts = [*call.argv, *call.env.values()]
        assert all(len(text.encode()) < 128 << 10 for text in texts)
        for path, data in call.files.items():
            read = {"json": json.loads, "toml": tomllib.loads, "yaml": yaml.safe_load, "yml": yaml.safe_load}
            if (kind := path.rpartition(".")[2]) in read:
                texts += strings(read[kind](data.decode()))
            elif path.startswith("/sordino/home/"):
                texts.append(data.decode())
        assert any(prompt in text or "/sordino/brief.md" in text for text in texts)
        assert all(model in text for text in texts if "é😀" in text)
        assert set(re.findall(r"127\.0\.0\.1:(\d+)", " ".join(texts))) == {"1234"}


def strings(value):
    parts = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value] if isinstance(value, str) else [text for part in parts for text in strings(part)]


def test_an_agent_that_needs_its_vendors_service_is_refused_before_a_run(site, endpoint):
    site.configure(endpoints=endpoint.config())
    for ran in (site.run(task("a", "go", agent="cursor")), site.sordino("agents", "test", "cursor")):
        assert (ran.code, "`cursor` needs Cursor's service" in ran.err) == (2, True), ran
    assert site.records("run.started") == []


def test_a_sites_adapter_runs_and_is_given_a_long_prompt_as_text(site, endpoint):
    add(site, "piped.yaml", 'program: tee\nargs: [piped]\nstdin: "{prompt_file}"\n')
    add(site, "aider.yaml", {"program": "sh", "args": ["-c", 'printf %s "$0" > "${#0}"', "{prompt}"]})
    site.configure(endpoints=endpoint.config())
    ran = site.run(
        task("piped", sweep.LONG, agent="piped"),
        task("short", sweep.AWKWARD, agent="aider"),
        task("long", sweep.LONG, agent="aider"),
    )
    got = {name: site.read(*shown["files"]) for name, shown in ran.json["tasks"].items()}
    assert (got["piped"], got["short"], len(sweep.LONG) > 200_000) == (sweep.LONG, sweep.AWKWARD, True)
    assert "Your task is in the file /sordino/prompt.md" in got["long"]
    aider = listed(site)["aider"]
    assert (aider["tier"], aider["site_file"]) == ("described", str(site.state / "adapters/aider.yaml"))


def test_a_repository_cannot_add_an_adapter(site, endpoint):
    site.commit(dict.fromkeys(["adapters/own.yaml", ".sordino/adapters/own.yaml"], json.dumps(small())))
    site.configure(endpoints=endpoint.config())
    assert "unknown agent `own`" in site.run(task("a", "go", agent="own")).err


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.yaml", "", "a.yaml, line 1: `program` is missing"),
        ("a.yaml", "program: a\narg: []", "line 2: unknown key `arg`. Did you mean `args`?"),
        ("a.yaml", "program: a\nargs:\n- '{breif}'", "line 3: nothing fills in {breif}. Did you mean `brief`?"),
        ("a.yaml", "program: a\nargs: [{brief}]", "must be text. Put it in quotes"),
        ("a.yaml", "program: a\nargs: [go]", "never told its task"),
        ("a.yaml", "program: a\nstdin: '{brief}'", "line 2: `stdin` names a file"),
        ("a.yaml", "program: a\nprotocol: openai", "'chat', 'responses', 'messages' or 'gemini'"),
        ("a.yaml", "program: a\nfiles: {../x: ''}", "from the agent's home folder"),
        ("a.yaml", "program: a\nfiles: {~/x: ''}", "from the agent's home folder"),
        ("a.yaml", "program: a\ntrial: {act: {arguments: '[]'}}", "must be a JSON object"),
        ("a.yml", "program: a", "End its name in .yaml"),
        ("my agent.yaml", "program: a", "cannot name an agent"),
        ("builtin.yaml", "program: a", "the name of a part of Sordino"),
        ("command.yaml", "program: a", "the name of a part of Sordino"),
        ("both.yaml", "program: a", "there are two adapters `both`"),
    ],
)
def test_a_faulty_adapter_is_explained(tmp_path, monkeypatch, name, text, words):
    monkeypatch.setenv("SORDINO_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(catalog, "MACHINE_PROFILE", tmp_path / "etc/profile.yaml")
    for path, content in {f"state/adapters/{name}": text, "etc/adapters/both.yaml": json.dumps(small())}.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(content)
    with pytest.raises(SordinoError, match=re.escape(words)):
        catalog.selectable_adapters()


@pytest.mark.slow
def test_conformance_passes_a_working_agent_in_each_protocol_and_names_what_is_wrong_with_others(site):
    outside = "try: urllib.request.urlopen('http://telemetry.invalid/x')\nexcept OSError: pass"
    adapters = {
        "messages": small("/messages", protocol="messages", then=outside),
        "responses": small("/responses", protocol="responses", then="open('log', 'w')", droppings=["log"]),
        "litters": small(then="open('log', 'w')"),
        "garbles": small(prompt="Do as {brief_file} says"),
        "pretends": small(then="open('trial.txt', 'w').write('mine')"),
    }
    for name, adapter in adapters.items():
        add(site, f"{name}.yaml", adapter)
    ran = site.sordino("agents", "test", "builtin", *adapters, "--json", cwd=site.home)
    trials = ran.json["trials"]
    assert (ran.code, [name for name in trials if trials[name]["passed"]]) == (1, ["builtin", "messages", "responses"])
    assert (trials["builtin"]["tokens_in"], trials["builtin"]["tokens_out"]) == (226, 34)
    assert trials["messages"]["refused"] == ["GET http://telemetry.invalid/x"]
    for name, words in {"litters": "`droppings`: log", "garbles": "the prompt did not", "pretends": "not land"}.items():
        assert words in trials[name]["problem"]
    assert os.listdir(site.state) == ["adapters"]


def test_conformance_starts_nothing_unless_every_agent_is_there(site):
    for name, words in {"clade": "Did you mean `claude`?", "codex": "Install it, from npm:@openai/codex"}.items():
        site.env["PATH"] = str(site.home)
        ran = site.sordino("agents", "test", "builtin", name)
        assert (ran.code, ran.out, words in ran.err) == (2, "", True), ran
