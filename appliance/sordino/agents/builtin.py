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
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Message = dict[str, Any]
Step = list[Message]  # A reply of the model's, and the messages that answer it.

SHOWN_BYTES = 8000
MAX_BAD_REPLIES = 3  # In a row.
DROPPED = "[This output was dropped to make room. Run the command again if you need it.]"
SYSTEM = (
    "You are a careful programmer in a git repository, with no network. Do the task by running shell commands: "
    "call the `shell` tool or, if you cannot call tools, reply with one ```sh code block. You will be shown the "
    "output. Change only what the task needs, and do not commit. When it is done, reply with a short summary "
    "and no command."
)
PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
OFFERED = {"shell": PARAMETERS}
TOOL = {
    "type": "function",
    "function": {
        "name": "shell",
        "description": "Run a command with sh in the repository's root. Returns its exit status and output.",
        "parameters": PARAMETERS,
    },
}
_BLOCK = re.compile(r"^```(?:sh|bash|shell)[ \t]*\n(.*?)^```[ \t]*$", re.DOTALL | re.MULTILINE)
_TOO_LONG = re.compile(
    r"context[_ ](?:length|size|window)|model[_ ]len|(?:prompt|input) is too long|too many tokens", re.IGNORECASE
)

# These, `holds_a_call` and the functions that it uses are copies of what is in gateway/endings.py.
GOOD_ENDINGS = {"stop", "end_turn", "stop_sequence", "completed", "eos", "eos_token"}
CALLED = {"tool_calls", "function_call", "tool_use"}
# Where the prompt's template opens the thinking, a reply has only the closing tag.
THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)|\A(?!.*<think>).*</think>\s*+\Z", re.DOTALL)
QUOTED = re.compile(r"(?<=[^`\n])`[^`\n]+`(?!`)")  # Inline code in a sentence, which only mentions a call.
# A tag or an object in the middle of a sentence is a mention too.
IN_A_SENTENCE = r"(?<=\w )(?:</?[\w:]{1,40}+>|\{[^\n<]{1,300}\})(?=[.,;](?:\s|$)| [a-z]++(?:[.,; ]|$))"
CALL_AS_TEXT = re.compile(
    r"""
      </?(?:\w{1,20}:)?(?:tool_calls?|tool_use|function_calls?|TOOLCALL)>
    | <function=|<(?:function|invoke)\ name=
    | \[TOOL_(?:CALLS|REQUEST)\]
    | <[|\uff5c](?:python_tag|tool[_\u2581]call|DSML)
    | \bto=functions\.
    | ^```tool_(?:call|code)
    | ["'](?:name|tool|tool_name|function)["']\s*+:\s*+["'][\w.-]{1,100}["']\s*+,
      \s*+["'](?:arguments|parameters|args|input)["']\s*+:\s*+["'{]
    | \{\s*+"arguments"\s*+:
    """,
    re.VERBOSE | re.MULTILINE,
)


class ContextFull(Exception):
    """The server says that the conversation does not fit the model's context."""


def setting(name: str, default: int) -> int:
    """Return the whole number in an environment variable."""
    written = os.environ.get(name) or str(default)
    if not written.isdecimal():
        sys.exit(f"{name} is `{written}`. Set it to a whole number, with no separators, in the agent's `env`")
    return int(written)


def ask(messages: list[Message]) -> Message:
    """Return the model's next message. Exit unless the model itself ended it."""
    body: dict[str, Any] = {"model": os.environ["SORDINO_MODEL"], "messages": messages}
    if os.environ.get("SORDINO_TOOLS") != "off":
        body["tools"] = [TOOL]
    if effort := os.environ.get("SORDINO_EFFORT"):
        body["reasoning_effort"] = effort
    if limit := setting("SORDINO_MAX_TOKENS", 0):
        body["max_tokens"] = limit
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    try:
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
            choice = json.load(reply)["choices"][0]
            message = dict(choice["message"])
    except urllib.error.HTTPError as error:
        complaint = f"the model call failed with status {error.code}: {error.read().decode(errors='replace')}"
        if _TOO_LONG.search(complaint):
            raise ContextFull(complaint) from None
        sys.exit(complaint)
    except (OSError, ValueError, LookupError, TypeError) as error:
        sys.exit(f"the model's reply could not be read: {error!r}")
    # Half a command is not safe to run, nor half a summary to trust.
    ending = str(choice.get("finish_reason")).lower()
    if ending == "length":
        sys.exit(f"{text_of(message)}\nthe model's reply was cut off at its token limit")
    if ending not in GOOD_ENDINGS | CALLED:
        sys.exit(f"{text_of(message)}\nthe model's reply is not complete: its finish_reason is {ending}")
    if ending in CALLED and not message.get("tool_calls") and not holds_a_call(text_of(message), OFFERED):
        return {}  # The server lost the call, and the words before it are no summary.
    return message


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return str(content)


def holds_a_call(text: str, tools: Mapping[str, Any]) -> bool:
    """Return whether a reply's text has a call in a form that models write. `tools` has their parameters' schemas."""
    if _is_a_call_in_json(text, tools):
        return True
    text = QUOTED.sub("", text)
    if "{" not in text and "<" not in text and "(" not in text:
        return bool(CALL_AS_TEXT.search(text))
    names = "|".join(map(re.escape, tools))
    by_name = rf"^[ \t]*+(?:\[?(?:{names})\(\w+=|(?:{names})[ \t]*+\(?\{{\s*+\"|<(?:{names})>\s*+[<{{])"
    if re.search(rf"{by_name}|<tool_call>\s*+(?:{names})\b", text, re.MULTILINE):
        return True
    named = rf"""["'](?:name|tool|tool_name|function)["']\s*+:\s*+["'](?:functions\.)?(?:{names})["']"""
    if re.search(named, text) and re.search(r"""["'](?:arguments|parameters|args|input)["']\s*+:\s*+["'{]""", text):
        return True
    return bool(CALL_AS_TEXT.search(re.sub(IN_A_SENTENCE, "", text)))


def _is_a_call_in_json(text: str, tools: Mapping[str, Any]) -> bool:
    """Return whether the whole reply is JSON that names one of the tools, or has the parameters of one."""
    for reply in (text, text.partition("</think>")[2]):
        try:
            whole = json.loads(reply.strip().strip("`").removeprefix("json"), strict=False)
        except (ValueError, RecursionError):
            continue
        call = whole[0] if isinstance(whole, list) and whole else whole
        if not isinstance(call, dict) or not call:
            continue
        for name, schema in tools.items():
            if name in (call.get(key) for key in ("name", "tool", "tool_name", "function", "action")):
                return True
            if call.keys() == {name} or _fits(call, schema):
                return True
    return False


def _fits(arguments: dict[str, Any], schema: Any) -> bool:
    """Return whether these are all that a tool's schema requires, or, if it requires none, only what it lists."""
    if not isinstance(schema, dict):
        return False
    required, properties = schema.get("required"), schema.get("properties")
    if isinstance(required, list) and required:
        return all(str(name) in arguments for name in required)
    return isinstance(properties, dict) and arguments.keys() <= properties.keys()


def shell(command: str) -> str:
    print(f"$ {command}", flush=True)
    seconds = setting("SORDINO_COMMAND_TIMEOUT", 600)
    # Files, not pipes: a command left in the background cannot hold them open, and no length is too long.
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("w", errors="replace") as script:
        script.write(command)
        script.flush()
        process = subprocess.Popen(["sh", script.name], stdout=output, stderr=output, start_new_session=True)
        try:
            status = f"exit status {process.wait(seconds)}"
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


def call_tool(call: Any, spare_id: str) -> tuple[Message, Message]:
    """Run a tool call. Return the call as the conversation is to hold it, and the message with its result.

    Servers refuse a conversation that holds a malformed call, so such a call is kept without its arguments.
    """
    given = call if isinstance(call, dict) else {}
    try:
        arguments = given["function"]["arguments"]
        command = (json.loads(arguments) if isinstance(arguments, str) else arguments)["command"]
        if given["function"]["name"] != "shell" or not isinstance(command, str):
            raise ValueError("there is no such tool")
    except (ValueError, LookupError, TypeError) as error:
        arguments, result = "{}", f'The call was not run ({error!r}). Call `shell` with {{"command": "..."}}.'
    else:
        result = shell(command)
    function = {"name": "shell", "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    kept = {"id": given.get("id") or spare_id, "type": "function", "function": function}
    if "extra_content" in given:  # Google's models want their signature back.
        kept["extra_content"] = given["extra_content"]
    return kept, {"role": "tool", "tool_call_id": kept["id"], "content": result}


def make_room(steps: list[Step]) -> bool:
    """Halve the conversation, if that can be done, and return whether it got shorter.

    Old output goes first, then old steps as a whole. The latest output is cut only when nothing else is left.
    """
    size = len(json.dumps(steps))
    for step in steps[:-1]:
        if len(json.dumps(steps)) > size // 2:
            for answer in step[1:]:
                answer["content"] = min(answer["content"], DROPPED, key=len)
    while len(steps) > 1 and len(json.dumps(steps)) > size * 3 // 4:
        del steps[0]
    if steps and len(json.dumps(steps)) > size * 3 // 4:
        for answer in steps[-1][1:]:
            status, _, output = answer["content"].partition("\n")
            if len(output) > 500:
                answer["content"] = f"{status}\n[the start is not shown]\n{output[len(output) // 2 :]}"
    return len(json.dumps(steps)) < size


class Conversation:
    def __init__(self, brief: str) -> None:
        self._opening: list[Message] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": brief}]
        self._steps: list[Step] = []
        self._calls = 0
        self._bad_replies = 0
        self._owes_a_command = False  # The model has written a call that was not run, and nothing has run since.

    def _next_message(self) -> Message:
        while True:
            try:
                return ask(self._opening + [message for step in self._steps for message in step])
            except ContextFull as full:
                if not make_room(self._steps):
                    sys.exit(str(full))
                print("[the model's context is full, so old output is dropped]", flush=True)

    def step(self) -> bool:
        """Ask the model and act on its reply. Return whether it has said that the task is done."""
        message = self._next_message()
        text, calls = text_of(message), message.get("tool_calls")
        print(text, flush=True)
        said = THINKING.sub("", text).strip()
        if calls:
            self._run_calls(text, calls if isinstance(calls, list) else [calls])
        # A model that can call tools uses code blocks to explain, as in its summary.
        elif (block := _BLOCK.search(said)) and not self._calls:
            self._acted([{"role": "assistant", "content": text}, {"role": "user", "content": shell(block[1])}])
        elif not said:
            self._ask_again("(no reply)", "is empty", "Go on with the task. If it is done, give a short summary.")
        elif holds_a_call(said, OFFERED) or _BLOCK.fullmatch(said) or self._owes_a_command:
            self._owes_a_command = True
            how = "with the `shell` tool" if self._calls else "in one ```sh code block"
            self._ask_again(text, "left a tool call as text", f"Nothing was run. Give the command again, {how}.")
        else:
            return True
        return False

    def _run_calls(self, text: str, calls: list[Any]) -> None:
        ran = [call_tool(call, f"call{self._calls + at:05}") for at, call in enumerate(calls)]
        self._calls += len(calls)
        asking = {"role": "assistant", "content": text, "tool_calls": [call for call, _ in ran]}
        self._acted([asking, *(result for _, result in ran)])

    def _acted(self, step: Step) -> None:
        self._steps.append(step)
        self._bad_replies, self._owes_a_command = 0, False

    def _ask_again(self, text: str, fault: str, advice: str) -> None:
        self._bad_replies += 1
        if self._bad_replies == MAX_BAD_REPLIES:
            sys.exit(f"the model's reply {fault}, and asking again did not help")
        complaint = f"Your reply {fault}. {advice}"
        self._steps.append([{"role": "assistant", "content": text}, {"role": "user", "content": complaint}])


def main(brief_file: str) -> None:
    with open(brief_file, encoding="utf-8") as brief:
        conversation = Conversation(brief.read())
    steps = setting("SORDINO_MAX_STEPS", 50)
    for _ in range(steps):
        if conversation.step():
            return
    sys.exit(f"the model was not done after {steps} steps")


if __name__ == "__main__":
    main(sys.argv[1])
