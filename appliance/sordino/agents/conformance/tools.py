"""Makes a call of an agent's shell tool from the schemas in its own request."""

import json
import re
from typing import Any

from sordino.agents.adapter import Turn

from .wire import Json

_SHELL = re.compile(r"bash|shell|terminal|command|exec", re.IGNORECASE)
_COMMAND = ("command", "cmd", "commands", "script", "code")
_PLAIN = {"string": "Write the file", "integer": 60, "number": 60, "boolean": False, "array": [], "object": {}}


def offered(request: Json) -> dict[str, Json]:
    """Each tool's parameters, by its name."""
    tools = [tool.get("function", tool) for tool in request.get("tools") or ()]
    return {tool["name"]: tool.get("parameters") or tool.get("input_schema") or {} for tool in tools if "name" in tool}


def _kinds(schema: Json) -> list[str]:
    kinds = [branch.get("type") for branch in schema.get("anyOf") or schema.get("oneOf") or [schema]]
    return [str(name).lower() for kind in kinds for name in (kind if isinstance(kind, list) else [kind or "string"])]


def _plain(name: str, schema: Json) -> Any:
    """A value that asks for nothing unusual."""
    if "default" in schema or "null" in _kinds(schema):
        return schema.get("default")
    if schema.get("enum"):
        return schema["enum"][0]
    return "." if re.search("cwd|dir|path", name) else _PLAIN.get(_kinds(schema)[0])


def shell_call(request: Json, command: str) -> Turn | None:
    for name, schema in sorted(offered(request).items(), key=lambda tool: len(tool[0])):
        properties = schema.get("properties", {})
        key = next((key for key in _COMMAND if key in properties and "enum" not in properties[key]), None)
        if key and _SHELL.search(name):
            arguments = {other: _plain(other, properties.get(other, {})) for other in schema.get("required") or ()}
            words = [command] if key == "commands" else ["sh", "-c", command]
            arguments[key] = command if "string" in _kinds(properties[key]) else words
            return Turn(tool=name, arguments=json.dumps(arguments))
    return None
