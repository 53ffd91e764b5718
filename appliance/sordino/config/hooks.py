"""The hooks through which built-in parts and plugins alike are offered. Only the site's profile can load a plugin."""

import re
import sys
import threading
from collections.abc import Mapping
from functools import cache
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from sordino._verify.policy.decisions import digest
from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.home import state_folder

from .profile import read_profile
from .project import Config
from .yamlfile import Document

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "sordino"
_registering = threading.Lock()
hookimpl, _hookspec = pluggy.HookimplMarker(GROUP), pluggy.HookspecMarker(GROUP)


class _Hooks:
    """Each returns a mapping from names to what it offers. docs/plugins.md gives their forms."""

    @_hookspec
    def sordino_adapters(self) -> None: ...
    @_hookspec
    def sordino_gates(self) -> None: ...
    @_hookspec
    def sordino_sandboxes(self) -> None: ...
    @_hookspec
    def sordino_sinks(self) -> None: ...
    @_hookspec
    def sordino_routers(self) -> None: ...
    @_hookspec
    def sordino_listeners(self) -> None: ...


def installed() -> dict[str, list["EntryPoint"]]:
    from importlib.metadata import entry_points  # It takes longer to import than all that a small run needs.

    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=GROUP):
        found.setdefault(point.name, []).append(point)
    return found


def facts(point: "EntryPoint") -> Record:
    """From the files themselves, with none of them run. The digest is the same wherever one wheel is installed."""
    assert point.dist
    files = {}
    for file in point.dist.files or ():
        if not ({"..", "__pycache__"} & set(file.parts) or file.parts[0].endswith(".dist-info")):
            with Path(str(file.locate())).open("rb") as opened:
                files[str(file)] = file_digest(opened, "sha256").hexdigest()
    module = point.module.replace(".", "/")
    if not files.keys() & {f"{module}.py", f"{module}/__init__.py"}:
        raise SordinoError(
            f"the plugin `{point.name}` does not hold its own code. Install it from a wheel, not with -e."
        )
    return {"package": point.dist.name, "version": point.dist.version, "digest": digest([point.value, files])}


def _load(manager: pluggy.PluginManager, listed: str, points: list["EntryPoint"]) -> Record:
    if not (written := re.fullmatch(r"([^@]+)(?:@sha256:([0-9a-f]{64}))?", listed)):
        raise SordinoError("write a plugin as NAME, or as the NAME@sha256:DIGEST that `sordino plugins` prints.")
    name, pinned = written.groups()
    if len(points) != 1:
        raise SordinoError(f"{len(points)} installed packages offer the plugin `{name}`. Install exactly one.")
    if (found := facts(points[0]))["digest"] != pinned and pinned:
        raise SordinoError(f"the plugin `{name}` now has the digest {found['digest']}. Review it, and pin that.")
    try:
        manager.register(points[0].load(), name)
        manager.check_pending()
    except Exception as error:  # noqa: BLE001 - a plugin's own code can raise anything
        raise SordinoError(f"the plugin `{name}` cannot be loaded: {error!r}. Mend it, or remove it.") from None
    return found


@cache
def _loaded() -> tuple[pluggy.PluginManager, Record]:
    manager, profile, found = pluggy.PluginManager(GROUP), read_profile(state_folder(), Config(), Document("")), {}
    manager.add_hookspecs(_Hooks)
    points = installed() if profile.settings.plugins else {}
    for at, listed in enumerate(profile.settings.plugins):
        try:
            name = listed.partition("@")[0]
            found[name] = _load(manager, listed, points.get(name, []))
        except (SordinoError, OSError) as error:
            raise profile.document.error(("plugins", at), str(error)) from None
    return manager, found


def plugins() -> Record:
    """For the record."""
    return _loaded()[1]


def offered(kind: str, own_module: str | None = None) -> dict[str, Any]:
    """`own_module` implements the hook for what is built in. Nothing may take another's name."""
    manager, found = _loaded()[0], dict[str, Any]()
    with _registering:
        if own_module and not manager.has_plugin(own_module):
            manager.register(sys.modules[own_module], own_module)
    for hook in getattr(manager.hook, f"sordino_{kind}").get_hookimpls():
        given = called(hook.plugin_name, hook.function)
        if not isinstance(given, Mapping) or found.keys() & given.keys():
            raise SordinoError(f"{hook.plugin_name} must offer {kind} as a mapping, by names that are not taken.")
        found |= given
    return found


def called(name: str, function: Any, *arguments: object) -> Any:
    """A plugin's fault is an error like any other, and so stops a run."""
    try:
        return function(*arguments)
    except SordinoError:
        raise
    except Exception as error:  # noqa: BLE001 - as above
        raise SordinoError(f"`{name}` failed: {error!r}. Mend its plugin, or its use.") from None
