"""Finds the secret values in a recorded `sordino.yaml`."""

from collections.abc import Iterator

from .env import env_values
from .search import credentials_in_arguments


def _entries(value: object, seen: set[int]) -> Iterator[tuple[str, object]]:
    """Yield every key in a YAML document with its value, at any depth. An alias is followed once."""
    if isinstance(value, (dict, list)) and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, dict):
            yield from value.items()
        parts = value.values() if isinstance(value, dict) else value
        for part in parts:
            yield from _entries(part, seen)


class ConfigSecrets:
    """The secret values in a config's text.

    The config is not validated, so this also reads one that a later release refuses.
    """

    def __init__(self, text: str) -> None:
        self.has_env = False
        self.env: set[str] = set()
        self.credentials: set[str] = set()  # Those that are recognised only when an agent's arguments are joined.
        if not any(word in text for word in ("env", "args", "command")):
            return
        import yaml  # Imported here, because most commands that show a run do not need it.

        try:
            document = yaml.load(text, yaml.BaseLoader)  # It makes only strings, lists and mappings.
        except (yaml.YAMLError, RecursionError):
            self.has_env = "env" in text
            return
        for key, value in _entries(document, set()):
            if key == "env":
                for name, setting in _entries(value, set()):
                    if isinstance(setting, str):
                        self.has_env = True
                        self.env |= env_values({name: setting})
            elif key in ("args", "command") and isinstance(value, list):
                self.credentials |= credentials_in_arguments([word for word in value if isinstance(word, str)])
