"""Reading what a model asked for, and what a person said, in each protocol and each agent's manner."""

import json
from types import SimpleNamespace

import pytest

from scripted import event
from sordino.agents.builtin.conversation import Conversation
from sordino.evidence.views import actions, asked, messages

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-1\n+2\n*** Add File: b.py\n+3\n*** End Patch"


def reply_with(route, name, arguments, streamed):
    text = json.dumps(arguments)
    if route == "chat":
        call = {"index": 0, "id": "c", "function": {"name": name, "arguments": text}}
        whole, events = (
            {"choices": [{"message": {"tool_calls": [call]}}]},
            [{"choices": [{"delta": {"tool_calls": [call]}}]}],
        )
    elif route == "messages":
        block = {"type": "tool_use", "id": "c", "name": name, "input": arguments}
        whole = {"content": [block]}
        events = [{"index": 0, "content_block": block | {"input": {}}}, {"index": 0, "delta": {"partial_json": text}}]
    else:
        item = {"type": "function_call", "call_id": "c", "name": name, "arguments": text}
        whole, events = {"output": [item]}, [{"type": "response.output_item.done", "item": item}]
    return b"".join(map(event, events)) if streamed else json.dumps(whole).encode()


def read(route, exchanges, adapter="command", allowance=actions.MAX_READ):
    """Return the actions of a chat's attempt that had these requests and replies."""
    texts, records = {}, []
    for call, (request, reply) in enumerate(exchanges, 1):
        texts |= {f"request {call}": json.dumps(request).encode(), f"reply {call}": reply}
        sent = {"route": route, "request": f"request {call}", "shares": None, "time": ""}
        records.append({"type": "model.request", "call": call, **sent})
        records.append(
            {"type": "model.reply", "call": call, "outcome": "complete", "status": 200, "reply": f"reply {call}"}
        )
    attempt = SimpleNamespace(number=1, started={"agent": "a"}, records=records)
    run = SimpleNamespace(name="r", started={"agents": {"a": {"adapter": adapter}}})
    task = SimpleNamespace(name="t", plan={"steered": "chat"}, attempts=[attempt])
    reader = actions.Reader(texts.get, lambda text: text.replace("SECRET", "[withheld]"), actions.Allowance(allowance))
    return actions.of_task(run, task, reader)["attempts"][0]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("route", ["chat", "messages", "responses"])
def test_commands_files_and_other_tools_are_read_in_each_protocol(route, streamed):
    calls = [
        ("Bash", {"command": "ls"}),
        ("shell", {"command": ["bash", "-lc", f"apply_patch <<'E'\n{PATCH}\nE"]}),
        ("exec_command", {"cmd": "make"}),
        ("edit", {"filePath": "a.py"}),
        ("replace", {"file_path": "c.py"}),
        ("WebFetch", {"url": "x"}),
        ("Write", {"no": "path"}),
    ]
    found = read(route, [({}, reply_with(route, *call, streamed)) for call in calls])["asked"]
    assert [each["command"].split()[0] for each in found["commands"]] == ["ls", "apply_patch", "make"]
    assert {each["path"]: each["edits"] for each in found["files"]} == {"a.py": 2, "b.py": 1, "c.py": 1}
    assert [each["tool"] for each in found["others"]] == ["WebFetch", "Write"]


def test_a_patch_may_be_a_custom_tools_whole_input():
    reply = {"output": [{"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": PATCH}]}
    [call] = messages.of_reply("responses", json.dumps(reply).encode())["tool_calls"]
    assert [wish.text for wish in asked.of_call(call)] == ["a.py", "b.py"]


@pytest.mark.parametrize(
    ("text", "wishes"),
    [
        ("Run:\n```sh\nmake test\n```", [("command", "make test")]),
        ("a.py\n```python\nx = 1\n```", [("file", "a.py")]),
        ("run.sh\n```sh\necho 1\n```", [("file", "run.sh")]),
        ("a.py\n```python\n<<<<<<< SEARCH\n1\n=======\n2\n>>>>>>> REPLACE\n```", [("file", "a.py")]),
        ("```\nsrc/a.py\n<<<<<<< SEARCH\n1\n=======\n2\n>>>>>>> REPLACE\n```", [("file", "src/a.py")]),
        ("```diff\n--- a/a.py\n+++ b/a.py\n@@\n-1\n+2\n```", [("file", "a.py")]),
        ("Like this:\n```python\nx = 1\n```", [("other", "")]),
        ("```sh\nls", [("command", "ls")]),
        ("No code.", []),
    ],
)
def test_code_blocks(text, wishes):
    assert [(wish.kind, wish.text) for wish in asked.of_text(text)] == wishes


def test_lists_are_bounded_and_masked_before_they_are_cut():
    long = reply_with("chat", "shell", {"command": "x" * (actions.MAX_TEXT - 3) + "SECRET"}, False)
    found = read("chat", [({}, long)] * (actions.MAX_LISTED + 3))["asked"]
    assert (len(found["commands"]), found["unlisted"]) == (actions.MAX_LISTED, 3)
    assert "x[wi… [7 more characters]" in found["commands"][0]["command"]
    assert read("chat", [({}, long)] * 3, allowance=1)["asked"]["unread"] == 2


@pytest.mark.parametrize("reply", [b"", b"[]", b"data: 1\n\n", b'{"choices": [{"message": {"tool_calls": [{}]}}]}'])
@pytest.mark.parametrize("route", ["chat", "messages", "responses"])
def test_any_exchange_can_be_read(route, reply):
    odd = {"messages": [1, {"role": [], "content": [None, {"text": {}}]}, {"role": "user", "content": "\ud800"}]}
    assert json.dumps(read(route, [(odd, reply)]), ensure_ascii=False).encode()


def user(*texts):
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


@pytest.mark.parametrize(
    ("adapter", "route", "context"),
    [
        ("claude", "messages", "<system-reminder>\nThe date.\n</system-reminder>"),
        ("codex", "responses", "<environment_context>\n<cwd>/w</cwd>\n</environment_context>"),
        ("gemini", "chat", "<session_context>\nThe folders.\n</session_context>"),
    ],
)
def test_each_of_the_persons_messages_is_listed_once_without_context_or_side_calls(adapter, route, context):
    def request(*items, tools=({"name": "shell"},)):
        return {"input" if route == "responses" else "messages": items, "tools": tools}

    first, answer = user(context, "Fix it."), {"role": "assistant", "content": "Which?"}
    requests = [
        request(user("Give this a title: Fix it."), tools=()),
        request(first),
        request(first),  # Sent again.
        request(first, answer, user("Yes, SECRET.")),
        request(first, answer, user("Yes, SECRET."), answer, user("Fix it.")),
    ]
    found = read(route, [(each, b"{}") for each in requests], adapter)["told"]
    assert [each["text"] for each in found["messages"]] == ["Fix it.", "Yes, [withheld].", "Fix it."]


def test_the_files_that_the_built_in_agent_shows_are_not_the_persons_words():
    conversation = Conversation()
    conversation.add_request("Fix it.", "a.md\n````markdown\n```\n\nx\n````\n\nempty\n```\n```")
    conversation.is_a_chat = True
    found = read("chat", [({"messages": conversation.messages()}, b"{}")], "builtin")["told"]
    assert [each["text"] for each in found["messages"]] == ["Fix it."]
