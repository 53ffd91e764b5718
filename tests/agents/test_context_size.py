"""An endpoint's context size reaches the agents. The endpoint is scripted."""

import json
import re
import tomllib

import pytest
import yaml

import sweep
from harness import task
from parts.agents import agent_folders
from sordino.agents import catalog
from sordino.agents.catalog import Agent
from sordino.agents.conformance.endpoint import ScriptedEndpoint, serving
from sordino.agents.invocation import invocation
from sordino.config.plan import Task
from sordino.config.project import Agent as Settings

SHIPPED = sweep.shipped()
SIZED = [name for name, adapter in SHIPPED.items() if any("{context}" in text for _, text in adapter.templates())]
READERS = {"json": json.loads, "toml": tomllib.loads, "yaml": yaml.safe_load}


def settings_of(name, context):
    """Return all that the agent is started with, once each of its files has been parsed."""
    agent = Agent(name, name, catalog.read_adapter(name), Settings(adapter=name), "local", context)
    call = invocation(agent, Task(id="a", prompt="go"), "go", "m", "token")
    files = {path: data.decode() for path, data in call.files.items() if path.startswith("/sordino/home/")}
    for path, text in files.items():
        READERS.get(path.rpartition(".")[2], str)(text)
    env = [f"{key}={value}" for key, value in call.env.items() if key != "SORDINO_CONTEXT"]
    return "\n".join([*call.argv, *env, *files.values()])


@pytest.fixture(autouse=True)
def no_site_adapters(monkeypatch, tmp_path):
    monkeypatch.setenv("SORDINO_HOME", str(tmp_path))


@pytest.mark.parametrize("name", SIZED)
def test_an_adapter_has_the_stated_size_and_no_fixed_one(name):
    stated = settings_of(name, 12_000)
    assert "12000" in stated
    assert not re.search(r"131072|32768|128000|128k|8192|4096", stated)
    assert not re.search(r"\{context\}|\{max_output\}|None", stated + settings_of(name, None))


def test_without_a_stated_size_an_agent_keeps_its_adapters_default_or_its_own():
    assert '"max_input_tokens": 32768,\n  "max_output_tokens": 4096,' in settings_of("aider", None)
    assert '"max_input_tokens": 12000,\n  "max_output_tokens": 3000,' in settings_of("aider", 12_000)
    assert '"max_output_tokens": 4096,' in settings_of("aider", 1_000_000)
    assert "_TOKENS" not in settings_of("claude", None)
    assert "context" not in settings_of("codex", None) + settings_of("opencode", None)


def test_a_repository_may_lower_the_sites_size_and_a_command_is_told(site, endpoint):
    site.profile(endpoints=endpoint.config(context=8192))
    agents = {"own": {"command": ["sh", "-c", "echo $SORDINO_CONTEXT {context} > a"], "endpoint": "local"}}
    for context, words in ((16_384, "sets `context` otherwise"), (128, "1024")):
        site.configure(trust=False, agents=agents, endpoints=endpoint.config(context=context))
        assert words in site.run(task("a", "go")).err
    site.configure(agents=agents, endpoints=endpoint.config(context=4096))
    assert site.run(task("a", "go")).code == 0
    assert site.read("a") == "4096 {context}\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "kilo", "pi", "qwen", "kimi"])
def test_a_real_agent_takes_the_size_and_asks_for_replies_that_fit(site, name):
    site.env["PATH"] = ":".join([*map(str, agent_folders(name)), site.env["PATH"]])
    scripted = ScriptedEndpoint(SHIPPED[name].trial)
    with serving(scripted) as url:
        site.configure(agents={}, endpoints={"local": {"url": url, "model": "scripted", "context": 30_000}})
        ran = site.run(task("a", "Write the file", agent=name))
    assert ran.states == {"a": "landed"}, ran
    if name not in ("codex", "qwen"):  # These are given no limit on a reply.
        asked = [request.get("max_tokens") or request["max_completion_tokens"] for request in scripted.requests]
        assert max(asked) <= 7500
