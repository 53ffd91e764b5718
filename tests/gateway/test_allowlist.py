"""The gateway passes the fields and tools that it knows, and refuses the rest. The endpoint is scripted."""

import json

import pytest

from caller import PRELUDE, PYTHON, call
from harness import task
from sordino.gateway.admission import Refused, admit
from sordino.gateway.protocols import ROUTES

URL = "http://127.0.0.1:9/secret"
PNG = "data:image/png;base64,iVBORw0KGgo="
CHAT, RESPONSES, MESSAGES, COUNT = "chat/completions", "responses", "messages", "messages/count_tokens"


def said(*parts, key="messages"):
    return {key: [{"role": "user", "content": list(parts)}]}


def admitted(route, fields, allowed=(), betas=""):
    body = json.dumps({"model": "m", **fields}).encode()
    return admit(ROUTES[f"/v1/{route}"], body, "m", allowed, betas).outgoing == body


IMAGE_AT_URL = {"type": "image", "source": {"type": "url", "url": URL}}
REFUSED = [
    (CHAT, {"fallbacks": ["other"]}, "fallbacks"),
    (CHAT, {"lora_path": "/models/other"}, "lora_path"),
    (CHAT, {"kv_transfer_params": {"remote_host": "127.0.0.1"}}, "kv_transfer_params"),
    (CHAT, {"api_base": URL}, "api_base"),
    (CHAT, {"extra_body": {"model": "other"}}, "extra_body"),
    (CHAT, {"web_search_options": {}}, "web_search_options"),
    (CHAT, {"search_parameters": {"mode": "auto"}}, "search_parameters.mode"),
    (CHAT, {"metadata": {"tags": ["other"]}}, "metadata.tags"),
    (CHAT, {"user": {"api_base": URL}}, "user"),
    (CHAT, {"chat_template_kwargs": {"chat_template": "{{ 1 }}"}}, "chat_template_kwargs.chat_template"),
    (CHAT, {"tools": [{"type": "code_interpreter"}]}, "tools.code_interpreter"),
    (CHAT, {"tools": [{"googleSearch": {}}]}, "tools.googleSearch"),
    (CHAT, {"tools": ["web_search"]}, "tools"),
    (CHAT, said({"type": "file", "file": {"file_id": URL}}), "messages.content.file.file_id"),
    (CHAT, said({"type": "file", "file": {"file_data": URL}}), "messages.content.file.file_data"),
    (CHAT, said({"type": "image_url", "image_url": {"url": URL}}), "messages.content.image_url.url"),
    (CHAT, said({"type": "image_url", "image_url": {"url": "/etc/passwd"}}), "messages.content.image_url.url"),
    (CHAT, said({"type": "image_url", "image_url": {"url": f"data:,{URL}"}}), "messages.content.image_url.url"),
    (CHAT, said({"type": "image_url", "image_url": URL}), "messages.content.image_url"),
    (CHAT, said({"type": "input_audio", "input_audio": {"data": URL}}), "messages.content.input_audio.data"),
    (CHAT, said({"type": "text", "text": "", "image_url": URL}), "messages.content.image_url"),
    (CHAT, said([{"type": "image_url", "image_url": URL}]), "messages.content"),
    (CHAT, {"messages": [{"role": "user", "content": "", "images": [URL]}]}, "messages.images"),
    (RESPONSES, {"tools": [{"type": "web_search_preview"}]}, "tools.web_search_preview"),
    (RESPONSES, {"tools": [{"type": "mcp", "connector_id": "mail"}]}, "tools.mcp"),
    (RESPONSES, {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}, "tools.tools.mcp"),
    (RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "hosted"}}]}, "tools.environment.hosted"),
    (RESPONSES, {"tool_choice": {"type": "file_search"}}, "tool_choice.file_search"),
    (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
    (RESPONSES, {"input": [{"type": "item_reference", "id": "x"}]}, "input.item_reference"),
    (RESPONSES, said({"type": "input_file", "file_url": URL}, key="input"), "input.content.file_url"),
    (RESPONSES, said({"type": "input_image", "image_url": URL}, key="input"), "input.content.image_url"),
    (MESSAGES, {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}, "tools.web_fetch_20250910"),
    (MESSAGES, {"mcp_servers": [{"type": "url", "url": URL}]}, "mcp_servers"),
    (MESSAGES, said({"type": "tool_result", "content": [IMAGE_AT_URL]}), "messages.content.content.source.url"),
    (COUNT, said(IMAGE_AT_URL), "messages.content.source.url"),
]


@pytest.mark.parametrize(("route", "fields", "name"), REFUSED, ids=[name for _, _, name in REFUSED])
def test_a_refusal_names_the_field_and_allowing_that_name_lets_it_pass(route, fields, name):
    with pytest.raises(Refused) as refusal:
        admitted(route, fields, ["unrelated"])
    assert str(refusal.value).startswith(f"`{name}` ")
    assert str(refusal.value).endswith(f"add `allow: [{name}]` to the endpoint")
    assert admitted(route, fields, [name])


@pytest.mark.parametrize("kind", [{}, {"type": None}, {"type": ["text"]}])
def test_a_part_with_no_type_is_refused(kind):
    with pytest.raises(Refused, match=r"`messages\.content` has no `type`, only: image_url"):
        admitted(CHAT, said({"image_url": URL} | kind))


def test_a_key_that_a_part_has_twice_is_refused():
    part = f'{{"type": "image_url", "image_url": "{URL}", "image_url": "{PNG}"}}'
    with pytest.raises(Refused, match="a key twice"):
        admit(ROUTES["/v1/chat/completions"], b'{"model": "m", "messages": [{"content": [%s]}]}' % part.encode(), "m")


def test_only_known_betas_pass():
    assert admitted(MESSAGES, {}, betas="claude-code-20250219,interleaved-thinking-2025-05-14")
    with pytest.raises(Refused, match=r"allow: \[anthropic-beta\.mcp-client\]"):
        admitted(MESSAGES, {}, betas="effort-2025-11-24,mcp-client-2025-11-20")
    assert admitted(MESSAGES, {}, ["anthropic-beta.mcp-client"], "mcp-client-2025-11-20")


LINK = {"type": "url", "url": URL}
SCHEMA = {"$schema": URL, "type": "object", "properties": {"page": {"default": LINK}}}
PASSED = [
    (MESSAGES, said({"type": "tool_use", "id": "1", "name": "open", "input": LINK})),
    (MESSAGES, said({"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": URL}]})),
    (MESSAGES, {"tools": [{"name": "web_fetch", "input_schema": SCHEMA}, {"type": "bash_20250124", "name": "bash"}]}),
    (MESSAGES, said({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBO"}})),
    (CHAT, {"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "open", "arguments": LINK}}]}]}),
    (CHAT, {"messages": [{"role": "tool", "content": URL}, {"role": "assistant", "audio": None, "annotations": []}]}),
    (CHAT, {"tools": [{"type": "function", "function": {"name": "open", "parameters": SCHEMA}}]}),
    (CHAT, {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}),
    (CHAT, said({"type": "image_url", "image_url": {"url": PNG}}) | {"search_parameters": {"mode": "off"}}),
    (RESPONSES, {"input": [{"type": "function_call", "call_id": "1", "name": "open", "arguments": json.dumps(LINK)}]}),
    (RESPONSES, {"input": [{"type": "function_call_output", "call_id": "1", "output": URL}]}),
    (RESPONSES, {"input": URL, "previous_response_id": None, "text": {"format": {"schema": SCHEMA}}}),
    (CHAT, {"messages": [{"role": "assistant", "content": "{}", "parsed": LINK}]}),
    (RESPONSES, {"input": [{"type": "function_call", "arguments": "{}", "parsed_arguments": LINK}]}),
    (RESPONSES, said({"type": "output_text", "text": "{}", "parsed": LINK}, key="input")),
    (MESSAGES, said({"type": "text", "text": "{}", "parsed_output": LINK})),
]


@pytest.mark.parametrize(("route", "fields"), PASSED)
def test_a_url_that_is_only_data_passes_unchanged(route, fields):
    assert admitted(route, fields)


@pytest.mark.parametrize("streamed", [False, True])
def test_an_unlisted_field_that_is_null_is_left_out_and_the_request_passes(streamed):
    kept = {"model": "m", "stream": streamed, "stop": None, "priority": None}
    sent = kept | {"audio": None, "api_base": None} | said({"type": "text", "text": "a", "image_url": None})
    outgoing = json.loads(admit(ROUTES[f"/v1/{CHAT}"], json.dumps(sent).encode(), "m", ["priority"]).outgoing)
    usage = {"stream_options": {"include_usage": True}} if streamed else {}
    assert outgoing == kept | said({"type": "text", "text": "a"}) | usage


def test_a_refused_request_reaches_no_server_is_recorded_and_fails_an_agent_that_exits_0(site, endpoint):
    part = {"type": "image_url", "image_url": {"url": endpoint.url}}
    program = f"""
assert send(messages=[{{"role": "user", "content": [{part}]}}]).status == 403
assert send(tools=[{{"type": "mcp", "server_url": "{endpoint.url}"}}]).status == 403
print(send(fallbacks=["other"]).read())"""
    shown = call(site, program, **endpoint.config()["local"]).task("a")
    refusals = site.records("door.refused")
    assert [record["reason"] for record in refusals] == ["outside_host", "hosted_tool", "field"]
    assert (endpoint.seen, endpoint.fetched, shown["cause"]) == ([], [], "model_failed")
    for text in (shown["reason"], shown["output"], site.content(refusals[-1], "target").decode()):
        assert "add `allow: [fallbacks]` to the endpoint" in text


def test_a_field_whose_name_is_no_text_is_refused_like_any_other(site, endpoint):
    ran = call(site, r"print(send(**{'\ud800\x1b[2J': 1}).status)", **endpoint.config()["local"])
    assert (ran.task("a")["output"], "\x1b" in ran.err) == ("403", False)


def test_a_query_string_is_not_passed_on(site, endpoint):
    call(site, "send(path='/v1/chat/completions?model=other').read()", **endpoint.config()["local"])
    assert endpoint.seen[0].path == "/v1/chat/completions"


def test_a_profile_that_pins_an_endpoint_pins_what_it_allows(site, endpoint):
    site.profile(endpoints=endpoint.config(allow=["lora_path", "priority"]))
    program = PRELUDE + "got.write(b'%d %d' % (send(priority=1).status, send(lora_path='x').status))"
    site.configure(trust=False, agents={"python": PYTHON}, endpoints=endpoint.config(allow=["fallbacks"]))
    assert "does not allow `fallbacks`" in site.run(task("a", program)).err
    site.configure(trust=False, agents={"python": PYTHON}, endpoints=endpoint.config(allow=["lora_path"]))
    assert site.run(task("a", program)).code == 0
    assert site.read("got") == "403 200"


@pytest.mark.parametrize("name", ["model", "background", "a, b", "tools.*"])
def test_an_allowance_names_one_field(site, endpoint, name):
    site.configure(trust=False, endpoints=endpoint.config(allow=[name]))
    ran = site.run(task("a", "true"))
    assert ran.code == 2
    assert "each item of `allow`" in ran.err
