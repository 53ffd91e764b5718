"""The gateway as a run sees it. The HTTP server loads only if some sandbox knocks."""

import socket
import threading
from dataclasses import replace
from typing import TYPE_CHECKING

from sordino.log.writer import Log
from sordino.sandbox.launcher import Job, Launcher, Outcome

from .connection import GatewayConnection

if TYPE_CHECKING:
    from .server import Server


class Gateway:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._server: Server | None = None
        self._lock = threading.Lock()

    def start(self) -> "Server":
        with self._lock:
            if self._server is None:
                from .server import Server

                self._server = Server(self._log)
            return self._server

    def run(self, launcher: Launcher, job: Job, door: GatewayConnection) -> Outcome:
        """Run a job with this door. Returns once all that went through it is on the record."""

        def knock(connection: socket.socket) -> None:
            self.start().serve(door, connection)

        try:
            return launcher.run(replace(job, door=knock, halt=door.halt, ports=list(door.local_mirrors)))
        finally:
            if self._server:
                self._server.release(door)

    def close(self) -> None:
        if self._server:
            self._server.close()
