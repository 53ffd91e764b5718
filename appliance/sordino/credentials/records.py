"""Keeps credentials out of records, which can never be erased, and masks those that older records hold."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._verify.records import Record
from ..errors import SordinoError
from .patterns import is_chosen
from .readings import unescaped
from .search import SHORTEST, credentials_in
from .values import Values, is_secret_name, masked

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


def place_of_credential(value: Any, env: Mapping[str, str] | None = None) -> Place | None:
    """Return where in a record, or a part of one, the first credential is. A secret from `env` counts as one."""
    secrets = Values(
        each for name, each in (env or {}).items() if len(each) >= SHORTEST and is_secret_name(name) and is_chosen(each)
    )

    def is_refused(text: str) -> bool:
        return holds_credential(text) or secrets.occur_in(text)

    strings = list(_strings(value, ()))
    if not is_refused("\n".join(text for _, text in strings)):  # One search is much quicker than one for each.
        return None
    return next((place for place, text in strings if is_refused(text)), None)


def field_name(place: Place) -> str:
    """Return a place as `gates[2].run`, counting from 1."""
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")


def refusal(what: str, place: Place = ()) -> str:
    """Return why `what` is refused and what to do, without the value."""
    last = next((part for part in reversed(place) if isinstance(part, str)), "")
    remedy = _REMEDIES.get(last, "Leave it out")
    return f"{what} holds a credential, and would go into the log, which can never be erased. {remedy}."


def refuse_credentials(value: Any, whose: str, env: Mapping[str, str] | None = None) -> None:
    """Raise if a text, or any text inside a record, holds a credential."""
    if (place := place_of_credential(value, env)) is not None:
        raise SordinoError(refusal(f"`{field_name(place)}` of {whose}" if place else whose, place))


def masked_value(value: Any, *known: Values) -> Any:
    """Return a copy of a JSON value in which every text is masked."""
    if isinstance(value, str):
        return masked(value, *known) if len(value) >= 3 else value
    if isinstance(value, list):
        return [masked_value(item, *known) for item in value]
    if isinstance(value, dict):
        return {name: item if name in _GENERATED else masked_value(item, *known) for name, item in value.items()}
    return value


def masked_record(record: Record) -> Record:
    """Return the record for display. The result is for reading only: its digests and signatures may no longer fit."""
    if record["type"] in WITH_FREE_TEXT and place_of_credential(record) is not None:
        return dict(masked_value(record))
    return record
