"""The interactive form of an adapter, the user's own files, and what a chat keeps of the agent's home."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from sordino.agents.adapter import load
from sordino.agents.catalog import SHIPPED, Agent
from sordino.agents.interactive import bring, settings
from sordino.agents.interactive.start import ChatStart, chat_files
from sordino.config.project import Agent as AgentConfig
from sordino.engine.chat.folder import ChatFolder
from sordino.errors import SordinoError
from sordino.sandbox.mounts import HOME

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
BOTH = {"instructions": True, "settings": True}


def agent(name):
    return Agent(name, name, load(SHIPPED / f"{name}.yaml", own=True), AgentConfig(adapter=name), "local")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SORDINO_HOME", str(tmp_path / "state"))

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))

    return write


def test_settings_come_without_credentials_providers_and_network_servers_and_each_is_named(home, monkeypatch):
    monkeypatch.setenv("FORGE_PASSWORD", "plain7horses")
    servers = {
        "near": {"command": "serve", "env": {"SERVE_TOKEN": "${SERVE_TOKEN}"}},
        "far": {"type": "http", "url": "https://mcp.example.com"},
        "by_env": {"command": "serve", "env": {"ANY": "q8Zr4Tk1Lm9Xw2Vb7Np3"}},
        "by_argument": {"command": "serve", "args": ["--api-key", "hunter22"]},
    }
    env = {"EDITOR": "vi", "MAX_THINKING_TOKENS": "9000", "DB_PASSWORD": "swordfish", "ANTHROPIC_BASE_URL": "https://x"}
    own = {"model": "opus", "env": env, "skipDangerousModePermissionPrompt": False, "note": "use plain7horses"}
    own |= {"hooks": {"Stop": [{"command": f"notify {TOKEN}"}]}, TOKEN: 1}
    home({".claude/settings.json": own, ".claude.json": {"mcpServers": servers, "oauthAccount": {"email": "a@b.c"}}})
    brought = bring(agent("claude"), BOTH)
    assert {name: json.loads(text) for name, text in brought["files"].items()} == {
        ".claude/settings.json": {"env": {"EDITOR": "vi", "MAX_THINKING_TOKENS": "9000"}},
        ".claude.json": {"mcpServers": {"near": servers["near"]}},
    }
    assert brought["left_out"] == [
        "~/.claude/CLAUDE.md: there is no such file",
        "model, env.ANTHROPIC_BASE_URL in ~/.claude/settings.json: the site chooses the model and its provider",
        "env.DB_PASSWORD, note, hooks.Stop, … in ~/.claude/settings.json: it holds what may be a credential",
        "skipDangerousModePermissionPrompt in ~/.claude/settings.json: Sordino sets it",
        "mcpServers.far in ~/.claude.json: it is an MCP server on the network, which a sandbox cannot reach",
        "mcpServers.by_env, mcpServers.by_argument in ~/.claude.json: it holds what may be a credential",
    ]


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("CLAUDE.md", f"Push with {TOKEN}.", "may be a credential"),
        ("CLAUDE.md", "word " * 220_000, "larger than 1 MiB"),
        ("CLAUDE.md", "x" * (9 << 20), "larger than 8 MiB"),
        ("CLAUDE.md", None, "not a regular file"),
        ("settings.json", f'{{"a": {TOKEN}', "syntax is wrong"),
        ("settings.json", '{"a": "\\ud800"}', "syntax is wrong"),
        ("settings.json", "[" * 100_000, "syntax is wrong"),
        ("settings.json", "[]", "not a table"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_used_is_left_out_whole(home, name, content, why):
    home({f".claude/{name if content else 'other'}": content or ""})
    if content is None:
        os.mkfifo(Path.home() / ".claude" / name)
    brought = bring(agent("claude"), BOTH)
    [note] = [each for each in brought["left_out"] if "no such file" not in each]
    assert (brought["files"], why in note, TOKEN in note) == ({}, True, False), note


def test_a_name_that_the_agent_lacks_is_an_error_only_if_it_was_asked_for(home):
    assert bring(agent("aider"), {"instructions": False})["left_out"] == [
        "`instructions`: the agent `aider` has nothing of that name"
    ]
    with pytest.raises(SordinoError, match="It has: settings"):
        bring(agent("aider"), {"instructions": True})


def test_the_adapters_settings_win_and_the_users_text_is_not_a_template():
    own = 'model = "mine"\nwhen = 2026-01-01\n[features]\napps = true\n"é.x" = ["{token}\\u007F"]\n'
    start = ChatStart(Path('/a "b"'), "One.\nTwo.", False, False, {".codex/config.toml": own})
    files = chat_files(agent("codex"), start, {f"{HOME}/.codex/config.toml": b'model = "site"\nfeatures.apps = false'})
    assert tomllib.loads(files[f"{HOME}/.codex/config.toml"].decode()) == {
        "model": "site",
        "when": "2026-01-01",
        "features": {"apps": False, "é.x": ["{token}\x7f"]},
        "developer_instructions": "One.\nTwo.",
        "projects": {'/a "b"': {"trust_level": "trusted"}},
    }


def test_json_may_have_comments_and_a_last_comma():
    assert settings.parse("a.jsonc", '{"a": "//,]", /* b */ "c": [1,], // d\n}') == {"a": "//,]", "c": [1]}


def test_only_the_conversation_reaches_the_next_attempt(tmp_path):
    folder, kept = ChatFolder(tmp_path, "run"), agent("claude").recipe.chat.kept
    [mount] = folder.conversation_mounts("claude", kept)
    (mount.folder / "repo/memory").mkdir(parents=True)
    for name in ("repo/talk.jsonl", "repo/memory/MEMORY.md", "tool"):
        (mount.folder / name).touch(0o755)
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/other.jsonl").touch(0o644)
    (mount.folder / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(mount.folder / "repo/pipe.jsonl")
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=mount.folder, check=True)
    (mount.folder / "repo/memory").chmod(0)
    folder.conversation_mounts("claude", kept)
    left = {
        path.name: path.lstat().st_mode for path in mount.folder.rglob("*") if path.is_symlink() or not path.is_dir()
    }
    assert (mount.target, left) == (f"{HOME}/.claude/projects", {"talk.jsonl": 0o100600})
    assert (tmp_path / "outside/other.jsonl").stat().st_mode == 0o100644


@pytest.mark.parametrize(
    ("form", "error"),
    [
        ({"args": ["{repository}"]}, "nothing fills in {repository}"),
        ({"files": {"a.json": "{token}"}}, "nothing fills in {token} here"),
        ({"message_args": ["-m"]}, "do not give the message"),
        ({"message_args": ["{brief}"], "exits_after_message": True}, "it needs `message_args`, `keep`"),
        ({"keep": [".own"]}, "cannot hold .own/config"),
        ({"keep": ["*.log"]}, "start each with a folder"),
        ({"keep": ["../x"]}, "from the agent's home folder"),
        ({"own": {"x": [{"path": "/etc/passwd"}]}}, "from the agent's home folder"),
        ({"own": {"x": [{"path": "a.md", "only": ["b"]}]}}, "only a file of settings has keys"),
        ({"own": {"x": [{"path": "*.md", "to": "b.md"}]}}, "one file of the same kind"),
    ],
)
def test_a_faulty_form_is_refused_with_its_place(tmp_path, form, error):
    adapter = {"program": "own", "args": ["{brief}"], "files": {".own/config": ""}, "chat": form}
    (tmp_path / "own.yaml").write_text(json.dumps(adapter, indent=1))
    with pytest.raises(SordinoError, match=r"own\.yaml, line \d+") as raised:
        load(tmp_path / "own.yaml", own=False)
    assert error in str(raised.value)


def test_the_list_of_agents_shows_which_can_chat(site):
    listed = site.sordino("agents", "--json").json["agents"]
    able = {"aider", "builtin", "claude", "codex", "gemini", "opencode"}
    assert {each["name"] for each in listed if each["chat"]} == able
