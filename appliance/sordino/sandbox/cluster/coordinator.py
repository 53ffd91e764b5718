"""The run's side of the cluster. It asks Dask for a worker, and accepts that worker's connection."""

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

from sordino._verify.core.lines import JsonObject
from sordino._verify.text import printable
from sordino.errors import SordinoError
from sordino.sandbox.guest.multiplexer import Cancelled, ConnectionLost
from sordino.sandbox.launcher import POLL_SECONDS, START_SECONDS

from . import confined
from .identity import COORDINATOR, WORKER, cluster_keys_folder, common_name, read_identity, worker_certificate_path
from .link import Link, listen, own_address, require_scheduler_access, url_of

PORTS = 32  # How many consecutive ports are tried.
MAX_OFFERS = 20
IDLE_SECONDS = 600


def _listener(host: str, first: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    ports = range(first, first + PORTS) if first else [0]
    for port in ports:
        with suppress(OSError):  # Another run has it.
            return socket.create_server((host, port), family=family)
    raise SordinoError(f"cannot listen for workers at {host}. Free a port, or change `port` in the site's profile.")


class Coordinator:
    def __init__(
        self, stack: ExitStack, home: Path, scratch: Path, scheduler: tuple[str, int], port: int | None
    ) -> None:
        identity = read_identity(cluster_keys_folder(home) / f"{COORDINATOR}.pem")
        url = url_of(*scheduler)
        self._home = home
        self._lock = threading.Lock()
        self._fault = ""
        self._busy = 0
        self._last_active = time.monotonic()
        self._tickets: dict[str, SimpleQueue[tuple[str, Link] | str]] = {}
        require_scheduler_access(scheduler, identity)
        self._dask, first = confined.start("client", url, identity, home, scratch)
        stack.callback(self._dask.wait)
        stack.callback(self._dask.kill)
        if not first.get("slots"):
            raise SordinoError(f"the cluster at {url} has no worker. Start one with: sordino cluster worker")
        listener = _listener(own_address(scheduler[0]), port)
        self._host, self._port = listener.getsockname()[:2]
        stack.callback(listen(listener, identity.context(server=True), self._accept))
        threading.Thread(target=self._read_from_dask, daemon=True).start()

    def _read_from_dask(self) -> None:
        while True:
            message = confined.read_message(self._dask)
            if "fault" in message:
                self._fault = f"Dask's client failed: {message['fault']}"
                return
            if waiting := self._tickets.pop(str(message.get("ticket")), None):
                waiting.put(str(message.get("error")))

    def _send_to_dask(self, message: JsonObject) -> None:
        assert self._dask.stdin
        with self._lock, suppress(BrokenPipeError):  # `_read_from_dask` reports that the client has exited.
            self._dask.stdin.write(json.dumps(message).encode() + b"\n")
            self._dask.stdin.flush()

    def _is_admitted(self, link: Link, role: str) -> bool:
        if not role.startswith(WORKER):
            return False
        path = worker_certificate_path(self._home, role.removeprefix(WORKER))
        return path.exists() and ssl.PEM_cert_to_DER_cert(path.read_text()) == link.peer.getpeercert(binary_form=True)

    def _accept(self, link: Link) -> None:
        """Give a worker's connection to the job whose ticket it presents.

        A ticket works once, so a late or repeated connection gets no job, whatever Dask does.
        """
        role = common_name(link.peer)
        hello = None
        with suppress(ConnectionLost):
            hello = link.receive(START_SECONDS)
        is_admitted = self._is_admitted(link, role)
        with self._lock:
            waiting = self._tickets.pop(str(hello[0].get("ticket")), None) if hello else None
            if waiting and is_admitted:
                waiting.put((role.removeprefix(WORKER), link))
                return
        if waiting:
            waiting.put(f"the certificate of {role} is not that of an admitted worker")
            with suppress(ConnectionLost):
                link.send({"is": "dismissed"})
        link.close()

    def _request_worker(self, priority: int, cancel: threading.Event) -> tuple[str, Link] | str:
        """Return a worker's name and link, or the reason why none connected."""
        ticket = secrets.token_hex(16)
        waiting = self._tickets[ticket] = SimpleQueue()
        self._send_to_dask({"ticket": ticket, "host": self._host, "port": self._port, "priority": priority})
        began = time.monotonic()
        while not (cancel.is_set() or self._fault):
            with suppress(Empty):
                return waiting.get(timeout=POLL_SECONDS)
            if not self._busy and time.monotonic() > max(began, self._last_active) + IDLE_SECONDS:
                self._fault = f"no worker has taken a job for {IDLE_SECONDS} seconds"
        with self._lock:
            self._tickets.pop(ticket, None)
        self._send_to_dask({"ticket": ticket})
        if not waiting.empty():
            late = waiting.get()
            if not isinstance(late, str):
                late[1].close()
        if cancel.is_set():
            raise Cancelled
        raise SordinoError(printable(f"{self._fault}. Fix the cluster, and run: sordino resume"))

    @contextmanager
    def worker(self, priority: int, cancel: threading.Event) -> Iterator[tuple[str, Link]]:
        """Yield a worker's name and link. A job that no worker has begun is offered again, which needs no record."""
        for misses in range(MAX_OFFERS):
            answer = self._request_worker(priority, cancel)
            if not isinstance(answer, str):
                break
            cancel.wait(0.02 * misses)
        else:
            raise SordinoError(printable(f"no worker could begin: {answer}. Fix the cluster, and run: sordino resume"))
        with self._lock:
            self._busy += 1
        try:
            yield answer
        finally:
            answer[1].close()
            with self._lock:
                self._busy -= 1
                self._last_active = time.monotonic()
