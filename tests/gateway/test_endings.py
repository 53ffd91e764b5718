"""Only a reply with a known good ending counts as complete. The endpoint is scripted."""

import inspect
import json

import pytest

from caller import call
from harness import task
from scripted import delta
from sordino.agents import ask
from sordino.agents.builtin import endings as builtin
from sordino.agents.builtin.tools import OFFERED, TOOLS
from sordino.agents.conformance import wire
from sordino.agents.translator import replies
from sordino.gateway import endings
from sordino.gateway.meter import read_recorded
from sordino.gateway.protocols import ROUTES

CALLS_AS_TEXT = [
    '{"name": "shell", "arguments": {"command": "touch b"}}',
    'Next:\n```json\n{\n  "name": "bash",\n  "parameters": {"command": "touch b"}\n}\n```',
    '{"arguments": {"command": "touch b"}, "name": "shell"}',
    "I will now\n<function=shell>\n<parameter=command>touch b</parameter>\n</function>",
    "<tool_call>shell\n<arg_key>command</arg_key>",
    '<minimax:tool_call><invoke name="shell">',
    '[TOOL_CALLS]shell[ARGS]{"command": "touch b"}',
    "<\uff5ctool\u2581calls\u2581begin\uff5c>",
    "<|channel|>commentary to=functions.shell",
    '[shell(command="touch b")]',
    "<shell>\n<command>touch b</command>\n</shell>",
    '{"name": "shell", "id": "1", "arguments": {"command": "touch b"}}',
    'I will call {"name": "shell", "arguments": {"command": "touch b"}} now.',
    '{"command": "touch b"}',
    '```json\n{"command": "touch b", "timeout": 5}\n```',
    'The second file is next.</think>\n{"command": "touch b"}',
    '[{"tool": "shell", "cmd": "touch b"}]',
    '{"shell": {"command": "touch b"}}',
    "I will use <tool_call> shell touch b",
    'I will use <tool_call>{"name": "bash", "arguments": {"command": "touch b"}}',
]
SUMMARIES = [
    "Done.",
    "<think>I could write <tool_call>.</think>Done.",
    'The parser now reads `<tool_call>` and `{"name": "x", "arguments": {}}`.',
    'I wrote package.json:\n```json\n{"name": "shell", "version": "1.0.0"}\n```',
    'It printed <function add at 0x7f>, so I changed\n```json\n{"name": "tests", "args": ["-q"]}\n```',
    "The shell (sh) passes its arguments on.",
    'Done. The handler now returns {"name": "add", "parameters": {"a": 1}} as the schema asks.',
    "Done. I added a parser for <tool_call> tags.",
    "It is all there.</think>Done.",
    "Done. It now strips <think>...</think>",
    '{"summary": "Done."}',
]
# For each route: the good ending as `wire` writes it, and those that take its place with what each is called.
BAD_ENDINGS = {
    "/v1/chat/completions": (
        '"finish_reason": "stop"',
        {'"abort"': "stopped", '"length"': "length", '"new"': "stopped"},
    ),
    "/v1/messages": ('"stop_reason": "end_turn"', {'"pause_turn"': "stopped", '"max_tokens"': "length"}),
    "/v1/responses": ('"status": "completed"', {'"incomplete"': "stopped"}),
}
every_route = pytest.mark.parametrize("route", wire.ROUTES)
whole_and_streamed = pytest.mark.parametrize("streamed", [False, True])


def judged(route, streamed, text="", tool=None, swap=("", ""), tools=TOOLS):
    body = wire.encode(route, wire.Reply(1, "m", text, tool, '{"command": "ls"}'), streamed)[1]
    meter = read_recorded(ROUTES[route], {"tools": tools}, body.decode().replace(*swap).encode())
    return meter.outcome, meter.flaw


@every_route
@whole_and_streamed
def test_a_summary_or_a_tool_call_is_complete(route, streamed):
    assert {judged(route, streamed, text) for text in SUMMARIES} == {("complete", None)}
    assert judged(route, streamed, tool="shell") == ("complete", None)


@every_route
@whole_and_streamed
def test_any_other_ending_is_incomplete(route, streamed):
    good, bad = BAD_ENDINGS[route]
    key = good.split()[0]
    for ending, flaw in bad.items():
        assert judged(route, streamed, "Half", swap=(good, f"{key} {ending}")) == ("incomplete", flaw)
    if route != "/v1/responses" or not streamed:  # There the last event's own type says that it is complete.
        assert judged(route, streamed, "Half", swap=(good, f"{key} null")) == ("incomplete", "no_reason")


@every_route
@whole_and_streamed
def test_an_empty_reply_or_a_call_left_as_text_is_incomplete(route, streamed):
    for text in ("", " \n", "<think>Hm.</think>\n", "<think>Hm", "The second file is next.</think>\n"):
        assert judged(route, streamed, text) == ("incomplete", "empty")
    for text in CALLS_AS_TEXT:
        assert judged(route, streamed, text) == ("incomplete", "call_as_text"), text
        assert judged(route, streamed, text, tools=[]) == ("complete", None)


@whole_and_streamed
def test_a_call_that_is_cut_short_or_lost_is_incomplete(streamed):
    route, broken = "/v1/chat/completions", ("incomplete", "broken_call")
    assert judged(route, streamed, tool="shell", swap=('ls\\"}', "ls")) == broken
    assert judged(route, streamed, "I will now", swap=('"stop"', '"tool_calls"')) == broken


def test_the_scripts_that_run_in_a_sandbox_have_the_gateways_rules():
    assert builtin.GOOD_ENDINGS == ask.GOOD_ENDINGS == replies.GOOD_ENDINGS == endings.GOOD_ENDINGS
    assert builtin.CALLED == replies.CALLED == endings.CALLED
    for name in ("THINKING", "QUOTED", "IN_A_SENTENCE", "CALL_AS_TEXT"):
        assert getattr(builtin, name) == getattr(endings, name)
    for name in ("holds_a_call", "_is_a_call_in_json", "_fits"):
        assert inspect.getsource(getattr(builtin, name)) == inspect.getsource(getattr(endings, name))
    assert all(builtin.holds_a_call(text, OFFERED) for text in CALLS_AS_TEXT)


def test_an_answer_that_was_asked_for_in_json_may_have_a_tools_keys():
    route = "/v1/chat/completions"
    body = wire.encode(route, wire.Reply(1, "m", '{"command": "make"}', None, ""), False)[1]
    request = {"tools": TOOLS, "response_format": {"type": "json_object"}}
    assert read_recorded(ROUTES[route], request, body).outcome == "complete"


def in_turn(endpoint, *turns):
    """Each turn is the keywords of one reply. The last one is repeated."""
    endpoint.script = lambda exchange: exchange.say(**turns[min(len(endpoint.seen), len(turns)) - 1])


def runs(command=None, arguments=None):
    function = {"name": "shell", "arguments": arguments or json.dumps({"command": command})}
    return {"text": "", "finish": "tool_calls", "tool_calls": [{"id": "1", "type": "function", "function": function}]}


DONE, ABORTED = {"text": "Done."}, {"text": "Now the second", "finish": "abort"}
BAD_REPLIES = {"stopped": ABORTED, "empty": {"text": ""}, "call_as_text": {"text": CALLS_AS_TEXT[0]}}


@pytest.mark.parametrize("flaw", BAD_REPLIES)
def test_an_agent_that_exits_0_after_a_bad_reply_does_not_land_though_its_title_came_later(site, endpoint, flaw):
    in_turn(endpoint, BAD_REPLIES[flaw], {"text": "A title"})
    ran = call(site, f"send(stream=True, tools={TOOLS}).read(); send().read()", **endpoint.config()["local"])
    assert (ran.task("a")["cause"], site.tracked()) == ("model_failed", {"README"})
    assert [(r["outcome"], r.get("ending")) for r in site.records("model.reply")] == [
        ("incomplete", flaw),
        ("complete", None),
    ]


def test_an_agent_that_goes_on_after_a_bad_reply_lands_and_is_replayed(site, endpoint):
    in_turn(endpoint, ABORTED, DONE, {"text": "A ti", "finish": "length"})
    program = f"for tools in ({TOOLS}, {TOOLS}, []): got.write(send(tools=tools).read())"
    assert call(site, program, **endpoint.config()["local"]).code == 0
    assert site.sordino("replay", "--execute").code == 0


@pytest.mark.parametrize(
    ("finish", "words"), [("abort", "ended it with `abort`"), (None, "had not ended"), ("stop", "")]
)
def test_an_agent_that_hangs_up_lands_only_if_it_has_seen_a_good_ending(site, endpoint, finish, words):
    def script(exchange):
        exchange.stream([delta("Half", finish)], end=False)
        exchange.rfile.read(1)  # Until the gateway hangs up too.

    endpoint.script = script
    ran = call(site, f"send(stream=True, tools={TOOLS}).readline()", **endpoint.config()["local"])
    assert ran.code == (1 if words else 0)
    assert words in ran.task("a").get("reason", "")


def by_the_builtin_agent(site, endpoint):
    site.configure(agents={}, endpoints=endpoint.config())
    return site.run(task("a", "Write a and b")).task("a")


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param([ABORTED], id="aborted"),
        pytest.param([{"text": ""}], id="empty"),
        pytest.param([{"text": CALLS_AS_TEXT[3]}, DONE], id="done with its call not run"),
        pytest.param([{"text": "```sh\ntouch b\n```"}], id="only a code block"),
        pytest.param([{"text": '{"command": "touch b"}'}], id="only the arguments"),
        pytest.param([{"text": "The second file is next.</think>"}], id="only thinking"),
    ],
)
def test_the_builtin_agent_fails_on_bad_replies(site, endpoint, rest):
    in_turn(endpoint, runs("touch a"), *rest)
    assert by_the_builtin_agent(site, endpoint)["status"] == "failed"
    assert (site.records("agent.finished")[0]["exit"], site.tracked()) == (1, {"README"})


def test_the_builtin_agent_goes_on_after_an_empty_reply_and_a_call_left_as_text(site, endpoint):
    in_turn(endpoint, runs("touch a"), {"text": ""}, {"text": CALLS_AS_TEXT[0]}, runs("touch b"), DONE)
    assert set(by_the_builtin_agent(site, endpoint)["files"]) == {"a", "b"}


def test_the_builtin_agent_keeps_malformed_arguments_out_of_the_conversation(site, endpoint):
    turns = [runs(arguments='{"command": "echo '), runs("touch a"), DONE]

    def script(exchange):
        try:
            for message in exchange.body["messages"]:
                for each in message.get("tool_calls", ()):
                    json.loads(each["function"]["arguments"])
        except ValueError:
            return exchange.whole(b'{"error": {"message": "Unterminated string"}}', 400)
        return exchange.say(**turns.pop(0))

    endpoint.script = script
    assert set(by_the_builtin_agent(site, endpoint)["files"]) == {"a"}


@pytest.mark.parametrize("tokens", [16_000, 1_500])
def test_the_builtin_agent_drops_old_output_when_the_context_is_full(site, endpoint, tokens):
    turns = [*(runs(f"seq 3000; echo step {step}") for step in range(12)), runs("touch a"), DONE]

    def script(exchange):
        if len(exchange.raw) > 4 * tokens:
            return exchange.whole(b'{"error": {"code": "context_length_exceeded"}}', 400)
        return exchange.say(**turns.pop(0))

    endpoint.script = script
    assert set(by_the_builtin_agent(site, endpoint)["files"]) == {"a"}
    accepted = [seen.body["messages"] for seen in endpoint.seen if len(seen.raw) <= 4 * tokens]
    assert "Write a and b" in accepted[-1][1]["content"]
    for step in range(12):  # The model has seen the end of each command's output.
        assert accepted[step + 1][-1]["content"].endswith(f"3000\nstep {step}\n")


def test_the_builtin_agent_fails_when_the_task_itself_does_not_fit(site, endpoint):
    endpoint.script = lambda exchange: exchange.whole(b'{"error": {"code": "context_length_exceeded"}}', 400)
    assert "context_length_exceeded" in by_the_builtin_agent(site, endpoint)["reason"]
    assert len(endpoint.seen) == 1


def test_an_aborted_plan_is_not_run(site, endpoint):
    in_turn(endpoint, {"text": json.dumps({"tasks": [task("a", "touch a")]}), "finish": "abort"})
    site.configure(endpoints=endpoint.config())
    assert site.sordino("run", "--goal", "Write a").code == 1
    assert ({record["exit"] for record in site.records("agent.finished")}, site.tracked()) == ({1}, {"README"})


@pytest.mark.parametrize("turn", [{"text": '{"reasons": [], "verdict": "approve"}', "finish": "abort"}, {"text": ""}])
def test_an_aborted_or_empty_review_approves_nothing(site, endpoint, turn):
    in_turn(endpoint, turn)
    site.configure(endpoints=endpoint.config(), reviews=[{"endpoints": ["local"]}])
    assert site.run(task("a", "touch a")).task("a")["cause"] == "review_unable"
    assert site.records("review.opinion") == []


@pytest.mark.parametrize("turn", [ABORTED, {"text": ""}, {"text": "Half", "finish": None}])
def test_the_translator_gives_the_agent_an_error_for_a_bad_ending(site, endpoint, turn):
    in_turn(endpoint, turn)
    program = """
import http.client, json, os
for stream in (False, True):
    connection = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    body = {"model": "scripted", "max_tokens": 9, "stream": stream, "messages": [{"role": "user", "content": "Go"}]}
    connection.request("POST", "/v1/messages", json.dumps(body), {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    try:
        got = connection.getresponse().read()
    except http.client.IncompleteRead as broken:
        got = broken.partial
    print(b"api_error" in got, b"end_turn" in got)
"""
    agent = {"command": ["python3", "-c", "{prompt}"], "endpoint": "local", "protocol": "messages"}
    site.configure(agents={"python": agent}, endpoints=endpoint.config(protocols=["chat"]))
    shown = site.run(task("a", program)).task("a")
    assert (shown["cause"], shown["output"]) == ("model_failed", "True False\nTrue False")
