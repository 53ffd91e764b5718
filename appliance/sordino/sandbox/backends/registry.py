"""The sandbox backends, by the name that a site's profile gives."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from sordino.config.hooks import hookimpl, offered
from sordino.errors import SordinoError
from sordino.sandbox.launcher import BackendChoice, Launcher
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import MountPlan


@dataclass(frozen=True)
class Backend:
    """A kind of sandbox. `make` returns its launcher for one run."""

    make: Callable[[BackendChoice, MountPlan, Limits, Path], Launcher]
    imaged: bool = False  # Its programs come from an image, and not from this machine.
    # It runs on this machine, where its isolation can be tested. The air-gap profile requires this.
    isolates: bool = True
    has_terminal: bool = False  # It gives a job with a `terminal` one of its own, as a chat needs.


def _lazy(module: str, name: str) -> Callable[[BackendChoice, MountPlan, Limits, Path], Launcher]:
    """Return a constructor that imports its backend only when it is called."""
    return lambda *arguments: getattr(import_module(f".{module}", __package__), name)(*arguments)


@hookimpl
def sordino_sandboxes() -> dict[str, Backend]:
    return {
        "bubblewrap": Backend(_lazy("bubblewrap", "Bubblewrap"), has_terminal=True),
        "podman": Backend(_lazy("container", "Container"), imaged=True, has_terminal=True),
        "docker": Backend(_lazy("container", "Container"), imaged=True, has_terminal=True),
        "e2b": Backend(_lazy("hosted", "E2B"), imaged=True, isolates=False),
        "modal": Backend(_lazy("hosted", "Modal"), imaged=True, isolates=False),
        "none": Backend(_lazy("bare", "Bare"), isolates=False, has_terminal=True),
    }


def backends() -> dict[str, Backend]:
    return offered("sandboxes", __name__)


def require_terminal(choice: BackendChoice) -> None:
    """Raise unless this backend can run a chat here."""
    name = choice.backend
    if choice.runtime and Path(choice.runtime).name == "runsc":  # A program there is never told of a resize.
        raise SordinoError("gVisor cannot give an agent a whole terminal. Choose another runtime, or use: sordino run")
    if not backends()[name].has_terminal:
        able = ", ".join(each for each, backend in backends().items() if backend.has_terminal)
        remedy = f"These can: {able}. Choose one in the site's profile, or use: sordino run"
        raise SordinoError(f"the sandbox backend `{name}` cannot give an agent a terminal. {remedy}")
    if name == "bubblewrap":
        from .bubblewrap import find_setsid

        find_setsid()
