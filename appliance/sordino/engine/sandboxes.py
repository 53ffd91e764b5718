"""The sandbox backend that a site's profile chooses."""

from pathlib import Path

from sordino.config.profile import Profile
from sordino.config.project import Limits as LimitSettings
from sordino.repo.inventory import remove_tree
from sordino.sandbox.backends.registry import backends
from sordino.sandbox.disk import Bounded
from sordino.sandbox.launcher import Choice, Launcher
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import MountPlan


def chosen(profile: Profile) -> Choice:
    choice = Choice(**profile.settings.sandbox.model_dump())
    name, backend = choice.backend, backends().get(choice.backend)
    if backend is None:
        fault = f"there is no backend `{name}`. Use one of: {', '.join(backends())}."
    elif not (backend.isolates or profile.name == "connected"):
        why = "isolates nothing" if name == "none" else "sends code and prompts to another company"
        fault = f"`{name}` {why}, so the airgap profile refuses it. Choose another, or write `extends: connected`."
    elif backend.imaged != bool(choice.image):
        fault = f"`{name}` needs an `image`. Name one." if backend.imaged else f"`{name}` has no `image`. Remove that."
    elif choice.runtime and not (backend.imaged and backend.isolates):
        fault = f"`{name}` has no `runtime`. Remove that."
    else:
        return choice
    raise profile.document.error(("sandbox",), fault)


def launcher(choice: Choice, view: MountPlan, limits: LimitSettings, scratch: Path) -> Launcher:
    bounds = Limits(limits.memory_mb << 20, limits.processes, limits.disk_mb << 20)
    return Bounded(backends()[choice.backend].make(choice, view, bounds, scratch), bounds.disk, view.repo, remove_tree)
