"""Copies the part of the developer's Cargo config that says where crates come from, and no token.

Cargo keeps its cache by each registry's URL. Where a site replaces crates.io, a sandbox finds nothing in that cache
unless it has the same replacement.
"""

import json
import os
import tomllib
from pathlib import Path

# Cargo reads this from every folder above the project, so it applies whatever CARGO_HOME is.
TARGET = "/.cargo/config.toml"
_KEPT = {"source": ("replace-with", "registry", "directory", "local-registry"), "registries": ("index",)}
_FOLDERS = ("directory", "local-registry")


def _read(home: Path) -> dict[str, object]:
    for name in ("config", "config.toml"):  # In the order in which Cargo looks.
        if os.path.isfile(home / name):
            try:
                return tomllib.loads((home / name).read_text())
            except (ValueError, OSError):
                return {}  # Cargo does not start on the host either, and says why.
    return {}


def _kept_lines(table: dict[str, object], keys: tuple[str, ...], home: Path) -> list[str]:
    lines = []
    for key in keys:
        value = table.get(key)
        if not isinstance(value, str):
            continue
        if key in _FOLDERS:
            value = str(home.parent / value)
        elif "@" in value or "?" in value:  # A URL with a password or a token.
            continue
        lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}\n")
    return lines


def source_settings() -> str:
    """Return the sources and registries of the developer's config as TOML, or nothing if it has none."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo").absolute()
    config = _read(home)
    text = ""
    for section, keys in _KEPT.items():
        tables = config.get(section)
        for name, table in tables.items() if isinstance(tables, dict) else ():
            if isinstance(table, dict) and (lines := _kept_lines(table, keys, home)):
                text += f"[{section}.{json.dumps(name, ensure_ascii=False)}]\n{''.join(lines)}"
    return text
