"""The command line, environment and files that start an agent."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sordino.config.plan import Task
from sordino.sandbox.launcher import GATEWAY_PORT
from sordino.sandbox.mounts import HOME, INSIDE

from .adapter import SETTINGS_SUFFIXES
from .catalog import COMMAND, Agent

MAX_ARGUMENT = (128 << 10) - 1  # Linux's bound on one argument.
BRIEF_FILE = f"{INSIDE}/brief.md"
POINTER = "Your task is in the file {}. Read all of that file, then do what it says."
_LONGEST_TEXT = MAX_ARGUMENT - 4096  # An adapter may add text around it.
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_REDIRECT_STDIN = 'file=$1; shift; exec "$@" <"$file"'


@dataclass(frozen=True)
class Invocation:
    argv: list[str]
    env: dict[str, str]
    files: dict[str, bytes]

    @property
    def fits(self) -> bool:
        """Whether every argument is within Linux's length limit."""
        return fits_in_arguments(self.argv)


def fits_in_arguments(argv: Sequence[str]) -> bool:
    return all(len(word.encode(errors="replace")) <= MAX_ARGUMENT for word in argv)


def invocation(
    agent: Agent, task: Task, brief: str, model: str | None, token: str, port: int = GATEWAY_PORT
) -> Invocation:
    """Fill in the agent's adapter for one task. `port` is where the agent finds the gateway or the translator."""
    gateway = f"http://127.0.0.1:{port}"
    values = {"prompt": task.prompt, "brief": brief, **agent.values}
    values |= {"prompt_file": f"{INSIDE}/prompt.md", "brief_file": BRIEF_FILE}
    files = {values["prompt_file"]: task.prompt.encode(), values["brief_file"]: brief.encode()}
    env: dict[str, str] = {}
    if model is not None:
        env |= {"OPENAI_BASE_URL": f"{gateway}/v1", "OPENAI_API_KEY": token, "SORDINO_MODEL": model}
        env |= {"ANTHROPIC_BASE_URL": gateway, "ANTHROPIC_API_KEY": token}
    if agent.context:
        env["SORDINO_CONTEXT"] = str(agent.context)
    if agent.adapter != COMMAND:  # A user's own command is often a script, where other braces mean something.
        values |= {"model": str(model), "token": token, "timeout": str(task.timeout), "home": HOME}
        values |= {"root_url": gateway, "base_url": f"{gateway}/v1", "timeout_ms": str(task.timeout * 1000)}
    if agent.script:
        values["script"] = f"{INSIDE}/agent/{agent.script}"
        files |= {f"{INSIDE}/agent/{name}": data for name, data in agent.own_files().items()}
    recipe = agent.recipe if agent.adapter == COMMAND else agent.recipe.sized(agent.context)
    follows_instructions = agent.adapter != COMMAND and not recipe.internal  # Only a model can follow an instruction.
    argument_values = (values | _pointers(values)) if follows_instructions else values
    argv = [agent.program, *(_fill(word, argument_values) for word in recipe.args)]
    argv += [_fill(word, values) for word in agent.settings.args]
    if recipe.stdin:
        argv = ["/bin/sh", "-c", _REDIRECT_STDIN, "agent", _fill(recipe.stdin, values), *argv]
    overrides = {name: value for name, value in agent.settings.env.items() if name not in env}
    env |= {name: _fill(value, argument_values) for name, value in recipe.env.items()} | overrides
    files |= {f"{HOME}/{name}": fill_file(name, text, values).encode() for name, text in recipe.files.items()}
    return Invocation(argv, env, files)


def fill_file(name: str, template: str, values: dict[str, str]) -> str:
    """Replace the placeholders in a file. In a file of settings, each value is escaped for double quotes."""
    if name.endswith(SETTINGS_SUFFIXES):
        values = {key: json.dumps(value, ensure_ascii=False)[1:-1] for key, value in values.items()}
    return _fill(template, values)


def _pointers(values: dict[str, str]) -> dict[str, str]:
    """For each text that is too long for an argument, return an instruction to read its file."""
    too_long = (name for name in ("brief", "prompt") if len(values[name].encode()) > _LONGEST_TEXT)
    return {name: POINTER.format(values[f"{name}_file"]) for name in too_long}


def _fill(template: str, values: dict[str, str]) -> str:
    """Replace the placeholders in one pass, so that braces in a prompt stay braces."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)
