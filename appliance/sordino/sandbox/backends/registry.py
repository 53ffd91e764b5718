"""The sandbox backends, by the name that a site's profile gives."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from sordino.config.hooks import hookimpl, offered
from sordino.sandbox.launcher import Choice, Launcher
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import MountPlan


@dataclass(frozen=True)
class Backend:
    make: Callable[[Choice, MountPlan, Limits, Path], Launcher]
    imaged: bool = False  # Its programs come from an image, and not from this machine.
    isolates: bool = True  # It runs on this machine, where a canary can test it. The air-gap profile admits no other.


def _own(module: str, name: str) -> Callable[[Choice, MountPlan, Limits, Path], Launcher]:
    """Imported on use."""
    return lambda *given: getattr(import_module(f".{module}", __package__), name)(*given)


@hookimpl
def sordino_sandboxes() -> dict[str, Backend]:
    return {
        "bubblewrap": Backend(_own("bubblewrap", "Bubblewrap")),
        "podman": Backend(_own("container", "Container"), imaged=True),
        "docker": Backend(_own("container", "Container"), imaged=True),
        "e2b": Backend(_own("hosted", "E2B"), imaged=True, isolates=False),
        "modal": Backend(_own("hosted", "Modal"), imaged=True, isolates=False),
        "none": Backend(_own("bare", "Bare"), isolates=False),
    }


def backends() -> dict[str, Backend]:
    return offered("sandboxes", __name__)
