"""An agent's interactive form: the way to start it for a chat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

from sordino.errors import SordinoError

from .catalog import COMMAND, Agent, selectable_adapters


class Brought(TypedDict):
    """The user's own files that an agent is given for a chat."""

    files: dict[str, str]  # By path from the home folder.
    left_out: list[str]  # What could not be brought in, each with the reason.


@dataclass(frozen=True)
class ChatStart:
    """How one attempt of a chat begins."""

    repo: Path  # Where the sandbox has its checkout.
    resumes: bool  # The agent's folders hold an earlier conversation.
    has_message: bool  # The brief is to be sent as the first message.
    brought: Mapping[str, str]


def require_chat_form(agent: Agent) -> None:
    """Raise unless the agent can be opened on a terminal."""
    if agent.adapter != COMMAND and agent.recipe.chat is None:
        able = [name for name, (recipe, _) in selectable_adapters().items() if recipe.chat]
        remedy = f"These have one: {', '.join(able)}. Or add `chat` to its adapter."
        raise SordinoError(f"the agent `{agent.name}` has no interactive form. {remedy}")


def conversation_folders(agent: Agent) -> list[str]:
    """Return the folders in the agent's home that are kept from one attempt to the next."""
    return agent.recipe.chat.keep if agent.recipe.chat else []


def bring(agent: Agent, names: Sequence[str]) -> Brought:
    """Read the user's own instructions or settings for this agent."""
    if names:
        raise SordinoError(f"the adapter of `{agent.name}` has nothing to bring in as `{names[0]}`. Leave out --with.")
    return {"files": {}, "left_out": []}


def for_chat(agent: Agent, start: ChatStart) -> Agent:
    """Return the agent with the recipe that opens its own interface. One that is a `command` stays as it is."""
    form = agent.recipe.chat
    if form is None:
        return agent
    args = [*form.args, *(form.resume_args if start.resumes else ()), *(form.message_args if start.has_message else ())]
    return replace(agent, recipe=agent.recipe.model_copy(update={"args": args, "stdin": None}))
