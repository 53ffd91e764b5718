"""Builds a call to an agent's shell tool, from the schemas in the agent's own request."""

import json
import re
from typing import Any

from sordino.agents.adapter import Turn

from .wire import Json

_SHELL = re.compile(r"bash|shell|terminal|command|exec", re.IGNORECASE)
_COMMAND = ("command", "cmd", "commands", "script", "code")
_HARMLESS = {"string": "Write the file", "integer": 60, "number": 60, "boolean": False, "array": [], "object": {}}


def offered(request: Json) -> dict[str, Json]:
    """Return the schema of each tool's parameters, by the tool's name."""
    tools = [tool.get("function", tool) for tool in request.get("tools") or ()]
    return {tool["name"]: tool.get("parameters") or tool.get("input_schema") or {} for tool in tools if "name" in tool}


def _types(schema: Json) -> list[str]:
    """Return the JSON types that a schema allows. The default is a string."""
    types: list[object] = []
    for branch in schema.get("anyOf") or schema.get("oneOf") or [schema]:
        declared = branch.get("type")
        types += declared if isinstance(declared, list) else [declared or "string"]
    return [str(name).lower() for name in types]


def _harmless_value(name: str, schema: Json) -> Any:
    """Return a value for a required parameter that asks for nothing unusual."""
    if "default" in schema or "null" in _types(schema):
        return schema.get("default")
    if schema.get("enum"):
        return schema["enum"][0]
    return "." if re.search("cwd|dir|path", name) else _HARMLESS.get(_types(schema)[0])


def shell_call(request: Json, command: str) -> Turn | None:
    for name, schema in sorted(offered(request).items(), key=lambda tool: len(tool[0])):
        properties = schema.get("properties", {})
        key = next((key for key in _COMMAND if key in properties and "enum" not in properties[key]), None)
        if key and _SHELL.search(name):
            arguments = {
                other: _harmless_value(other, properties.get(other, {})) for other in schema.get("required") or ()
            }
            words = [command] if key == "commands" else ["sh", "-c", command]
            arguments[key] = command if "string" in _types(properties[key]) else words
            return Turn(tool=name, arguments=json.dumps(arguments))
    return None
