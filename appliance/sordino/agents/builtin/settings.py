"""What the agent is told through its environment."""

import os
from typing import NamedTuple


class Failure(Exception):
    """The work cannot go on. The message says why."""


class Settings(NamedTuple):
    context: int = 0  # In tokens, or 0 if the endpoint states no size.
    max_tokens: int = 0
    max_steps: int = 50
    command_seconds: int = 600
    offers_tools: bool = True
    effort: str = ""

    def characters(self, most: int) -> int:
        """Return how long one piece of the conversation may be: about a third of the context, up to `most`."""
        return min(most, self.context or most)


def _number(name: str, default: int) -> int:
    written = os.environ.get(name) or str(default)
    if not written.isdecimal():
        raise Failure(f"{name} is `{written}`. Set it to a whole number, with no separators, in the agent's `env`")
    return int(written)


def read_settings() -> Settings:
    default = Settings()
    return Settings(
        context=_number("SORDINO_CONTEXT", default.context),
        max_tokens=_number("SORDINO_MAX_TOKENS", default.max_tokens),
        max_steps=_number("SORDINO_MAX_STEPS", default.max_steps),
        command_seconds=_number("SORDINO_COMMAND_TIMEOUT", default.command_seconds),
        offers_tools=os.environ.get("SORDINO_TOOLS") != "off",
        effort=os.environ.get("SORDINO_EFFORT", ""),
    )
