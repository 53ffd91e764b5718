"""Reads, merges and writes an agent's files of settings, in JSON, TOML or YAML."""

import json
import re
from typing import Any

from sordino.config.yamlfile import Document, parse_yaml
from sordino.errors import SordinoError

Settings = dict[str, Any]

_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = _STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)"  # Several agents allow these in JSON, and a comma at the end.
_LAST_COMMA = _STRING + r"|,(?=\s*+[]}])"


def parse(name: str, text: str) -> Settings:
    """Return the settings in a file of this name. Raises ValueError, whose message holds nothing of the text."""
    try:
        if name.endswith(".toml"):
            import tomllib  # Only some chats need it.

            found = tomllib.loads(text)
        elif name.endswith((".yaml", ".yml")):
            found = parse_yaml(Document(name, text)).data or {}
        else:
            for pattern in (_COMMENT, _LAST_COMMA):
                text = re.sub(pattern, r"\1", text, flags=re.DOTALL)
            found = json.loads(text)
        # A date becomes text, and what cannot be written again is refused.
        settings = json.loads(json.dumps(found, default=str, allow_nan=False, ensure_ascii=False).encode())
    except (ValueError, RecursionError, SordinoError):
        raise ValueError("its syntax is wrong") from None
    if not isinstance(settings, dict):
        raise ValueError("it is not a table of settings")
    return settings


def merged(weaker: Settings, stronger: Settings) -> Settings:
    """Return both together. Tables and lists are joined, and of any other two values the stronger one stays."""
    result = dict(weaker)
    for key, value in stronger.items():
        old = result.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            result[key] = merged(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            result[key] = [*(each for each in old if each not in value), *value]
        else:
            result[key] = value
    return result


def as_text(name: str, settings: Settings) -> str:
    if name.endswith(".toml"):
        return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in settings.items())
    return json.dumps(settings, ensure_ascii=False, indent=1) + "\n"  # It is YAML too.


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
