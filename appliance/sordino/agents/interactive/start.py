"""The arguments, variables and files with which an agent starts for one attempt of a chat."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sordino.agents.adapter import SETTINGS_SUFFIXES, ChatForm
from sordino.agents.catalog import COMMAND, Agent, selectable_adapters
from sordino.agents.invocation import fill_file
from sordino.errors import SordinoError
from sordino.sandbox.mounts import HOME, INSIDE

from . import settings

INSTRUCTIONS_FILE = f"{INSIDE}/instructions.md"


@dataclass(frozen=True)
class ChatStart:
    """How one attempt of a chat begins."""

    repo: Path  # Where the sandbox has its checkout.
    instructions: str  # What the agent is to know throughout.
    resumes: bool  # The agent's folders hold an earlier conversation.
    has_message: bool  # The brief is to be sent as the first message.
    brought: Mapping[str, str]

    @property
    def values(self) -> dict[str, str]:
        """The placeholders that only a chat has."""
        return {"repo": str(self.repo), "instructions": self.instructions, "instructions_file": INSTRUCTIONS_FILE}


def require_chat_form(agent: Agent) -> None:
    """Raise unless the agent can be opened on a terminal."""
    if agent.adapter != COMMAND and agent.recipe.chat is None:
        able = [name for name, (recipe, _) in selectable_adapters().items() if recipe.chat]
        remedy = f"These have one: {', '.join(able)}. Or add `chat` to its adapter."
        raise SordinoError(f"the agent `{agent.name}` has no interactive form. {remedy}")


def form_of(agent: Agent) -> ChatForm:
    """Return the agent's interactive form. A `command` has an empty one."""
    return agent.recipe.chat or ChatForm()


def for_chat(agent: Agent, start: ChatStart) -> Agent:
    """Return the agent with the recipe that opens its own interface. One that is a `command` stays as it is."""
    form = agent.recipe.chat
    if form is None:
        return agent
    args = [*form.args, *(form.resume_args if start.resumes else ()), *(form.message_args if start.has_message else ())]
    recipe = agent.recipe.model_copy(update={"args": args, "stdin": None, "env": agent.recipe.env | form.env})
    return replace(agent, recipe=recipe, values=start.values)


def chat_files(agent: Agent, start: ChatStart, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return a job's files with the form's and the user's. Where they meet, the adapter's settings win."""
    values = start.values | {"home": HOME}
    own = {name: fill_file(name, text, values) for name, text in form_of(agent).files.items()}
    result = {**files, INSTRUCTIONS_FILE: start.instructions.encode()}
    for name, text in (*own.items(), *start.brought.items()):
        path = f"{HOME}/{name}"
        result[path] = (_joined(name, text, result[path].decode()) if path in result else text).encode()
    return result


def _joined(name: str, weaker: str, stronger: str) -> str:
    if not name.endswith(SETTINGS_SUFFIXES):
        return f"{weaker.rstrip()}\n\n{stronger}"
    try:
        return settings.as_text(name, settings.merged(settings.parse(name, weaker), settings.parse(name, stronger)))
    except ValueError as error:
        raise SordinoError(f"the adapter's file {name} cannot be merged: {error}. Correct the adapter.") from None
