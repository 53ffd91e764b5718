"""Agents that speak Anthropic messages, OpenAI responses or Gemini, on a scripted server that has only chat."""

import json
import select
from importlib import metadata
from pathlib import Path

import pytest

import speakers
from caller import DONE, counts
from harness import task
from scripted import USAGE, delta, event
from speakers import SCHEMA, SPEAKERS

LIBRARY = f"llm-rosetta {metadata.version('llm-rosetta')}"
MODEL = "org/scripted:7b"
PRELUDE = Path(speakers.__file__).read_text() + "\ndef keep(value): json.dump(value, open(NAME, 'w'))\n"
CALLS = [
    {"id": f"call_{name}", "type": "function", "function": {"name": "touch", "arguments": json.dumps({"path": name})}}
    for name in "ab"
]


def configure(site, endpoint, protocols, listed=("chat",), **more):
    agent = {"command": ["python3", "-c", "{prompt}"], "endpoint": "local"}
    agents = {protocol: agent | {"protocol": protocol} for protocol in protocols}
    site.configure(agents=agents, endpoints=endpoint.config(model=MODEL, protocols=listed), **more)


def speak(site, endpoint, program, protocols=SPEAKERS, **settings):
    """One task for each protocol, named after it. What its program keeps lands in a file of that name."""
    configure(site, endpoint, protocols, **settings)
    start = "NAME = {!r}; Client = SPEAKERS[NAME]\n"
    return site.run(*(task(name, PRELUDE + start.format(name) + program, agent=name) for name in protocols))


def kept(site, name):
    return json.loads(site.read(name))


def piece(index, **fields):
    function = {name: fields.pop(name) for name in ("name", "arguments") if name in fields}
    return event({"choices": [{"delta": {"tool_calls": [{"index": index, "function": function, **fields}]}}]})


def two_calls_then_a_summary(exchange):
    usage = USAGE | {"prompt_tokens_details": {"cached_tokens": 5}}
    if exchange.body["messages"][-1]["role"] == "tool":
        return exchange.say("Done ☃.", usage)
    if not exchange.body.get("stream"):
        return exchange.say("Two.", usage, "tool_calls", tool_calls=CALLS, reasoning="Hm.")
    # As servers do: an empty first event, calls that interleave, an id said twice, and `stop` after a call.
    pieces = [event({"choices": []}), event({"choices": [{"delta": {"reasoning": "Hm."}}]}), delta("Tw"), delta("o.")]
    pieces += [piece(0, id="call_a", name="touch", arguments='{"pa'), piece(1, id="call_b", name="touch")]
    pieces += [piece(0, id="call_a", arguments='th": "a"}'), piece(1, arguments='{"path": "b"}'), delta("", "stop")]
    stream = b"".join([*pieces, event({"choices": [], "usage": usage}), DONE])
    return exchange.stream([stream[at : at + 50] for at in range(0, len(stream), 50)])


@pytest.mark.parametrize("stream", [True, False])
def test_tool_calls_and_their_results_cross_and_the_gateway_meters_what_the_server_saw(site, endpoint, stream):
    endpoint.script = two_calls_then_a_summary
    program = f"""
client = Client()
first = client.ask({stream})
client.report([(call[0], "made " + call[2]["path"]) for call in first[1]])
keep([first, client.ask({stream})])
"""
    ran = speak(site, endpoint, program)
    assert ran.code == 0, ran
    calls = [["call_a", "touch", {"path": "a"}], ["call_b", "touch", {"path": "b"}]]
    for name in SPEAKERS:
        assert kept(site, name) == [["Two.", calls, [11, 7]], ["Done ☃.", [], [11, 7]]], name
        assert [counts(record) for record in site.records("model.reply", task=name)] == [(11, 7, False)] * 2
        assert f"`{name}` speaks {name}" in ran.err and LIBRARY in ran.err
    opening = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Write ☃."}]
    said = {"role": "assistant", "reasoning_content": "Hm.", "content": "Two.", "tool_calls": CALLS}
    results = [{"role": "tool", "tool_call_id": f"call_{name}", "content": f"made {name}"} for name in "ab"]
    tools = [{"type": "function", "function": {"name": "touch", "description": "d", "parameters": SCHEMA}}]
    fixed = {"model": MODEL, "tools": tools, "max_tokens": 40, "top_p": 0.5}
    fixed |= {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    expected = [fixed | {"messages": opening}] * 3 + [fixed | {"messages": [*opening, said, *results]}] * 3
    assert sorted((seen.body for seen in endpoint.seen), key=lambda body: len(body["messages"])) == expected
    assert {seen.path for seen in endpoint.seen} == {"/v1/chat/completions"}
    assert site.content(site.records("model.request")[0], "request") in [seen.raw for seen in endpoint.seen]
    assert {agent["translation"] for agent in site.records("run.started")[0]["agents"].values()} == {LIBRARY}
    assert not site.records("door.refused")


def test_text_arrives_before_the_reply_ends_and_an_agent_that_hangs_up_stops_the_model(site, endpoint):
    hung_up = []

    def script(exchange):
        exchange.stream([delta("early")], end=False)
        hung_up.append(bool(select.select([exchange.connection], [], [], 30)[0]))
        if len(hung_up) == len(SPEAKERS):
            site.signal("stopped")

    endpoint.script = script
    program = f"""
with Client().send(True, tools=[]) as reply:
    keep(any(b"early" in line for line in reply))
os.system({site.until("stopped")!r})
"""
    assert speak(site, endpoint, program, mounts=[str(site.signals)]).code == 0
    assert hung_up == [kept(site, name) for name in SPEAKERS] == [True] * 3
    assert {record["outcome"] for record in site.records("model.reply")} == {"abandoned"}


def test_errors_keep_their_status_and_reason_and_nothing_is_tried_twice(site, endpoint):
    def script(exchange):
        match exchange.body["temperature"]:
            case 1:
                exchange.whole(b'{"error": {"message": "too long"}}', 400)
            case 2:
                exchange.whole(b"on fire", 500)
            case 3:
                exchange.stream([delta("half"), event({"error": {"message": "out of memory"}})])
            case 4:
                exchange.stream([delta("half")], end=False)
            case 5:
                exchange.stream([delta("half")])
            case _:
                exchange.say("fine")

    endpoint.script = script
    program = """
def outcome(case, token=None):
    reply = Client().send(True, token, temperature=case, generationConfig={"temperature": case})
    try:
        return reply.status, json.loads(reply.read())["error"]["message"]
    except http.client.IncompleteRead as broken:
        last = json.loads(broken.partial.split(b"data:")[-1])
        return "broken", last.get("response", last)["error"]["message"]
keep([outcome(1, "wrong"), *map(outcome, range(1, 6))])
Client().send(False, temperature=0, generationConfig={"temperature": 0}).read()
"""
    ran = speak(site, endpoint, program)
    assert ran.code == 0, ran
    for name in SPEAKERS:
        token, *got = kept(site, name)
        assert token[0] == 401
        assert got == [
            [400, "too long"],
            [500, "on fire"],
            ["broken", """the server's stream holds an error: {"message": "out of memory"}"""],
            ["broken", "the server's reply broke off"],
            ["broken", "the server's stream ended early"],
        ]
    assert len(endpoint.seen) == 6 * len(SPEAKERS)


def test_tokens_are_counted_here_other_routes_go_to_the_gateway_and_a_replys_schema_goes_on(site, endpoint):
    program = """
client = Client()
keep([*json.load(client.post("x" * 400, client.counter)).values(), client.post({}, "/v1/files").status])
wanted = {"format": {"type": "json_schema", "name": "reply", "schema": SCHEMA}}
gemini = {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}}
fields = {"messages": {"output_config": wanted}, "responses": {"text": wanted}, "gemini": gemini}[NAME]
client.send(False, **fields).read()
"""
    assert speak(site, endpoint, program).code == 0
    assert [kept(site, name) for name in SPEAKERS] == [[100, 404]] * 3
    assert [record["reason"] for record in site.records("door.refused")] == ["route"] * 3
    wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}}
    assert [seen.body["response_format"] for seen in endpoint.seen] == [wanted] * 3


def test_free_form_tools_grouped_tools_and_later_system_messages_become_what_chat_has(site, endpoint):
    patch = piece(0, id="1", name="patch", arguments=json.dumps({"input": "+☃\n"}))
    endpoint.script = lambda x: x.stream([patch, piece(1, id="2", name="files_touch"), delta("", "tool_calls"), DONE])
    program = """
client = Client()
touch, rule = client.request(True)["tools"], {"role": "developer", "content": "Be kind."}
free = {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: LINE"}}
tools = [free, {"type": "namespace", "name": "files", "tools": touch}, *touch]
client.history = [rule, *client.history, rule]
keep(items := client.join(client.events(client.send(True, tools=tools)))["output"])
client.history += [items[0], {"type": "custom_tool_call_output", "call_id": "1", "output": "patched"}]
assert client.join(client.events(client.send(True, tools=tools)))["output"][0]["call_id"] != "1"
"""
    ran = speak(site, endpoint, program, ["responses"])
    assert ran.code == 0, ran
    free, grouped = kept(site, "responses")
    assert (free["type"], free["name"], free["input"]) == ("custom_tool_call", "patch", "+☃\n")
    assert (grouped["namespace"], grouped["name"]) == ("files", "touch")
    body = endpoint.seen[1].body
    assert [tool["function"]["name"] for tool in body["tools"]] == ["patch", "files_touch", "touch"]
    assert "start: LINE" in body["tools"][0]["function"]["description"]
    assert [message["role"] for message in body["messages"]] == ["system", "user", "user", "assistant", "tool"]
    system, *_, call, result = body["messages"]
    assert (system["content"], result["content"]) == ("Be brief.\n\nBe kind.", "patched")
    assert call["tool_calls"][0]["function"]["arguments"] == '{"input": "+☃\\n"}'


def test_an_attempt_fails_if_the_translator_dies_or_cannot_translate_and_keeps_the_agents_own_exit(site, endpoint):
    configure(site, endpoint, ["responses"])
    sibling = "min(map(int, open(f'/proc/{os.getppid()}/task/{os.getppid()}/children').read().split()))"
    programs = {
        "died": f"os.kill({sibling}, 9); os.system('sleep 60')",
        "stateful": "assert Responses().send(False, previous_response_id='r').status == 400",
        "own": "raise SystemExit(7)",
    }
    ran = site.run(*(task(name, f"{PRELUDE}open('a', 'w')\n{program}") for name, program in programs.items()))
    assert set(ran.states.values()) == {"failed"}
    assert "the translator died with status 137" in ran.err
    assert "the request could not be translated" in ran.err and "`previous_response_id` needs" in ran.err
    assert site.records("agent.finished", task="own")[0]["exit"] == 7


@pytest.mark.parametrize(
    ("status", "translation", "told"),
    [(404, LIBRARY, "lacks (status 404"), (500, None, ""), (503, None, "may lack (status 503")],
)
def test_a_server_that_lists_no_protocols_is_asked_once(site, endpoint, status, translation, told):
    endpoint.script = lambda exchange: exchange.whole(b"'messages' is required", status)  # llama.cpp's words.
    agent = {"command": ["sh", "-c", "{prompt}"], "endpoint": "local", "protocol": "messages"}
    site.configure(agents={"a": agent, "b": agent}, endpoints=endpoint.config())
    ran = site.run(*(task(name, f"echo $ANTHROPIC_BASE_URL > {name}", agent=name) for name in "ab"))
    assert [(seen.path, seen.body) for seen in endpoint.seen] == [("/v1/messages", {})]
    assert site.records("run.started")[0]["agents"]["b"]["translation"] == translation
    assert site.read("b") == f"http://127.0.0.1:{7627 if translation else 7626}\n"
    assert told in ran.err and ("speaks" in ran.err) == bool(told)
    (check,) = [check for check in site.sordino("doctor", "--json").json["checks"] if check["name"] == "agent a"]
    assert told in check["detail"] and (check["ok"], check["warning"]) == (True, status == 503)


def test_a_listed_protocol_is_not_translated_and_translation_needs_chat(site, endpoint):
    assert speak(site, endpoint, "keep(1)", ["messages"], listed=["messages"]).code == 0
    assert (site.records("run.started")[0]["agents"]["messages"]["translation"], endpoint.seen) == (None, [])
    ran = speak(site, endpoint, "keep(1)", ["gemini"], listed=["messages"])
    assert (ran.code, "needs an endpoint that has chat" in ran.err) == (2, True)


def test_without_the_extra_nothing_runs_and_the_remedy_is_given(ordinary_site, endpoint):
    ran = speak(ordinary_site, endpoint, "keep(1)", ["gemini"])
    assert (ran.code, "--extra translate" in ran.err, ordinary_site.records("run.started")) == (2, True, [])
    doctor = ordinary_site.sordino("doctor")
    assert (doctor.code, "--extra translate" in doctor.out) == (2, True)
