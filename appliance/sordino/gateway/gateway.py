"""The gateway's interface to a run. The HTTP server is imported and started only when a sandbox first connects."""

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

    def run(self, launcher: Launcher, job: Job, connection: GatewayConnection) -> Outcome:
        """Run a job with access to the gateway. Returns only after all of the job's requests are recorded."""

        def accept(accepted: socket.socket) -> None:
            self.start().serve(connection, accepted)

        try:
            return launcher.run(replace(job, door=accept, halt=connection.halt, ports=list(connection.local_mirrors)))
        finally:
            if self._server:
                self._server.release(connection)

    def close(self) -> None:
        if self._server:
            self._server.close()
