"""The hooks that offer both built-in parts and plugins. Only the site's profile can load a plugin."""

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
from sordino._verify.records import Plugin
from sordino.errors import SordinoError
from sordino.home import state_folder

from .profile import read_profile
from .project import Config
from .yamlfile import Document

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "sordino"
_registering = threading.Lock()
hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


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
    """Return the entry points of all installed plugins, by name. None is loaded."""
    from importlib.metadata import entry_points  # It takes longer to import than all that a small run needs.

    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=GROUP):
        found.setdefault(point.name, []).append(point)
    return found


def facts(point: "EntryPoint") -> Plugin:
    """Return a plugin's package, version and digest, without running any of its code.

    The digest is the same wherever the same wheel is installed.
    """
    assert point.dist
    files = {}
    for file in point.dist.files or ():
        if not ({"..", "__pycache__"} & set(file.parts) or file.parts[0].endswith(".dist-info")):
            with Path(str(file.locate())).open("rb") as opened:
                files[str(file)] = file_digest(opened, "sha256").hexdigest()
    module = point.module.replace(".", "/")
    if not files.keys() & {f"{module}.py", f"{module}/__init__.py"}:
        raise SordinoError(
            f"the plugin `{point.name}` is installed without its source files. Install it from a wheel, not with -e."
        )
    return {"package": point.dist.name, "version": point.dist.version, "digest": digest([point.value, files])}


def _load(manager: pluggy.PluginManager, listed: str, points: list["EntryPoint"]) -> Plugin:
    written = re.fullmatch(r"([^@]+)(?:@sha256:([0-9a-f]{64}))?", listed)
    if not written:
        raise SordinoError("write a plugin as NAME, or as the NAME@sha256:DIGEST that `sordino plugins` prints.")
    name, pinned = written.groups()
    if len(points) != 1:
        raise SordinoError(f"{len(points)} installed packages offer the plugin `{name}`. Install exactly one.")
    found = facts(points[0])
    if pinned and found["digest"] != pinned:
        raise SordinoError(f"the plugin `{name}` now has the digest {found['digest']}. Review it, and pin that.")
    try:
        manager.register(points[0].load(), name)
        manager.check_pending()
    except Exception as error:  # noqa: BLE001 - a plugin's own code can raise anything
        raise SordinoError(f"the plugin `{name}` cannot be loaded: {error!r}. Fix it, or remove it.") from None
    return found


@cache
def _loaded() -> tuple[pluggy.PluginManager, dict[str, Plugin]]:
    profile = read_profile(state_folder(), Config(), Document(""))
    found = {}
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(_Hooks)
    points = installed() if profile.settings.plugins else {}
    for index, listed in enumerate(profile.settings.plugins):
        try:
            name = listed.partition("@")[0]
            found[name] = _load(manager, listed, points.get(name, []))
        except (SordinoError, OSError) as error:
            raise profile.document.error(("plugins", index), str(error)) from None
    return manager, found


def plugins() -> dict[str, Plugin]:
    """Return the facts of each loaded plugin, for the log."""
    return _loaded()[1]


def offered(kind: str, own_module: str | None = None) -> dict[str, Any]:
    """Return everything of this kind that Sordino and its plugins offer, by name. Names must be unique.

    `own_module` is the module that implements the hook for the built-in ones.
    """
    manager, _ = _loaded()
    found: dict[str, Any] = {}
    with _registering:
        if own_module and not manager.has_plugin(own_module):
            manager.register(sys.modules[own_module], own_module)
    for hook in getattr(manager.hook, f"sordino_{kind}").get_hookimpls():
        given = call_plugin(hook.plugin_name, hook.function)
        if not isinstance(given, Mapping) or found.keys() & given.keys():
            raise SordinoError(f"{hook.plugin_name} must offer {kind} as a mapping, by names that are not taken.")
        found |= given
    return found


def call_plugin(name: str, function: Any, *arguments: object) -> Any:
    """Call a plugin's function. Any exception becomes a `SordinoError`, and so stops a run."""
    try:
        return function(*arguments)
    except SordinoError:
        raise
    except Exception as error:  # noqa: BLE001 - as above
        raise SordinoError(f"`{name}` failed: {error!r}. Fix the plugin, or its settings.") from None
