"""Translates a chat reply into the agent's protocol. The library expects OpenAI's exact shapes, and gets only those."""

import json
import os
import time

from llm_rosetta import ConversionPipeline

from .requests import Json

# As in gateway/endings.py.
GOOD_ENDINGS = {"stop", "end_turn", "stop_sequence", "completed", "eos", "eos_token"}
CALLED = {"tool_calls", "function_call", "tool_use"}


class Broken(Exception):
    """The server's reply is incomplete. The gateway has recorded that too."""


def _heading(model: str) -> Json:
    return {"id": os.urandom(12).hex(), "model": model, "created": int(time.time())}


def _usage(given: Json) -> Json:
    """Return the usage without cached tokens, which the library would make an Anthropic client count twice."""
    usage = {name: given.get(name) or 0 for name in ("prompt_tokens", "completion_tokens")}
    return usage | {"total_tokens": sum(usage.values())}


def _prose(message: Json) -> list[Json]:
    thinking = message.get("reasoning_content") or message.get("reasoning")
    return [{key: text} for key, text in (("reasoning_content", thinking), ("content", message.get("content"))) if text]


def _calls(pipeline: ConversionPipeline, given: list[Json]) -> list[Json]:
    """Return the tool calls, each with an id that is new in the conversation. Results are matched by id alone."""
    parts = (part for message in pipeline.ir_request["messages"] for part in message.get("content", ()))
    taken = {None, "", *(part.get("tool_call_id") for part in parts)}
    calls = []
    for call in given:
        call_id = f"call_{os.urandom(12).hex()}" if call.get("id") in taken else call["id"]
        taken.add(call_id)
        arguments = call["function"].get("arguments") or "{}"
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {"name": call["function"]["name"], "arguments": text}
        calls.append({"id": call_id, "type": "function", "function": function})
    return calls


def _ending(given: str | None, calls: list[Json], has_text: bool) -> str:
    """Return the reply's finish reason as the library knows it, or raise `Broken`.

    The library turns any reason that it does not know into a normal end, which an agent takes for "done".
    """
    reason = str(given).lower()
    if reason == "length":  # Every protocol has a word for this, and some agents go on from it.
        return reason
    if reason not in GOOD_ENDINGS | CALLED:
        raise Broken(f"the server's reply is not complete: its finish_reason is {reason}")
    if calls:  # Some servers say `stop` after a tool call, and an agent would then not run it.
        return "tool_calls"
    if reason in CALLED or not has_text:
        raise Broken("the server's reply is empty, or has lost its tool call")
    return "stop"


def _has_text(message: Json) -> bool:
    return bool(str(message.get("content") or "").strip())


def _restore_namespaces(pipeline: ConversionPipeline, items: list[Json]) -> None:
    """Give each call its tool's namespace, since the library flattens the responses protocol's namespaces."""
    groups = {tool["name"]: tool.get("metadata", {}).get("namespace") for tool in pipeline.ir_request.get("tools", ())}
    bare = [name.removeprefix(f"{group}_") for name, group in groups.items()]
    for item in items:
        if "namespace" not in item and (group := groups.get(item.get("name"))):
            name = item["name"].removeprefix(f"{group}_")  # It adds that only to a name that two tools have.
            item |= {"namespace": group, "name": name if bare.count(name) > 1 else item["name"]}


def whole(pipeline: ConversionPipeline, model: str, reply: Json) -> Json:
    if reply.get("error") or not reply.get("choices"):
        raise Broken(f"the server's reply holds no answer: {json.dumps(reply)[:1000]}")
    choice = reply["choices"][0]
    calls = _calls(pipeline, choice["message"].get("tool_calls") or [])
    message: Json = {"role": "assistant", "tool_calls": calls}
    for part in _prose(choice["message"]):
        message |= part
    ending = _ending(choice.get("finish_reason"), calls, _has_text(message))
    choices = [{"index": 0, "message": message, "finish_reason": ending}]
    answer = pipeline.convert_response(
        _heading(model) | {"choices": choices, "usage": _usage(reply.get("usage") or {})}
    )
    items = answer.get("output", [])
    items.sort(key=lambda item: "call_id" in item)  # The library puts the text after the calls that it leads up to.
    _restore_namespaces(pipeline, items)
    return answer


class Stream:
    """Translates a stream. Text is forwarded as it arrives.

    Tool calls are forwarded whole at the end, since servers split and interleave them arbitrarily.
    """

    def __init__(self, pipeline: ConversionPipeline, model: str) -> None:
        self._pipeline = pipeline
        self._processor = pipeline.create_stream_processor()
        self._heading = _heading(model)
        self._calls: list[Json] = []
        self._by_index: dict[int | None, Json] = {}
        self._usage: Json = {}
        self._finish: str | None = None
        self._has_text = False

    def _convert(self, delta: Json, finish: str | None = None) -> list[Json]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return self._processor.process_chunk(self._heading | {"choices": [choice]})

    def start(self) -> list[Json]:
        return self._convert({"role": "assistant"})

    def feed(self, chunk: Json) -> list[Json]:
        if error := chunk.get("error"):
            raise Broken(f"the server's stream holds an error: {json.dumps(error)[:1000]}")
        self._usage = chunk.get("usage") or self._usage
        choice = (chunk.get("choices") or [{}])[0]
        self._finish = choice.get("finish_reason") or self._finish
        delta = choice.get("delta") or {}
        self._has_text |= _has_text(delta)
        for piece in delta.get("tool_calls") or ():
            self._add_call_piece(piece)
        return [event for part in _prose(delta) for event in self._convert(part)]

    def _add_call_piece(self, piece: Json) -> None:
        call = self._by_index.get(piece.get("index"))
        function = piece.get("function") or {}
        if call is None or (function.get("name") and (piece.get("id") or call["id"]) != call["id"]):
            call = self._by_index[piece.get("index")] = {"id": piece.get("id"), "function": {"arguments": ""}}
            self._calls.append(call)
        if function.get("name"):
            call["function"]["name"] = function["name"]
        more = function.get("arguments") or ""
        call["function"]["arguments"] += more if isinstance(more, str) else json.dumps(more)

    def end(self, done: bool) -> list[Json]:
        if not (done or self._finish):
            raise Broken("the server's stream ended early")
        ending = _ending(self._finish, self._calls, self._has_text)
        events = []
        context = self._processor.source_context
        for index, call in enumerate(_calls(self._pipeline, self._calls)):
            if context.current_block_type == "tool_use":  # The library would put two calls in one Anthropic block.
                context.current_block_type = "ended"
            events += self._convert({"tool_calls": [call | {"index": index}]})
        events += self._convert({}, ending)
        events += self._processor.process_chunk(self._heading | {"choices": [], "usage": _usage(self._usage)})
        items = [event["item"] for event in events if "item" in event]
        _restore_namespaces(self._pipeline, items + events[-1].get("response", {}).get("output", []))
        return events
