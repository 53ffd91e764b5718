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
    """A store of named objects. Names are relative, with slashes. A failure raises SordinoError or OSError."""

    def create(self, name: str, data: bytes) -> bool:
        """Store an object whole and durably. Return False, with nothing changed, if the name is taken."""

    def read(self, name: str) -> bytes | None: ...

    def names(self, folder: str) -> list[str]:
        """Return the last part of each name in a folder."""

    def lock(self, name: str, until: datetime) -> None:
        """Return once the store confirms that nobody can remove this object before then."""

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
        """Raise if the sink lacks a key in `needed`, or has one that is in neither list. Spaces separate the keys."""
        given = self.settings.model_dump(exclude={"kind", "path"}, exclude_defaults=True).keys()
        if missing := set(needed.split()) - given:
            key = min(missing)
            raise self.error(key, f"a sink of kind {self.settings.kind} needs `{key}`. Add it: see docs/sinks.md.")
        if extra := given - {*needed.split(), *optional.split()}:
            key = min(extra)
            raise self.error(key, f"a sink of kind {self.settings.kind} has no `{key}`. Remove it.")

    def destination(self) -> Destination:
        assert self.settings.server
        try:
            return admit_endpoint(self.profile, self.settings.server.with_absolute_paths(self.profile.folder))
        except SordinoError as error:
            raise self.error("server", str(error)) from None

    def secret(self) -> str:
        variable = str(self.settings.secret_env)
        secret = os.environ.get(variable, "").strip()
        if not secret:
            raise self.error("secret_env", f"${variable} is not set. Export the sink's secret in it.")
        return secret

    def open(self) -> Sink:
        kind = self.settings.kind
        kinds = offered("sinks", __name__)
        if kind not in kinds:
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
    """Return the sinks of the site's profile, or only those that are `wanted`."""
    known = list(profile.settings.sinks)
    if unknown := set(wanted or ()).difference(known):
        name = min(unknown)
        remedy = suggest(name, known) if known else "Add `sinks` to it, or name it in SORDINO_PROFILE."
        raise SordinoError(f"the site's profile has no sink `{name}`. {remedy}")
    return [Entry(profile, name) for name in dict.fromkeys(wanted or known)]


def destinations(profile: Profile) -> list[Destination]:
    return [entry.destination() for entry in entries(profile) if entry.settings.server]
