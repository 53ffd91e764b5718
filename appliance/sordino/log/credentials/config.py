"""The secret values in a recorded `sordino.yaml`."""

from collections.abc import Iterator
from typing import Any

from .env import env_values
from .search import credentials_in_arguments


def _entries(value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Yield every key in a document with its value. An alias is followed once."""
    if isinstance(value, (dict, list)) and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, dict):
            yield from value.items()
        parts = value.values() if isinstance(value, dict) else value
        for part in parts:
            yield from _entries(part, seen)


class ConfigSecrets:
    """The secret values in a config's text. It checks nothing, so it can read one that a later release refuses."""

    def __init__(self, text: str) -> None:
        self.has_env = False
        self.env: set[str] = set()
        self.credentials: set[str] = set()  # Those that show only once an agent's arguments are a command line.
        if not any(word in text for word in ("env", "args", "command")):
            return
        import yaml  # Most commands that show a run need it for nothing else.

        try:
            document = yaml.load(text, yaml.BaseLoader)  # It makes only strings, lists and mappings.
        except (yaml.YAMLError, RecursionError):
            self.has_env = "env" in text
            return
        for key, value in _entries(document, set()):
            if key == "env":
                for name, each in _entries(value, set()):
                    if isinstance(each, str):
                        self.has_env = True
                        self.env |= env_values({name: each})
            elif key in ("args", "command") and isinstance(value, list):
                self.credentials |= credentials_in_arguments([word for word in value if isinstance(word, str)])
