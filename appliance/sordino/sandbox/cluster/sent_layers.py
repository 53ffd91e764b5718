"""Takes environments to workers. The coordinator builds each one, and a worker fetches it once."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from typing import IO

from sordino.sandbox.guest import archive
from sordino.sandbox.launcher import Layer
from sordino.sandbox.layers.kept import Slot
from sordino.sandbox.mounts import MountPlan

OfferedLayer = tuple[Layer, str | None]  # With the digest that identifies its files, if it is sent.
_INSIDE = "layer"
_RECEIVED = (
    "0"  # It stands for a tree in a kept folder's name. These never land, so they go a day after their last use.
)


def _stamp(source: str) -> str:
    """Return a digest that changes whenever a file below `source` does."""
    top = os.path.realpath(source)
    digest = sha256(os.fsencode(top))
    paths = (os.path.join(folder, name) for folder, folders, files in os.walk(top) for name in (*folders, *files))
    for path in sorted([top, *paths]):
        status = os.lstat(path)
        digest.update(ascii((path, status.st_ino, status.st_ctime_ns)).encode())
    return digest.hexdigest()[:32]


class Offer:
    """Describes layers to workers. Each folder is read once in a run."""

    def __init__(self) -> None:
        self._stamps: dict[str, str] = {}
        self._lock = threading.Lock()

    def __call__(self, layer: Layer) -> OfferedLayer:
        if not layer.is_sent:
            return layer, None
        with self._lock:
            if layer.source not in self._stamps:
                self._stamps[layer.source] = _stamp(layer.source)
            return layer, self._stamps[layer.source]


def pack_layer(layer: Layer) -> IO[bytes]:
    """Return an archive of a layer. What it hides does not leave this machine."""
    hidden = [f"{_INSIDE}/{path}" for path in layer.hidden_paths()]
    return archive.pack([(os.path.realpath(layer.source), _INSIDE)], hidden)


class ReceivedLayers:
    """The layers that a worker has been sent."""

    def __init__(self, folder: Path, mount_plan: MountPlan) -> None:
        self._slot = Slot(folder, limit=0)
        self._mount_plan = mount_plan
        self._lock = threading.Lock()

    def provide(
        self, stack: ExitStack, offered: Sequence[OfferedLayer], fetch: Callable[[str], IO[bytes]]
    ) -> list[Layer]:
        """Return a job's layers as this machine has them. They are not removed until `stack` closes."""
        layers = []
        for fields, stamp in offered:
            layer = Layer(*fields)
            if stamp:
                layers.append(layer._replace(source=str(self._received(stack, layer.source, stamp, fetch))))
            elif os.path.isdir(layer.source) and not self._mount_plan.why_not_mountable(Path(layer.source)):
                layers.append(layer)
        return layers

    def _received(self, stack: ExitStack, source: str, stamp: str, fetch: Callable[[str], IO[bytes]]) -> Path:
        with self._lock:
            while not (folder := stack.enter_context(self._slot.find(stamp, [_RECEIVED]))):
                with self._slot.create(stamp, _RECEIVED) as draft:
                    archive.unpack(fetch(source), str(draft))
        return folder / _INSIDE
