"""A run's use of a cluster: which one, and what its workers are told."""

import os
import threading
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from sordino import __version__
from sordino._verify.content.git_objects import SUBMODULE
from sordino.errors import SordinoError
from sordino.gateway.destination import Destination
from sordino.repo.store import Store, entries
from sordino.sandbox.backends.registry import backends
from sordino.sandbox.cluster.coordinator import Coordinator
from sordino.sandbox.cluster.worker_lease import WorkerLease
from sordino.sandbox.guest.multiplexer import Lost
from sordino.sandbox.mounts import MountPlan

from .stage import Stage

_SETTINGS = ("core.autocrlf", "core.eol", "extensions.objectformat")


def _require_plain(store: Store) -> None:
    """A worker would gate the tree without what these point to."""
    files = entries(store.git, store.checkout.head()[2])
    pointers = [path for path, (mode, _) in files.items() if mode == SUBMODULE]
    if pointers := pointers or list(map(os.fsdecode, store.checkout.filtered(list(map(os.fsencode, files))))):
        remedy = "Run with --cluster none."
        raise SordinoError(f"workers cannot be given submodules or Git LFS files, such as {pointers[0]}. {remedy}")


class WorkerPool:
    def __init__(self, stack: ExitStack, stage: Stage, view: MountPlan, to: Destination) -> None:
        project, self._store, self._refs = stage.project, stage.store, stage.workspaces.refs
        if not backends()[project.sandbox.backend].isolates:
            raise SordinoError(f"workers do not use the backend `{project.sandbox.backend}`. Choose another.")
        _require_plain(stage.store)
        settings, limits = project.profile.settings.cluster, project.config.limits
        self.gates = not settings or settings.gates == "workers"
        at = (to.addresses[0], to.dialled[1])
        self._coordinator = Coordinator(stack, project.home, stage.scratch, at, settings.port if settings else None)
        self._told = {
            "key": os.urandom(8).hex(),
            "version": __version__,
            "repo": str(view.repo),
            "view": view.described(),
            "choice": asdict(project.sandbox),
            "digest": stage.launcher.describe().get("digest"),
            "limits": [limits.memory_mb << 20, limits.processes, limits.disk_mb << 20],
            "sizes": stage.workspaces.sizes,
            "settings": {key: value for key, value in stage.checkout.settings.items() if key in _SETTINGS},
            "exclude": b64encode(stage.store.skeleton["info/exclude"]).decode(),
            "droppings": stage.store.droppings,
            "shallow": b64encode(stage.store.skeleton.get("shallow", b"")).decode(),
        }

    @contextmanager
    def lease(self, tree: str, commit: str, gating: bool, cancel: threading.Event) -> Iterator[WorkerLease]:
        """Gates go first, since the train waits for them."""
        with self._coordinator.worker(int(gating), cancel) as (name, link):
            try:
                (shift := WorkerLease(name, link, self._store, cancel)).begin(
                    self._told, tree, commit, gating, self._refs()
                )
                yield shift
            except Lost as lost:
                lost.worker = name
                raise
