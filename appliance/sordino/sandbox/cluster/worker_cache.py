"""What a worker keeps between jobs: each repository's objects, and each run's sandbox and workspaces."""

import os
import threading
from base64 import b64decode
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import IO

from sordino import __version__
from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.home import make_folder, write_file
from sordino.repo.artifact_store import APART
from sordino.repo.checkout import Checkout, find_git
from sordino.repo.refs import Refs
from sordino.repo.sizes import Sizes
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces, remove_tree
from sordino.sandbox.backends.registry import backends
from sordino.sandbox.disk import Bounded
from sordino.sandbox.launcher import Choice
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import MountPlan
from sordino.sandbox.probe import require_isolation

from . import packs
from .worker_lease import MAX_KNOWN


class ObjectCache(Checkout):
    """A repository with no branch. `known` are commits and trees whose every object it has."""

    rules = b""

    def __init__(self, folder: Path, object_format: str) -> None:
        make_folder(folder)
        find_git(folder).using(folder, **APART)("init", "--quiet", "--template=", f"--object-format={object_format}")
        super().__init__(folder, **APART)
        self._list, self._lock = folder / "known", threading.Lock()
        self._known = deque(self._list.read_text().split() if self._list.exists() else (), MAX_KNOWN)

    def ignore_rules(self) -> bytes:
        return self.rules

    def provide(self, store: Store, wanted: set[str], fetch: Callable[[list[str]], IO[bytes]]) -> None:
        """One at a time, so that of many jobs on one commit only the first fetches it."""
        with self._lock:
            if missing := wanted.difference(self._known):
                packs.unpack(store.git, fetch(list(self._known)), strict=False)
            for name in wanted - missing:
                self._known.remove(name)
            self._known += wanted
            if missing:
                write_file(self._list, "\n".join(self._known).encode())


class RunSandboxes:
    """Refuses a run for which this machine cannot make the sandbox that is on the record."""

    def __init__(self, told: Record, cache: ObjectCache, home: Path, folder: Path, identity: Path) -> None:
        self.cache, self.folder, self.users, choice = cache, folder, 0, Choice(**told["choice"])
        folder.mkdir(parents=True)
        self.view = MountPlan(Path(told["repo"]), home, lambda _: False, choice.image)
        self.view.adopt(told["view"])
        if self.view.shows(identity.resolve()):
            raise SordinoError(f"sandboxes could read its key, {identity}. Move that.")
        if choice.backend not in backends():
            raise SordinoError(f"it has no backend {choice.backend}.")
        limits = Limits(*told["limits"])
        launcher = backends()[choice.backend].make(choice, self.view, limits, folder)
        self.launcher = Bounded(launcher, limits.disk, self.view.repo, remove_tree)
        if self.launcher.describe().get("digest") != told["digest"]:
            raise SordinoError(f"its image {choice.image} is not {told['digest']}. Load the coordinator's.")
        require_isolation(self.launcher, folder)
        cache.settings |= told["settings"]
        cache.rules, shallow = b64decode(told["exclude"]), b64decode(told["shallow"])
        write_file(cache.common / "shallow", shallow) if shallow else (cache.common / "shallow").unlink(missing_ok=True)
        self.store = Store(cache, folder / "git", told["droppings"])
        self._refs: Refs | None = None
        self._fetching = threading.Lock()
        self.workspaces = Workspaces(self.store, folder, lambda: self._refs or Refs(), Sizes(*told["sizes"]))

    def provide_refs(self, fetch: Callable[[bytes], tuple[Refs, IO[bytes]]]) -> None:
        """Fetch the run's refs, once. `fetch` is told the last run's, so that only new objects come with them."""
        with self._fetching:
            if self._refs is None:
                tips = self.cache.root / "tips"
                refs, pack = fetch(tips.read_bytes() if tips.exists() else b"")
                packs.unpack(self.store.git, pack, strict=False)
                write_file(tips, "\n".join(refs.objects).encode())
                self._refs = refs


class WorkerCache:
    def __init__(self, home: Path, folder: Path, identity: Path) -> None:
        self.home, self._folder, self._identity, self._lock = home, folder, identity, threading.Lock()
        self._caches: dict[str, ObjectCache] = {}
        self._stages: dict[str, RunSandboxes] = {}
        if (folder / "work").exists():
            remove_tree(folder / "work")

    def _new(self, told: Record) -> RunSandboxes:
        if told["version"] != __version__:
            raise SordinoError(f"it has Sordino {__version__}, and the coordinator {told['version']}. Install one.")
        for key in [key for key, stage in self._stages.items() if not stage.users]:
            self._stages[key].store.close()
            remove_tree(self._stages.pop(key).folder)
        kind = told["settings"].get("extensions.objectformat", "sha1")
        name = sha256(f"{told['repo']!a} {kind} {told['shallow']}".encode()).hexdigest()[:16]
        if name not in self._caches:
            self._caches[name] = ObjectCache(self._folder / "cache" / name, kind)
        folder = self._folder / "work" / os.urandom(6).hex()
        try:
            return RunSandboxes(told, self._caches[name], self.home, folder, self._identity)
        except SordinoError:
            remove_tree(folder)
            raise

    @contextmanager
    def stage(self, told: Record) -> Iterator[RunSandboxes]:
        with self._lock:
            stage = self._stages[told["key"]] = self._stages.get(told["key"]) or self._new(told)
            stage.users += 1
        try:
            yield stage
        finally:
            with self._lock:
                stage.users -= 1
