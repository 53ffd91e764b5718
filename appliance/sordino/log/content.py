"""One run's content: prompts, replies, diffs and output by salted digest, and raw git objects by their ids."""

import hmac
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from sordino._verify.content.frames import MAX_BODY, SALT_LINE, Frame, TornFrame, read_frames
from sordino._verify.content.git_objects import object_id
from sordino.errors import SordinoError
from sordino.home import make_folder, sync_folder, write_all

MAX_TEXT = MAX_BODY - SALT_LINE


def content_path(home: Path, run: str) -> Path:
    return home / "content" / run


def cache_folder(home: Path, run: str) -> Path:
    """Return the folder of the cache's indexes for a run. They are made from its texts, and are erased with them."""
    return home / "recall" / run


def conversation_folder(home: Path, run: str) -> Path:
    """Return the folder in which a chat's agent keeps its conversation. It is erased with the run's texts."""
    return home / "chats" / run / "conversation"


def _places(frames: Iterable[Frame]) -> tuple[dict[str, tuple[int, int]], int]:
    """Return each text's length and offset in the file, and where the frames end."""
    places, end = {}, 0
    for kind, name, body in frames:
        end += len(encode_frame(kind, name, body))
        if kind == "text":
            places[name] = (len(body) - SALT_LINE, end - len(body) + SALT_LINE - 1)
    return places, end


class Content:
    """Appends to one run's content file. Any thread of the run may use it."""

    def __init__(self, home: Path, run: str, resumed: bool = False) -> None:
        path = content_path(home, run)
        make_folder(path.parent)
        flags = os.O_RDWR | os.O_APPEND
        if not resumed:
            flags |= os.O_CREAT | os.O_EXCL
        self._file = os.open(path, flags, 0o600)
        sync_folder(path.parent)
        # Never stored. Each text's salt is derived from it, so equal texts are kept once, and the
        # salts that a pack discloses say nothing about the salt of a text that it withholds.
        self._secret = os.urandom(32)
        self._places, self._size = _places(whole_frames(home, run, finished=True) if resumed else ())
        self._synced = self._size  # Before a run is resumed, its content is synced and cut to whole frames.
        self._lock = threading.Lock()

    def put(self, text: bytes | str) -> str:
        """Store a text, and return its salted digest."""
        data = text.encode("utf-8", "backslashreplace") if isinstance(text, str) else text
        return self.put_salted(hmac.digest(self._secret, data, "sha256")[:16].hex().encode() + b"\n" + data)

    def put_salted(self, body: bytes) -> str:
        """Store a text that has its salt. One that is copied from another run keeps it, and so keeps its digest."""
        digest = sha256(body).hexdigest()
        size = len(body) - SALT_LINE
        with self._lock:
            if digest not in self._places:
                self._write("text", digest, body)
                self._places[digest] = (size, self._size - size - 1)
        return digest

    def put_object(self, kind: str, name: str, body: bytes) -> None:
        """Store a raw git tree or commit."""
        with self._lock:
            self._write(kind, name, body)

    def _write(self, kind: str, name: str, body: bytes) -> None:
        if len(body) > MAX_BODY:
            raise SordinoError(f"a {kind} of {len(body)} bytes is more than the evidence can hold in one piece.")
        data = encode_frame(kind, name, body)
        try:
            write_all(self._file, data)
        except OSError:
            os.ftruncate(self._file, self._size)  # Half a frame would hide every frame after it.
            raise
        self._size += len(data)

    def get(self, digest: str) -> bytes:
        """Return a text as it is stored. To show a text, use `stored_text`."""
        return os.pread(self._file, *self._places[digest]) if digest in self._places else b"[erased]"

    def sync(self) -> None:
        size = self._size
        if size != self._synced:
            os.fdatasync(self._file)
            self._synced = size

    def close(self) -> None:
        os.close(self._file)


def whole_frames(home: Path, run: str, finished: bool) -> Iterator[Frame]:
    """Yield a run's frames. Half a frame at the end is an error only if the run is `finished`."""
    if not content_path(home, run).exists():
        raise SordinoError(f"{content_path(home, run)} is missing. Run: sordino repair")
    with content_path(home, run).open("rb") as stream:
        try:
            yield from read_frames(stream)
        except TornFrame:
            if finished:  # A live or killed run may end in half a frame.
                raise SordinoError(f"{stream.name} is damaged. Run: sordino repair") from None


def cut_torn_end(home: Path, run: str, wanted: set[str]) -> None:
    """Cut off what a crash left half written. That was never synced, so no record can refer to it."""
    end, missing = 0, set(wanted)
    for kind, name, body in whole_frames(home, run, finished=False):
        found = sha256(body).hexdigest() if kind == "text" else object_id(kind, body, len(name))
        if found != name and kind not in ("erased", "withheld"):
            break
        end += len(encode_frame(kind, name, body))
        missing.discard(name)
    if missing:
        raise SordinoError(f"{content_path(home, run)} is damaged. Run: sordino repair")
    with content_path(home, run).open("r+b") as file:
        file.truncate(end)
        os.fdatasync(file.fileno())


def text_places(home: Path, run: str) -> dict[str, tuple[int, int]]:
    """Return each stored text's length and offset in the run's file."""
    return _places(whole_frames(home, run, finished=False))[0]


@contextmanager
def text_reader(home: Path, run: str) -> Iterator[Callable[[str], bytes]]:
    """Yield a function that reads a text as it is stored, or raises. To show a text, use `stored_text`."""
    places = text_places(home, run)

    def read(digest: str) -> bytes:
        if digest not in places:
            raise SordinoError(f"this needs texts of run {run} that were erased, or withheld from a sink.")
        return os.pread(file.fileno(), *places[digest])

    with content_path(home, run).open("rb") as file:
        yield read


def encode_frame(kind: str, name: str, body: bytes = b"") -> bytes:
    return b"%s %s %d\n%s\n" % (kind.encode(), name.encode(), len(body), body)
