"""The command line, environment and files that start an agent."""

import json
import re
from dataclasses import dataclass

from sordino.config.plan import Task
from sordino.sandbox.launcher import DOOR_PORT
from sordino.sandbox.mounts import HOME, INSIDE

from .catalog import COMMAND, Agent

MAX_ARGUMENT = (128 << 10) - 1  # Linux's bound on one argument.
BRIEF_FILE = f"{INSIDE}/brief.md"
POINTER = "Your task is in the file {}. Read all of that file, then do what it says."
_LONGEST_TEXT = MAX_ARGUMENT - 4096  # An adapter may put words of its own around it.
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_QUOTING = (".json", ".jsonc", ".toml", ".yaml", ".yml")  # All read JSON's escapes between double quotes.
_FEED = 'file=$1; shift; exec "$@" <"$file"'


@dataclass(frozen=True)
class Invocation:
    argv: list[str]
    env: dict[str, str]
    files: dict[str, bytes]

    @property
    def fits(self) -> bool:
        return all(len(word.encode(errors="replace")) <= MAX_ARGUMENT for word in self.argv)


def invocation(agent: Agent, task: Task, told: str, model: str | None, token: str, port: int = DOOR_PORT) -> Invocation:
    door = f"http://127.0.0.1:{port}"
    values = {"prompt": task.prompt, "brief": told}
    values |= {"prompt_file": f"{INSIDE}/prompt.md", "brief_file": BRIEF_FILE}
    files = {values["prompt_file"]: task.prompt.encode(), values["brief_file"]: told.encode()}
    env: dict[str, str] = {}
    if model is not None:
        env |= {"OPENAI_BASE_URL": f"{door}/v1", "OPENAI_API_KEY": token, "SORDINO_MODEL": model}
        env |= {"ANTHROPIC_BASE_URL": door, "ANTHROPIC_API_KEY": token}
    if agent.adapter != COMMAND:  # A user's own command is often a script, where other braces mean something.
        values |= {"model": str(model), "token": token, "timeout": str(task.timeout), "home": HOME}
        values |= {"root_url": door, "base_url": f"{door}/v1", "timeout_ms": str(task.timeout * 1000)}
    if agent.script:
        values["script"] = f"{INSIDE}/agent.py"
        files[values["script"]] = agent.script.read_bytes()
    recipe = agent.recipe
    follows = agent.adapter != COMMAND and not recipe.internal  # Only a model can follow an instruction.
    short = values | _pointers(values) if follows else values
    argv = [agent.program, *(_fill(word, short) for word in recipe.args)]
    argv += [_fill(word, values) for word in agent.settings.args]
    if recipe.stdin:
        argv = ["/bin/sh", "-c", _FEED, "agent", _fill(recipe.stdin, values), *argv]
    chosen = {name: value for name, value in agent.settings.env.items() if name not in env}
    env |= {name: _fill(value, short) for name, value in recipe.env.items()} | chosen
    escaped = {name: json.dumps(value, ensure_ascii=False)[1:-1] for name, value in values.items() if recipe.files}
    for name, text in recipe.files.items():
        files[f"{HOME}/{name}"] = _fill(text, escaped if name.endswith(_QUOTING) else values).encode()
    return Invocation(argv, env, files)


def _pointers(values: dict[str, str]) -> dict[str, str]:
    """What stands in for a text that no argument can hold."""
    long = (name for name in ("brief", "prompt") if len(values[name].encode()) > _LONGEST_TEXT)
    return {name: POINTER.format(values[f"{name}_file"]) for name in long}


def _fill(template: str, values: dict[str, str]) -> str:
    """In one pass, so that braces in a prompt stay braces."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)
