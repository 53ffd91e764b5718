"""A run's end of the cluster: asks Dask for a worker, and takes that worker's call."""

import json
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from sordino._verify.records import Record
from sordino._verify.text import printable
from sordino.errors import SordinoError
from sordino.sandbox.guest.multiplexer import Cancelled, Lost
from sordino.sandbox.launcher import POLL_SECONDS, START_SECONDS

from . import confined
from .identity import COORDINATOR, WORKER, admitted, common_name, folder_of, read_identity
from .link import Link, listen, own_address, require_welcome, url_of

PORTS, MAX_MISSES, IDLE_SECONDS = 32, 20, 600


def _listener(host: str, first: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in range(first, first + PORTS) if first else [0]:
        with suppress(OSError):  # Another run has it.
            return socket.create_server((host, port), family=family)
    raise SordinoError(f"cannot listen for workers at {host}. Free a port, or change `port` in the site's profile.")


class Coordinator:
    def __init__(self, stack: ExitStack, home: Path, scratch: Path, at: tuple[str, int], port: int | None) -> None:
        identity, url = read_identity(folder_of(home) / f"{COORDINATOR}.pem"), url_of(*at)
        self._home, self._lock, self._fault, self._busy, self._active = home, threading.Lock(), "", 0, time.monotonic()
        self._tickets: dict[str, SimpleQueue[tuple[str, Link] | str]] = {}
        require_welcome(at, identity)
        self._dask, first = confined.start("client", url, identity, home, scratch)
        stack.callback(self._dask.wait)
        stack.callback(self._dask.kill)
        if not first.get("slots"):
            raise SordinoError(f"the cluster at {url} has no worker. Start one with: sordino cluster worker")
        listener = _listener(own_address(at[0]), port)
        self._host, self._port = listener.getsockname()[:2]
        stack.callback(listen(listener, identity.context(server=True), self._take))
        threading.Thread(target=self._hear, daemon=True).start()

    def _hear(self) -> None:
        while "fault" not in (said := confined.heard(self._dask)):
            if waiting := self._tickets.pop(str(said.get("ticket")), None):
                waiting.put(str(said.get("error")))
        self._fault = f"Dask's client failed: {said['fault']}"

    def _tell(self, order: Record) -> None:
        assert self._dask.stdin
        with self._lock, suppress(BrokenPipeError):  # `_hear` reports its end.
            self._dask.stdin.write(json.dumps(order).encode() + b"\n")
            self._dask.stdin.flush()

    def _take(self, link: Link) -> None:
        """A ticket is good once. So a late or repeated call gets nothing, whatever Dask does."""
        role, hello = common_name(link.peer), None
        with suppress(Lost):
            hello = link.receive(START_SECONDS)
        name, path = role.removeprefix(WORKER), admitted(self._home, role.removeprefix(WORKER))
        known = role != name and path.exists()
        known = known and ssl.PEM_cert_to_DER_cert(path.read_text()) == link.peer.getpeercert(binary_form=True)
        with self._lock:
            waiting = hello and self._tickets.pop(str(hello[0].get("ticket")), None)
            if waiting and known:
                return waiting.put((name, link))
        if waiting:
            waiting.put(f"the certificate of {role} is not that of an admitted worker")
            with suppress(Lost):
                link.send({"is": "dismissed"})
        return link.close()

    def _wait(self, priority: int, cancel: threading.Event) -> tuple[str, Link] | str:
        """A worker's name and its call, or why none came."""
        ticket = secrets.token_hex(16)
        waiting = self._tickets[ticket] = SimpleQueue()
        self._tell({"ticket": ticket, "host": self._host, "port": self._port, "priority": priority})
        began = time.monotonic()
        while not (cancel.is_set() or self._fault):
            with suppress(Empty):
                return waiting.get(timeout=POLL_SECONDS)
            if not self._busy and time.monotonic() > max(began, self._active) + IDLE_SECONDS:
                self._fault = f"no worker has taken a job for {IDLE_SECONDS} seconds"
        with self._lock:
            self._tickets.pop(ticket, None)
        self._tell({"ticket": ticket})
        if not waiting.empty() and not isinstance(late := waiting.get(), str):
            late[1].close()
        if cancel.is_set():
            raise Cancelled
        raise SordinoError(printable(f"{self._fault}. Mend the cluster, and run: sordino resume"))

    @contextmanager
    def worker(self, priority: int, cancel: threading.Event) -> Iterator[tuple[str, Link]]:
        """A job that no worker has begun is offered again, which needs no record."""
        for misses in range(MAX_MISSES):
            if not isinstance(answer := self._wait(priority, cancel), str):
                break
            cancel.wait(0.02 * misses)
        else:
            raise SordinoError(printable(f"no worker could begin: {answer}. Mend the cluster, and run: sordino resume"))
        with self._lock:
            self._busy += 1
        try:
            yield answer
        finally:
            answer[1].close()
            with self._lock:
                self._busy, self._active = self._busy - 1, time.monotonic()
