"""Learns a run's credentials from its stored texts, and masks them for display.

A value is often recognisable in only one text, such as the config or a prompt, and is then repeated bare in others. So
all of a run's texts are searched before any is shown. Each is searched once, and only when something is to be shown.
"""

import json
import os
import threading
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from sordino._verify.content.frames import SALT_LINE, TornFrame, read_frames
from sordino._verify.core.lines import JsonObject

from .content import Content, content_path, encode_frame
from .credentials.config import ConfigSecrets
from .credentials.env import env_values
from .credentials.readings import reading
from .credentials.search import credentials_in
from .credentials.values import WHOLE_MASK, Values, masked

# Why a text is withheld. A pack's withheld.json and a run's memos store these words.
ENV = "a value of env"
CREDENTIAL = "a credential"
MISSING = b"[missing from the stored content]"
NO_TEXT = (b"[erased]", b"[withheld]", MISSING, WHOLE_MASK.encode())  # What is read in place of a text.
# A memo is a text that Sordino leaves for this module. Its salt marks it, since an agent cannot choose a salt.
_MEMO_SALT = b"0" * 12


class StoredFrame(NamedTuple):
    """One frame of a run's content."""

    kind: str
    name: str
    offset: int  # Of its body.
    size: int

    @property
    def head(self) -> bytes:
        return b"%s %s %d\n" % (self.kind.encode(), self.name.encode(), self.size)

    def read(self, file: IO[bytes]) -> bytes:
        """Return the whole frame, from the run's open file."""
        return encode_frame(self.kind, self.name, os.pread(file.fileno(), self.size, self.offset))


def memo(facts: JsonObject) -> bytes:
    """Return the body of a text frame that holds `env`, or `withheld`: the reason for each of some digests."""
    return _MEMO_SALT + os.urandom(10).hex().encode() + b"\n" + json.dumps(facts).encode()


def remember_env(content: Content, env: Mapping[str, str]) -> None:
    """Keep the site's `env` with a run, so that its values are still known once the site has changed them."""
    if env:
        content.put_salted(memo({"env": dict(env)}))


class Masker:
    """Reads one run's texts with their credentials masked. It learns nothing from the texts that are `ignored`."""

    def __init__(self, home: Path, run: str, ignored: Container[str] = ()) -> None:
        self.path = content_path(home, run)
        self._ignored = ignored
        self._lock = threading.RLock()
        self._reset(0)

    def _reset(self, inode: int) -> None:
        self.frames: list[StoredFrame] = []  # A new list whenever the file has been replaced.
        self.env = Values()
        self.credentials = Values()
        self.reasons: dict[str, str] = {}  # For the texts that are to be withheld whatever a search of them finds.
        self.memos: set[str] = set()
        self._unsearchable: set[str] = set()  # Their credentials were recognised in a text that has been erased.
        self._by_name: dict[str, StoredFrame] = {}
        self._inode = inode
        self.end = 0

    def _is_unchanged(self, file: IO[bytes]) -> bool:
        """Return whether the file only grew. An erasure replaces it, and resuming a run may cut its end off."""
        status = os.fstat(file.fileno())
        if status.st_ino != self._inode or status.st_size < self.end:
            return False
        if not self.frames:
            return True
        last = self.frames[-1]
        return os.pread(file.fileno(), len(last.head), last.offset - len(last.head)) == last.head

    def catch_up(self, file: IO[bytes], until: str | None = None) -> None:
        """Search the texts that are new in the run's open file, or only those up to the digest `until`."""
        with self._lock, suppress(TornFrame):  # A live or killed run may end in half a frame.
            if not self._is_unchanged(file):
                self._reset(os.fstat(file.fileno()).st_ino)
            if until in self._by_name:
                return
            file.seek(self.end)
            for kind, name, body in read_frames(file):
                if kind == "text" and name not in self._ignored:
                    self._learn(name, body)
                self.end = file.tell()
                stored = StoredFrame(kind, name, self.end - len(body) - 1, len(body))
                self.frames.append(stored)
                self._by_name[name] = stored
                if name == until:
                    break

    def _learn(self, name: str, body: bytes) -> None:
        text = body[SALT_LINE:]
        if body.startswith(_MEMO_SALT):
            with suppress(ValueError):  # A damaged text is the verifier's to report.
                facts = json.loads(text)
                self.env.add(env_values(facts.get("env", {})))
                self.credentials.add(credentials_in("\n".join(facts.get("env", {}).values())))
                self.reasons |= facts.get("withheld", {})
                self._unsearchable.update(facts.get("withheld", {}))
            self.memos.add(name)
            return
        self.credentials.add(credentials_in(reading(text)))
        if not self.frames:  # A run's first text is its config.
            config = ConfigSecrets(text.decode(errors="replace"))
            self.env.add(config.env)
            self.credentials.add(config.credentials)
            if config.has_env:
                self.reasons[name] = ENV

    def text(self, file: IO[bytes], digest: str) -> bytes | None:
        """Return a text as it is stored, without its salt, if the run has it."""
        stored = self._by_name.get(digest)
        if stored is None or stored.kind != "text" or digest in self._ignored:
            return None
        return os.pread(file.fileno(), stored.size - SALT_LINE, stored.offset + SALT_LINE)

    def unmasked(self, digest: str, quick: bool = False) -> bytes:
        """Return a text for a caller that will mask what it shows of it, or words that say why there is none."""
        with self._lock, suppress(FileNotFoundError), self.path.open("rb") as file:
            self.catch_up(file, digest if quick else None)
            if digest in self._unsearchable:
                return WHOLE_MASK.encode()
            if (text := self.text(file, digest)) is not None:
                return text
            if digest in self._by_name:
                return f"[{self._by_name[digest].kind}]".encode()
        return MISSING

    def read(self, digest: str, quick: bool = False) -> bytes:
        """Return a text for display. With `quick`, later texts are not searched, which suits a list of many runs."""
        with self._lock:
            data = self.unmasked(digest, quick)
            text = data.decode(errors="replace")
            shown = masked(text, self.env, self.credentials)
        return data if shown == text else shown.encode(errors="replace")

    def mask(self, text: str) -> str:
        """Return any text about this run for display."""
        with self._lock:
            with suppress(FileNotFoundError), self.path.open("rb") as file:
                self.catch_up(file)
            return masked(text, self.env, self.credentials)


@lru_cache(64)
def masker_of(home: Path, run: str) -> Masker:
    """Return the masker that all of this process's views of a run share."""
    return Masker(home, run)


def stored_text(home: Path, run: str, digest: str) -> bytes:
    """Return one text of any run for display, with its credentials masked."""
    return masker_of(home, run).read(digest)
