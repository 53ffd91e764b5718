"""Keeps credentials out of records, which can never be erased, and masks those that older records hold."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from sordino._verify.records import Record
from sordino.errors import SordinoError

from .env import env_secrets
from .readings import unescaped
from .search import credentials_in
from .values import Values, masked

R = TypeVar("R", bound=Record)
Place = tuple[str | int, ...]
# The types of record that hold words of a user's or an agent's choosing.
WITH_FREE_TEXT = frozenset(
    ("run.started", "run.resumed", "task.planned", "approval.signed", "policy.adopted", "policy.decided", "landed")
)
# Random text that Sordino or ssh-keygen made, which holds no secret and could match a pattern by chance.
_GENERATED = {"signature", "signatures", "mac", "prev"}
_COMMAND = "Put the value in `env` in sordino.yaml, and write $NAME in the command"
_REMEDIES = {
    "run": _COMMAND,
    "url": "Take it out of the URL. An endpoint's key goes in the variable that `api_key_env` names",
    "allow": "Write the entry as sha256:HEX, from: printf %s VALUE | sha256sum",
    "title": "Leave it out of the title, which is also the commit's message",
}


class Found(NamedTuple):
    place: Place
    hint: str  # Which word it is, without giving it away.


def _strings(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _strings(item, (*place, at))
    elif isinstance(value, dict):
        for name, item in value.items():
            if name not in _GENERATED:
                yield place, name
                yield from _strings(item, (*place, name))


def holds_credential(text: str) -> bool:
    return bool(credentials_in(unescaped(text)))


def find_credential(value: Any, env: Mapping[str, str] | None = None) -> Found | None:
    """Return the first credential in a record, or a part of one. A secret from `env` counts as one."""
    secrets = Values(env_secrets(env or {}))

    def hint(text: str) -> str | None:
        from_env = next(secrets.found_in(text), None)
        word = from_env or min(credentials_in(unescaped(text)), default=None)
        if word is None:
            return None
        return f"the {len(word)} characters that start with `{word[:2]}`{', as in `env`' if from_env else ''}"

    strings = list(_strings(value, ()))
    if not hint("\n".join(text for _, text in strings)):  # One search is much quicker than one for each.
        return None
    return next((Found(place, words) for place, text in strings if (words := hint(text))), None)


def place_of_credential(value: Any, env: Mapping[str, str] | None = None) -> Place | None:
    found = find_credential(value, env)
    return found.place if found else None


def field_name(place: Place) -> str:
    """Return a place as `gates[2].run`, counting from 1."""
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")


def refusal(what: str, found: Found) -> str:
    """Return why `what` is refused and what to do, without the value."""
    last = next((part for part in reversed(found.place) if isinstance(part, str)), "")
    remedy = _REMEDIES.get(last, "Leave it out")
    problem = f"{what} holds a credential ({found.hint}), and would go into the log, which can never be erased"
    return f"{problem}. {remedy}."


def refuse_credentials(value: Any, whose: str, env: Mapping[str, str] | None = None) -> None:
    """Raise if a text, or any text inside a record, holds a credential."""
    if found := find_credential(value, env):
        raise SordinoError(refusal(f"`{field_name(found.place)}` of {whose}" if found.place else whose, found))


def masked_value(value: Any, *known: Values) -> Any:
    """Return a copy of a JSON value in which every text is masked."""
    if isinstance(value, str):
        return masked(value, *known) if len(value) >= 3 else value
    if isinstance(value, list):
        return [masked_value(item, *known) for item in value]
    if isinstance(value, dict):
        return {name: item if name in _GENERATED else masked_value(item, *known) for name, item in value.items()}
    return value


def masked_record(record: R) -> R:
    """Return the record for display. The result is for reading only: its digests and signatures may no longer fit."""
    if record["type"] in WITH_FREE_TEXT and place_of_credential(record) is not None:
        copy: R = masked_value(record)
        return copy
    return record
