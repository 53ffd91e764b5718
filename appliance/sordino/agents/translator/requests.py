"""Translates an agent's request into a chat request that an on-premises server accepts."""

import json
import threading
from typing import Any

from llm_rosetta import ConversionPipeline

Json = dict[str, Any]
# Other fields, such as cache keys and thinking budgets, are for a vendor's own service. Some servers refuse them.
_KEPT = {"model", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "seed"}
_KEPT |= {"temperature", "top_p", "presence_penalty", "frequency_penalty"}
_FORMATS = {"messages": "anthropic", "responses": "openai_responses", "gemini": "google"}
_LIBRARY_LOCK = threading.Lock()  # The library keeps tools and messages that it has seen, with no lock of its own.


def to_chat(protocol: str, request: Json, streamed: bool) -> tuple[Json, ConversionPipeline]:
    """Return the chat request, and the pipeline that will translate its reply."""
    for key in ("previous_response_id", "conversation", "cachedContent"):
        if request.get(key):
            raise ValueError(f"`{key}` needs a server that keeps the conversation")
    if protocol == "gemini":
        _fix_gemini(request)
    elif protocol == "responses":
        _fix_responses(request)
    pipeline = ConversionPipeline(_FORMATS[protocol], "openai_chat")
    with _LIBRARY_LOCK:
        converted = pipeline.convert_request(request)
    chat = {key: value for key, value in converted.items() if key in _KEPT}
    chat["messages"] = _simplify(converted["messages"])
    # The library cuts schemas down for Google's service: a union to its first member, and a field named `ref` out.
    for tool, given in zip(chat.get("tools", ()), pipeline.ir_request.get("tools", ()), strict=True):
        tool["function"]["parameters"] = given.get("parameters") or {"type": "object", "properties": {}}
    if "max_completion_tokens" in converted:  # Ollama knows only the older name.
        chat["max_tokens"] = converted["max_completion_tokens"]
    if wanted := _reply_format(request):
        chat["response_format"] = wanted
    if streamed:
        chat |= {"stream": True, "stream_options": {"include_usage": True}}
    return chat, pipeline


def _fix_gemini(request: Json) -> None:
    """Rewrite a Gemini request into the forms that the library understands.

    It reads a tool's schema only from `parameters`, and a tool's result only from `output` or `error`.
    """
    for tool in request.get("tools") or ():
        for function in tool.get("functionDeclarations") or ():
            if "parametersJsonSchema" in function:
                function["parameters"] = function.pop("parametersJsonSchema")
    all_parts = [part for content in request["contents"] for part in content.get("parts") or ()]
    for part in all_parts:
        result = part.get("functionResponse")
        if result and set(result.get("response", ())) not in ({"output"}, {"error"}):
            result["response"] = {"output": result.get("response", "")}
    settings = request.get("generationConfig") or {}
    if "topP" in settings:  # The library knows only the other spelling.
        settings["top_p"] = settings["topP"]
    for content in request["contents"]:  # It would also put a space between the pieces of a streamed reply.
        parts = content.get("parts") or []
        for index in reversed(range(1, len(parts))):
            if content.get("role") == "model" and parts[index - 1].keys() == parts[index].keys() == {"text"}:
                parts[index - 1]["text"] += parts.pop(index)["text"]


def _fix_responses(request: Json) -> None:
    """Rewrite free-form tools. The library turns one into a function, but not its grammar or past calls."""
    for tool in request.get("tools") or ():
        if grammar := (tool.get("format") or {}).get("definition"):
            tool["description"] = f"{tool.get('description', '')}\n\nThe grammar of `input`:\n{grammar}"
    if not isinstance(request["input"], list):
        return
    for item in request["input"]:
        if item.get("type") == "custom_tool_call":
            item |= {"type": "function_call", "arguments": {"input": item["input"]}}


def _reply_format(request: Json) -> Json | None:
    """Return the chat `response_format`. The library drops the reply's schema, or uses a form that chat lacks."""
    gemini = request.get("generationConfig") or {}
    asked = (request.get("text") or request.get("output_config") or {}).get("format") or {}
    if schema := asked.get("schema") or gemini.get("responseJsonSchema") or gemini.get("responseSchema"):
        return {"type": "json_schema", "json_schema": {"name": asked.get("name", "reply"), "schema": schema}}
    return {"type": "json_object"} if gemini.get("responseMimeType") == "application/json" else None


def _only_thinks(message: Json) -> bool:
    return message["role"] == "assistant" and not (message["content"] or message.get("tool_calls"))


def _simplify(messages: list[Json]) -> list[Json]:
    """Return messages that any chat template accepts: text as strings, and one system message, at the start."""
    simplified: list[Json] = []
    for given in messages:
        message = {key: value for key, value in given.items() if value is not None}
        for call in message.get("tool_calls", ()):
            call.pop("_provider_metadata", None)
            # A model that is shown its own words as \u escapes starts to write them so.
            call["function"]["arguments"] = json.dumps(json.loads(call["function"]["arguments"]), ensure_ascii=False)
        content = message.setdefault("content", "")
        if isinstance(content, list) and all(part["type"] == "text" for part in content):
            message["content"] = "\n\n".join(part["text"] for part in content)
        if message["role"] == "assistant" and simplified and _only_thinks(simplified[-1]):
            simplified[-1] |= message
        elif message["role"] != "system" or not simplified:
            simplified.append(message)
        elif simplified[-1]["role"] == "system":
            simplified[-1]["content"] += "\n\n" + message["content"]
        else:
            simplified.append(message | {"role": "user"})
    return simplified
