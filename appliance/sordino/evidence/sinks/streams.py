"""Ships to every sink while a command works, in a thread for each, so that none holds up the work or another."""

import sqlite3
import threading
import time
from itertools import chain
from pathlib import Path

from sordino.config.profile import Profile
from sordino.errors import SordinoError
from sordino.evidence.withholding import Withheld, in_words
from sordino.log.keys import Signer

from .shipper import Shipper
from .sink import Entry, entries

EVERY_SECONDS = 2
AFTER_FAULT_SECONDS = 15
LAST_SECONDS = 10  # How long a command waits for the sinks when it ends.
FAULTS = (SordinoError, OSError, sqlite3.Error)


class _Stream:
    def __init__(self, entry: Entry, home: Path, signer: Signer | None) -> None:
        self.entry = entry
        self._home = home
        self._signer = signer
        self.withheld: dict[str, list[Withheld]] = {}
        self._shipper: Shipper | None = None
        self._mutex = threading.Lock()
        self.fault: str | None = None

    def push(self) -> str | None:
        """Ship, and return why that failed, if it did. Even opening can fail for a while, as when DNS is down."""
        with self._mutex:
            try:
                self._shipper = self._shipper or Shipper(self.entry, self._home, self._signer)
                self.withheld = self._shipper.withheld
                self._shipper.push()
            except FAULTS as error:
                return str(error)
            return None

    def follow(self, ending: threading.Event) -> None:
        self.fault = "it has not answered in time."  # Until the last push returns.
        fault = None
        while not ending.wait(AFTER_FAULT_SECONDS if fault else EVERY_SECONDS):
            fault = self.push()
        self.fault = self.push()
        self.close()

    def close(self) -> None:
        with self._mutex:
            if self._shipper:
                self._shipper.close()
            self._shipper = None


class Streams:
    def __init__(self, profile: Profile, home: Path, signer: Signer | None = None) -> None:
        """`signer` is the log's, where the caller has already unlocked it."""
        self._streams = [_Stream(entry, home, signer) for entry in entries(profile)]
        self._threads: list[threading.Thread] = []
        self._ending = threading.Event()
        self.notes: list[str] = []

    def require(self) -> None:
        """Return only once every sink has the log as it is now. A policy with `require_sinks` asks for that."""
        if not self._streams:
            raise SordinoError("the policy has `require_sinks`, and the site's profile names no sink. Add `sinks`.")
        for stream in self._streams:
            if fault := stream.push():
                raise SordinoError(f"the policy has `require_sinks`, and the sink {stream.entry.name} fails: {fault}")

    def start(self) -> None:
        for stream in self._streams:
            self._threads.append(threading.Thread(target=stream.follow, args=(self._ending,), daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """Send the rest, wait a short while for that, and leave a note for each sink that is still behind."""
        if self._ending.is_set():
            return
        self._ending.set()
        deadline = time.monotonic() + LAST_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        if not self._threads:  # Otherwise each thread closes its own.
            for stream in self._streams:
                stream.close()
        behind = (stream for stream in self._streams if stream.fault)
        self.notes = [f"the sink {each.entry.name} is behind: {each.fault} Then run: sordino ship" for each in behind]
        withheld = {run: texts for stream in self._streams for run, texts in stream.withheld.copy().items()}
        self.notes += [f"withheld from the sinks: {line}" for line in in_words(chain(*withheld.values()))]
