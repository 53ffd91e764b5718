"""One scripted reply in each wire protocol, whole and as a stream."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
TOKENS_IN = 113
TOKENS_OUT = 17


@dataclass(frozen=True)
class Reply:
    number: int
    model: str
    text: str
    tool: str | None
    arguments: str


def _chat(reply: Reply) -> tuple[Json, list[Json]]:
    head = {"id": f"chatcmpl-{reply.number}", "created": 1, "model": reply.model}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
    message: Json = {"role": "assistant", "content": reply.text or None}
    delta = message
    finish = "stop"
    if reply.tool:
        function = {"name": reply.tool, "arguments": reply.arguments}
        call = {"id": f"call_{reply.number}", "type": "function", "function": function}
        delta = message | {"tool_calls": [call | {"index": 0}]}
        message = message | {"tool_calls": [call]}
        finish = "tool_calls"
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]


def _messages(reply: Reply) -> tuple[Json, list[Json]]:
    block: Json
    empty: Json
    if reply.tool:
        block = {"type": "tool_use", "id": f"toolu_{reply.number}", "name": reply.tool}
        empty = block | {"input": {}}
        block |= {"input": json.loads(reply.arguments)}
        delta = {"type": "input_json_delta", "partial_json": reply.arguments}
        ending = {"stop_reason": "tool_use"}
    else:
        empty = {"type": "text", "text": ""}
        block = {"type": "text", "text": reply.text}
        delta = {"type": "text_delta", "text": reply.text}
        ending = {"stop_reason": "end_turn"}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    head = {"id": f"msg_{reply.number}", "type": "message", "role": "assistant", "model": reply.model}
    head_only: Json = head | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    return head | ending | {"content": [block], "usage": usage}, [
        {"type": "message_start", "message": head_only},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(reply: Reply) -> tuple[Json, list[Json]]:
    item: Json = {"id": f"item_{reply.number}", "status": "completed"}
    place = {"item_id": item["id"], "output_index": 0}
    steps: list[Json]
    if reply.tool:
        item |= {"type": "function_call", "call_id": f"call_{reply.number}", "name": reply.tool}
        empty = item | {"arguments": ""}
        item |= {"arguments": reply.arguments}
        steps = [
            {"type": "response.function_call_arguments.delta", "delta": reply.arguments},
            {"type": "response.function_call_arguments.done", "arguments": reply.arguments},
        ]
    else:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item |= {"type": "message", "role": "assistant"}
        empty = item | {"content": []}
        item |= {"content": [part]}
        steps = [
            {"type": "response.content_part.added", "content_index": 0, "part": part | {"text": ""}},
            {"type": "response.output_text.delta", "content_index": 0, "delta": reply.text},
            {"type": "response.output_text.done", "content_index": 0, "text": reply.text},
            {"type": "response.content_part.done", "content_index": 0, "part": part},
        ]
    usage: Json = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    head = {"id": f"resp_{reply.number}", "object": "response", "created_at": 1, "model": reply.model}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    events: list[Json] = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": empty | {"status": "in_progress"}},
        *(step | place for step in steps),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


ROUTES: dict[str, Callable[[Reply], tuple[Json, list[Json]]]] = {
    "/v1/chat/completions": _chat,
    "/v1/messages": _messages,
    "/v1/responses": _responses,
}


def encode(route: str, reply: Reply, streamed: bool) -> tuple[str, bytes]:
    """Return the reply's content type and body."""
    whole, events = ROUTES[route](reply)
    if not streamed:
        return "application/json", json.dumps(whole).encode()
    lines = []
    for event in events:
        if "type" in event:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {json.dumps(event)}\n\n")
    if "choices" in whole:
        lines.append("data: [DONE]\n\n")
    return "text/event-stream", "".join(lines).encode()
