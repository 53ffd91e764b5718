"""The built-in agent: the model runs shell commands until it says that it is done.

This file is copied into the sandbox and run there, so it uses the standard library alone.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import suppress
from typing import Any

SHOWN_BYTES = 8000
SYSTEM = (
    "You are a careful programmer in a git repository, with no network. Do the task by running shell commands: "
    "call the `shell` tool or, if you cannot call tools, reply with one ```sh code block. You will be shown the "
    "output. Change only what the task needs, and do not commit. When it is done, reply with a short summary "
    "and no command."
)
TOOL = {
    "type": "function",
    "function": {
        "name": "shell",
        "description": "Run a command with sh in the repository's root. Returns its exit status and output.",
        "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
    },
}
_BLOCK = re.compile(r"^```(?:sh|bash|shell)[ \t]*\n(.*?)^```[ \t]*$", re.DOTALL | re.MULTILINE)


def ask(messages: list[dict[str, Any]]) -> dict[str, Any]:
    body: dict[str, Any] = {"model": os.environ["SORDINO_MODEL"], "messages": messages}
    if os.environ.get("SORDINO_TOOLS") != "off":
        body["tools"] = [TOOL]
    if effort := os.environ.get("SORDINO_EFFORT"):
        body["reasoning_effort"] = effort
    if limit := os.environ.get("SORDINO_MAX_TOKENS"):
        body["max_tokens"] = int(limit)
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    try:
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
            choice = json.load(reply)["choices"][0]
            message = dict(choice["message"])
    except urllib.error.HTTPError as error:
        sys.exit(f"the model call failed with status {error.code}: {error.read().decode(errors='replace')}")
    except (OSError, ValueError, LookupError, TypeError) as error:
        sys.exit(f"the model's reply could not be read: {error!r}")
    if choice.get("finish_reason") == "length":  # Half a command is not safe to run, nor half a summary to trust.
        sys.exit(f"{message.get('content') or ''}\nthe model's reply was cut off at its token limit")
    return message


def shell(command: str) -> str:
    print(f"$ {command}", flush=True)
    # Files, not pipes: a command left in the background cannot hold them open, and no length is too long.
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("w", errors="replace") as script:
        script.write(command)
        script.flush()
        process = subprocess.Popen(["sh", script.name], stdout=output, stderr=output, start_new_session=True)
        try:
            status = f"exit status {process.wait(int(os.environ.get('SORDINO_COMMAND_TIMEOUT', 600)))}"
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            status = "stopped: it took too long"
        skipped = max(0, output.seek(0, os.SEEK_END) - SHOWN_BYTES)
        output.seek(skipped)
        cut = f"[the first {skipped} bytes are not shown]\n" if skipped else ""
        result = f"{status}\n{cut}{output.read(SHOWN_BYTES).decode(errors='replace')}"
    print(result, flush=True)
    return result


def call_tool(call: dict[str, Any]) -> str:
    try:
        arguments = call["function"]["arguments"]
        command = (json.loads(arguments) if isinstance(arguments, str) else arguments)["command"]
        if call["function"]["name"] != "shell" or not isinstance(command, str):
            raise ValueError("there is no such tool")
    except (ValueError, LookupError, TypeError) as error:
        return f'The call was not run ({error!r}). Call `shell` with {{"command": "..."}}.'
    return shell(command)


def main(brief_file: str) -> None:
    with open(brief_file, encoding="utf-8") as brief:
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": brief.read()},
        ]
    steps = int(os.environ.get("SORDINO_MAX_STEPS", 50))
    for _ in range(steps):
        message = ask(messages)
        text, calls = str(message.get("content") or ""), message.get("tool_calls")
        print(text, flush=True)
        if calls:
            messages.append({"role": "assistant", "content": text, "tool_calls": calls})
            messages += [{"role": "tool", "tool_call_id": c.get("id"), "content": call_tool(c)} for c in calls]
        # A model that can call tools uses code blocks to explain, as in its summary.
        elif (block := _BLOCK.search(text)) and not any(earlier["role"] == "tool" for earlier in messages):
            messages += [{"role": "assistant", "content": text}, {"role": "user", "content": shell(block[1])}]
        else:
            return
    sys.exit(f"the model was not done after {steps} steps")


if __name__ == "__main__":
    main(sys.argv[1])
