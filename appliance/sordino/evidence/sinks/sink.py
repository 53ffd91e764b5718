"""What a store must do to be a sink, and the table of kinds."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from typing import Protocol

from sordino.config.hooks import hookimpl, offered
from sordino.config.profile import Profile
from sordino.config.remotes import SinkSettings
from sordino.config.yamlfile import suggest
from sordino.errors import SordinoError, needing_extra
from sordino.gateway.destination import Destination, admit_endpoint

MAX_OBJECT = 256 << 20


class Sink(Protocol):
    """Names are relative, with slashes. A failure raises SordinoError or OSError."""

    def create(self, name: str, data: bytes) -> bool:
        """Stores it whole and durably. False, with nothing changed, if the name is taken."""

    def read(self, name: str) -> bytes | None: ...

    def names(self, folder: str) -> list[str]:
        """The last part of each name in it."""

    def lock(self, name: str, until: datetime) -> None:
        """Returns once the store confirms that nobody can remove this before then."""

    def remove(self, name: str) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Entry:
    """One sink of the site's profile."""

    profile: Profile
    name: str

    @property
    def settings(self) -> SinkSettings:
        return self.profile.settings.sinks[self.name]

    def error(self, key: str, message: str) -> SordinoError:
        place = ("sinks", self.name, key) if key in self.settings.model_fields_set else ("sinks", self.name)
        return self.profile.document.error(place, message)

    def takes(self, needed: str, optional: str = "") -> None:
        """Refuses a key that this kind would ignore."""
        given = self.settings.model_dump(exclude={"kind", "path"}, exclude_defaults=True).keys()
        for key in sorted(set(needed.split()) - given):
            raise self.error(key, f"a sink of kind {self.settings.kind} needs `{key}`. Add it: see docs/sinks.md.")
        for key in sorted(given - {*needed.split(), *optional.split()}):
            raise self.error(key, f"a sink of kind {self.settings.kind} has no `{key}`. Remove it.")

    def destination(self) -> Destination:
        assert self.settings.server
        try:
            return admit_endpoint(self.profile, self.settings.server.anchored(self.profile.folder))
        except SordinoError as error:
            raise self.error("server", str(error)) from None

    def secret(self) -> str:
        if not (secret := os.environ.get(variable := str(self.settings.secret_env), "").strip()):
            raise self.error("secret_env", f"${variable} is not set. Export the sink's secret in it.")
        return secret

    def open(self) -> Sink:
        if (kind := self.settings.kind) not in (kinds := offered("sinks", __name__)):
            raise self.error("kind", f"there is no kind of sink `{kind}`. {suggest(kind, sorted(kinds))}")
        sink: Sink = kinds[kind](self)
        return sink


def _shipped(kind: str) -> Callable[[Entry], Sink]:
    def make(entry: Entry) -> Sink:
        with needing_extra(kind, f"the sink {entry.name}"):
            sink: Sink = import_module(f".{kind}", __package__).Store(entry)
        return sink

    return make


@hookimpl
def sordino_sinks() -> dict[str, Callable[[Entry], Sink]]:
    return {kind: _shipped(kind) for kind in ("folder", "s3", "gcs", "azure")}


def entries(profile: Profile, wanted: list[str] | None = None) -> list[Entry]:
    known = list(profile.settings.sinks)
    for name in set(wanted or ()).difference(known):
        remedy = suggest(name, known) if known else "Add `sinks` to it, or name it in SORDINO_PROFILE."
        raise SordinoError(f"the site's profile has no sink `{name}`. {remedy}")
    return [Entry(profile, name) for name in dict.fromkeys(wanted or known)]


def destinations(profile: Profile) -> list[Destination]:
    return [entry.destination() for entry in entries(profile) if entry.settings.server]
