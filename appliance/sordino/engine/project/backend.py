"""The sandbox backend that a site's profile chooses."""

from pathlib import Path

from sordino.config.profile import Profile
from sordino.config.project import Limits as LimitSettings
from sordino.sandbox.backends.registry import backends
from sordino.sandbox.launcher import BackendChoice, Launcher
from sordino.sandbox.layers.launcher import Layers
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import MountPlan


def chosen(profile: Profile) -> BackendChoice:
    """Return the profile's sandbox backend. Raises if it is unknown, forbidden or wrongly configured."""
    choice = BackendChoice(**profile.settings.sandbox.model_dump())
    name = choice.backend
    backend = backends().get(name)
    if backend is None:
        problem = f"there is no backend `{name}`. Use one of: {', '.join(backends())}."
    elif not (backend.isolates or profile.name == "connected"):
        reason = "isolates nothing" if name == "none" else "sends code and prompts to another company"
        problem = f"`{name}` {reason}, so the airgap profile refuses it. Choose another, or write `extends: connected`."
    elif backend.imaged and not choice.image:
        problem = f"`{name}` needs an `image`. Name one."
    elif choice.image and not backend.imaged:
        problem = f"`{name}` has no `image`. Remove that."
    elif choice.runtime and not (backend.imaged and backend.isolates):
        problem = f"`{name}` has no `runtime`. Remove that."
    else:
        return choice
    raise profile.document.error(("sandbox",), problem)


def launcher(choice: BackendChoice, mounts: MountPlan, limits: LimitSettings, directory: Path) -> Launcher:
    """Return a launcher for that backend, with the config's limits on memory, processes and disk."""
    return layers(choice, mounts, limits, directory, directory).launcher


def layers(choice: BackendChoice, mounts: MountPlan, limits: LimitSettings, directory: Path, kept: Path) -> Layers:
    """Return that launcher, with the means to give its jobs layers. Their build caches are in `kept`."""
    bounds = Limits(limits.memory_mb << 20, limits.processes, limits.disk_mb << 20)
    backend = backends()[choice.backend].make(choice, mounts, bounds, directory)
    return Layers(backend, bounds.disk, mounts.repo, directory, kept)
