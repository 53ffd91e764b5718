"""The control maps, and which of their controls a pack has records for. Evidence supports a control, and no more."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import Field

from sordino.config.yamlfile import Model, read_yaml
from sordino.errors import SordinoError

from .facts import Facts

MAPS = Path(__file__).parents[2] / "_policies/controls"


class Source(Model):
    where: str
    commit: str | None = None
    checked: str
    second_hand: bool


class Control(Model):
    id: str
    subject: str
    records: list[str] = Field(min_length=1)
    shows: str
    does_not_show: str


class Framework(Model):
    name: str
    oscal_prefix: str = ""  # Keeps the frameworks' identifiers apart. NIST's have none, so they match its catalogue.
    scope: str
    sources: list[Source] = Field(min_length=1)
    controls: list[Control] = Field(min_length=1)


@dataclass(frozen=True)
class Support:
    framework: Framework
    control: Control
    counts: dict[str, int]  # Of the control's record types, only those that the pack has.


@cache
def frameworks() -> tuple[Framework, ...]:
    paths = sorted(MAPS.glob("*.yaml"))
    if not paths:
        raise SordinoError(f"there are no control maps in {MAPS}. Install Sordino again.")
    return tuple(read_yaml(path).parse(Framework) for path in paths)


def supported(facts: Facts) -> list[Support]:
    """Return the controls for which the pack has at least one record."""
    present = facts.summary["record_types"]
    return [
        Support(framework, control, counts)
        for framework in frameworks()
        for control in framework.controls
        if (counts := {kind: present[kind] for kind in control.records if present.get(kind)})
    ]


def rows(facts: Facts) -> list[tuple[str, str, str, str, int]]:
    """Return the report's rows: framework, control, what the evidence shows, its record types here, and their count."""
    return [
        (
            found.framework.name,
            found.control.id,
            found.control.shows,
            ", ".join(found.counts),
            sum(found.counts.values()),
        )
        for found in supported(facts)
    ]
