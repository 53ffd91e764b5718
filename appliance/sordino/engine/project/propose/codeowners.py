"""Writes the policy that a CODEOWNERS file implies, in GitHub's or GitLab's format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from sordino.config.fields import Pattern
from sordino.config.spelling import write_pattern

from .config_text import as_yaml
from .folder import Repository

POLICY_NAME = "sordino-policy.yaml"
_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
_SECTION = re.compile(r"(?P<optional>\^)?\[[^\]]+\](?:\[(?P<count>\d{1,2})\])?(?P<owners>(?:\s.*)?)")
_PEOPLE = """\
# Fill in each person who may approve: their name, the line from their SSH public key, and their roles from below.
# people:
#   NAME: {key: "ssh-ed25519 ...", roles: [ROLE]}
"""


@dataclass
class Ownership:
    """What a CODEOWNERS file says."""

    file: str
    # The patterns that each group of owners must approve, by those owners and how many of them it takes.
    paths: dict[tuple[tuple[str, ...], int], list[str]] = field(default_factory=dict)
    skipped: list[int] = field(default_factory=list)  # The numbers of the lines that no approval rule can express.


def _patterns(written: str) -> list[str]:
    """Return Sordino's patterns for one of a CODEOWNERS file, or none if it cannot be expressed."""
    name = re.sub(r"\\([ #])", r"\1", written)
    if name.startswith("!") or "[" in name:
        return []
    if name in ("*", "/"):
        return ["**"]
    path = name.strip("/")
    if "/" not in name.rstrip("/"):
        path = f"**/{path}"
    # One that matches a folder covers what is below it, except that `docs/*` means only the files directly in docs.
    is_literal = "*" not in path and "?" not in path
    if not (is_literal or path.endswith(("/*", "/**"))) or name.endswith("*/"):
        path += "/**"
    try:
        return [write_pattern(TypeAdapter(Pattern).validate_python(path))]
    except ValidationError:
        return []


def _owners(text: str) -> tuple[str, ...]:
    return tuple(sorted({word for word in text.partition("#")[0].split() if "@" in word and word.isprintable()}))


def read_ownership(repository: Repository) -> Ownership | None:
    """Return what the repository's CODEOWNERS file says, or None if it has none that names an owner."""
    file = next((place for place in _PLACES if place in repository.modes), None)
    if file is None:
        return None
    ownership = Ownership(file)
    default_owners: tuple[str, ...] = ()
    count = 1
    for number, line in enumerate(map(str.strip, repository.text(file).split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if section := _SECTION.fullmatch(line):
            default_owners = _owners(section["owners"])
            count = 0 if section["optional"] else max(1, int(section["count"] or 1))
            continue
        written, *rest = re.split(r"(?<!\\)\s+", line, maxsplit=1)
        owners = _owners("".join(rest)) or default_owners
        patterns = _patterns(written)
        if not (owners and patterns):
            ownership.skipped.append(number)
        elif count:
            ownership.paths.setdefault((owners, count), []).extend(patterns)
    return ownership if ownership.paths else None


def _role_names(ownership: Ownership) -> dict[tuple[str, ...], str]:
    """Return a role for each group of owners, since any one of a line's owners may approve."""
    roles: dict[tuple[str, ...], str] = {}
    for owners, _ in ownership.paths:
        words = (re.sub(r"[^A-Za-z0-9]+", "-", owner).strip("-") or "owner" for owner in owners)
        name = "-or-".join(words)[:80]
        roles.setdefault(owners, f"{name}-{len(roles)}" if name in roles.values() else name)
    return roles


def _lines(ownership: Ownership) -> Iterator[str]:
    yield f"# Made from {ownership.file}. There the last line that matches a file decides. Here every rule that matches"
    yield "# applies, so a file under two rules needs both approvals. Narrow the wider rule if that is too strict."
    if ownership.skipped:
        numbers = ", ".join(map(str, ownership.skipped[:50]))
        yield f"# These lines of it have no owner, or a pattern that cannot be written here: {numbers}."
    yield ""
    yield _PEOPLE
    roles = _role_names(ownership)
    yield "roles:"
    for owners, role in roles.items():
        yield f"  {as_yaml(role)}: {{may: [approve]}}  # {' '.join(owners)}"
    yield "\napprovals:"
    for (owners, count), paths in ownership.paths.items():
        yield f"  - paths: {as_yaml(list(dict.fromkeys(paths)))}"
        yield f"    role: {as_yaml(roles[owners])}"
        if count > 1:
            yield f"    count: {count}"


def policy_text(ownership: Ownership) -> str:
    """Return the policy. It lists no people, since a CODEOWNERS file has no keys."""
    return "\n".join(_lines(ownership)) + "\n"
