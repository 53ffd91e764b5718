"""The tools that the model is offered, and the running of its calls."""

import json
import os
from typing import Any, NamedTuple

from . import shell
from .replacing import replace_once, split_lines
from .screen import show
from .settings import Settings
from .workspace import Refused, read_text, readable, write_text

READ_CHARACTERS = 24_000
# Other agents' names for the same things, which models have learnt.
_OTHER_NAMES = {
    "bash": "shell",
    "read_file": "read",
    "edit_file": "edit",
    "write_file": "write",
    "cmd": "command",
    "file_path": "path",
    "old_string": "old",
    "new_string": "new",
    "old_str": "old",
    "new_str": "new",
}


def _tool(name: str, description: str, *texts: str, **optional: str) -> dict[str, Any]:
    properties = {key: {"type": kind} for key, kind in (dict.fromkeys(texts, "string") | optional).items()}
    parameters = {"type": "object", "properties": properties, "required": list(texts)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    _tool("shell", "Run a command with sh in the repository's root. Returns its exit status and output.", "command"),
    _tool("read", "Return a text file, from the line `start` if that is given.", "path", start="integer"),
    _tool("edit", "In a file, replace the text `old`, which must occur exactly once, by `new`.", "path", "old", "new"),
    _tool("write", "Create a file, or replace all of it.", "path", "content"),
]
OFFERED = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}


class Called(NamedTuple):
    call: dict[str, Any]  # As the conversation is to hold it.
    result: str
    summary: str  # What was done, in one line. It is empty if the call was malformed.


def _read(path: str, start: object, settings: Settings) -> str:
    lines = split_lines(readable(read_text(path)))
    first = max(1, int(str(start))) if str(start).isdecimal() else 1
    if first > len(lines):
        return f"[{path} has {len(lines)} lines]"
    text = "\n".join(lines[first - 1 :])
    limit = settings.characters(READ_CHARACTERS)
    if len(text) <= limit:
        return text + "\n"
    shown = text[:limit].rpartition("\n")[0] or f"{text[:limit]} [the rest of this line is not shown]"
    following = first + shown.count("\n") + 1
    return f"{shown}\n[{path} has {len(lines)} lines. To read on, give `start`: {following}]"


def _run(name: str, arguments: dict[str, Any], settings: Settings) -> str:
    if name == "shell":
        return shell.run(arguments["command"], settings).describe()
    path = arguments["path"]
    show(f"[{name} {path}]")
    try:
        if name == "read":
            return _read(path, arguments.get("start"), settings)
        if name == "edit":
            write_text(path, replace_once(path, read_text(path), arguments["old"], arguments["new"]))
            return f"Changed {path}."
        outcome = "Replaced" if os.path.exists(path) else "Created"
        write_text(path, arguments["content"])
        return f"{outcome} {path}."
    except Refused as refusal:
        show(str(refusal))
        return str(refusal)


def _arguments(name: str, given: object) -> dict[str, Any]:
    """Return a call's arguments. Raises ValueError if they do not fit the tool."""
    for _ in range(2):  # Some servers encode them twice.
        given = json.loads(given, strict=False) if isinstance(given, str) else given
    if not isinstance(given, dict):
        raise ValueError("its arguments are not an object")
    arguments = {_OTHER_NAMES.get(key, str(key)): value for key, value in given.items()}
    for key in OFFERED[name]["required"]:
        if not isinstance(arguments.get(key), str):
            raise ValueError(f"`{key}` must be a string")
    return arguments


def call_tool(call: object, spare_id: str, settings: Settings) -> Called:
    """Run a tool call.

    Servers refuse a conversation that holds a malformed call, so such a call is kept without its arguments.
    """
    given = call if isinstance(call, dict) else {}
    function = given["function"] if isinstance(given.get("function"), dict) else {}
    name = str(function.get("name"))
    name = _OTHER_NAMES.get(name, name)
    arguments: dict[str, Any] = {}
    summary = ""
    if name not in OFFERED:
        name, result = "shell", f"The call was not run: there is no such tool. The tools are {', '.join(OFFERED)}."
    else:
        required = OFFERED[name]["required"]
        try:
            arguments = _arguments(name, function.get("arguments"))
        except (ValueError, RecursionError) as error:
            result = f"The call was not run ({error}). Call `{name}` with {json.dumps(dict.fromkeys(required, '...'))}."
        else:
            result, summary = _run(name, arguments, settings), f"{name}: {arguments[required[0]]}"
    kept_function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    kept = {"id": given.get("id") or spare_id, "type": "function", "function": kept_function}
    if "extra_content" in given:  # Google's models want their signature back.
        kept["extra_content"] = given["extra_content"]
    return Called(kept, result, summary)
