"""Connects a run to a cluster. It is imported only for a run that has one."""

import os
from base64 import b64encode
from contextlib import ExitStack
from dataclasses import asdict

from sordino import __version__
from sordino._verify.content.git_objects import SUBMODULE
from sordino.engine.context.sandboxes import Sandboxes
from sordino.engine.context.worker_pool import WorkerPool
from sordino.errors import SordinoError
from sordino.gateway.destination import Destination
from sordino.repo.store import Store, entries
from sordino.sandbox.backends.registry import backends
from sordino.sandbox.cluster.coordinator import Coordinator
from sordino.sandbox.cluster.worker_lease import RunSetup
from sordino.sandbox.mounts import MountPlan

from . import Project

_GIT_SETTINGS = ("core.autocrlf", "core.eol", "extensions.objectformat")


def _require_no_pointers(store: Store) -> None:
    """Raise if the repository has submodules or Git LFS files. A worker would run the gates without their contents."""
    files = entries(store.git, store.checkout.head()[2])
    pointers = [path for path, (mode, _) in files.items() if mode == SUBMODULE]
    if not pointers:
        pointers = list(map(os.fsdecode, store.checkout.filtered(list(map(os.fsencode, files)))))
    if pointers:
        remedy = "Run with --cluster none."
        raise SordinoError(f"workers cannot be given submodules or Git LFS files, such as {pointers[0]}. {remedy}")


def open_worker_pool(
    stack: ExitStack, project: Project, sandboxes: Sandboxes, mounts: MountPlan, scheduler: Destination
) -> WorkerPool:
    """Connect to the cluster's scheduler. Its workers get the same sandbox settings as this machine."""
    repositories = sandboxes.repositories
    store = repositories.store
    if not backends()[project.sandbox.backend].isolates:
        raise SordinoError(f"workers do not use the backend `{project.sandbox.backend}`. Choose another.")
    _require_no_pointers(store)
    cluster = project.profile.settings.cluster
    address = (scheduler.addresses[0], scheduler.host_and_port[1])
    coordinator = Coordinator(stack, project.home, sandboxes.directory, address, cluster.port if cluster else None)
    limits = project.config.limits
    settings: RunSetup = {
        "key": os.urandom(8).hex(),
        "version": __version__,
        "repo": str(mounts.repo),
        "view": mounts.describe(),
        "choice": asdict(project.sandbox),
        "digest": sandboxes.launcher.describe().get("digest"),
        "limits": [limits.memory_mb << 20, limits.processes, limits.disk_mb << 20],
        "sizes": repositories.workspaces.sizes,
        "settings": {key: value for key, value in repositories.checkout.settings.items() if key in _GIT_SETTINGS},
        "exclude": b64encode(store.skeleton["info/exclude"]).decode(),
        "droppings": store.droppings,
        "shallow": b64encode(store.skeleton.get("shallow", b"")).decode(),
    }
    return WorkerPool(coordinator, repositories, settings, runs_gates=not cluster or cluster.gates == "workers")
