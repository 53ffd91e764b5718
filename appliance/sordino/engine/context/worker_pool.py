"""The workers of a cluster, as one run uses them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sordino.sandbox.cluster.coordinator import Coordinator
from sordino.sandbox.cluster.sent_layers import Offer
from sordino.sandbox.cluster.worker_lease import RunSetup, WorkerLease
from sordino.sandbox.guest.multiplexer import ConnectionLost

from .repositories import Repositories


@dataclass(frozen=True)
class WorkerPool:
    """Leases a worker for each attempt, and for each gate if `runs_gates` is set."""

    coordinator: Coordinator
    repositories: Repositories
    settings: RunSetup  # What each worker is told about the run.
    runs_gates: bool
    offer: Offer = field(default_factory=Offer)

    @contextmanager
    def lease(self, tree: str, commit: str, for_gate: bool, cancel: threading.Event) -> Iterator[WorkerLease]:
        """Wait for a worker, and give it the tree. Gates have priority, since the merge train waits for them."""
        priority = 1 if for_gate else 0
        with self.coordinator.worker(priority, cancel) as (name, link):
            try:
                worker = WorkerLease(name, link, self.repositories.store, cancel, self.offer)
                worker.begin(self.settings, tree, commit, for_gate, self.repositories.workspaces.refs())
                yield worker
            except ConnectionLost as lost:
                lost.worker = name
                raise
