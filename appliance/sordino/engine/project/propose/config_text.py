"""Writes a proposal as the text of a first sordino.yaml."""

import json
import re
from collections.abc import Iterator, Sequence

from sordino.config.remotes import Endpoint

from .proposal import Item, Proposal

_AGENTS = """\
# agents:                   # The first is the default. With none, the built-in agent is used.
#   coder: {adapter: aider}
#   shell: {command: [sh, -c, "{prompt}"]}
"""
_SETUP = """\
# How the dependencies are installed. With no mirror, what you have installed is used until they change.
setup:"""
_GATES = "# A change lands only if every gate exits 0 on it, in a sandbox with no network. Try them: sordino check"
_PATHS = """\
# A gate with `paths` is skipped for a change to none of them. Each list leaves out only the projects that the
# gate's own does not seem to refer to. Check the lists, and add to them any new top-level name that has no dot."""
_NEEDS_NO_QUOTES = re.compile(r"(?!(?:null|true|false|yes|no|on|off)$)[A-Za-z_.][\w./*-]*", re.ASCII | re.IGNORECASE)
_NEEDS_NONE_ON_ITS_LINE = re.compile(r"[A-Za-z.][\w./*=~&$()'\"\[\] -]* [\w./*=~'\"-]+", re.ASCII)


def as_yaml(value: str | Sequence[str]) -> str:
    """Return a text, or a list of them, as YAML on one line."""
    if not isinstance(value, str):
        return f"[{', '.join(map(as_yaml, value))}]"
    if _NEEDS_NO_QUOTES.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())


def _items(items: Sequence[Item]) -> Iterator[str]:
    title = ""
    for item in items:
        if item.title != title:
            title = item.title
            yield f"  # {title}"
        start = "  # " if item.is_comment else "  "
        for position, (key, value) in enumerate(item.settings.items()):
            is_bare = isinstance(value, str) and _NEEDS_NONE_ON_ITS_LINE.fullmatch(value)
            yield f"{start}{'  ' if position else '- '}{key}: {value if is_bare else as_yaml(value)}"


def config_text(proposal: Proposal, endpoint: Endpoint | None) -> str:
    """Return the file's text. A part that has nothing to say is shown as a comment."""
    url, model = (endpoint.url, endpoint.model) if endpoint else ("http://127.0.0.1:8080/v1", "my-model")
    off = "" if endpoint else "# "
    lines = [f"{off}endpoints:", f"{off}  local: {{url: {as_yaml(url)}, model: {as_yaml(model)}}}", "", _AGENTS]
    if proposal.setup:
        lines += [_SETUP, *_items(proposal.setup), ""]
    lines.append(_GATES)
    if any("paths" in gate.settings for gate in proposal.gates):
        lines.append(_PATHS)
    lines.append("# gates:" if all(gate.is_comment for gate in proposal.gates) else "gates:")
    lines += _items(proposal.gates) if proposal.gates else ["#   - {name: tests, run: make test}"]
    if proposal.mounts:
        lines += ["", "# Generated files that agents and gates may read.", f"mounts: {as_yaml(proposal.mounts)}"]
    return "\n".join(lines) + "\n"
