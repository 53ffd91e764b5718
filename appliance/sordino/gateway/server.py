"""Serves the sockets that sandboxes open to the gateway, on one event loop in its own thread."""

import asyncio
import logging
import resource
import socket
import threading
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp
from aiohttp import web

from sordino.log.shared_sync import SharedSync
from sordino.log.writer import Log

from .admission import Refused
from .client import Client
from .connection import GatewayConnection
from .mirror import tunnel
from .relay import Relay
from .slots import Slots

MAX_CONNECTIONS = 256
T = TypeVar("T")


@dataclass
class _Served:
    """The HTTP server of one sandbox, with its open requests and any unexpected exception."""

    server: web.Server
    requests: set[asyncio.Task[Any]] = field(default_factory=set)
    crash: BaseException | None = None


class Server:
    def __init__(self, log: Log) -> None:
        self._relay = Relay(Client(), SharedSync(log), Slots(log.home))
        # Each stream takes two descriptors, and the usual limit is 1,024.
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, 1 << 16)), hard_limit))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
        self._thread.start()
        self._served: dict[GatewayConnection, _Served] = {}
        # aiohttp would print an agent's malformed HTTP on the operator's terminal. Our own exceptions are not lost by
        # silencing it, because `release` raises them.
        self._logger = logging.Logger("gateway")
        self._logger.addHandler(logging.NullHandler())

    def _run_on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def serve(self, connection: GatewayConnection, accepted: socket.socket) -> None:
        self._run_on_loop(self._serve(connection, accepted))

    async def _serve(self, connection: GatewayConnection, accepted: socket.socket) -> None:
        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            task = asyncio.current_task()
            if task is None or connection not in self._served:
                raise asyncio.CancelledError
            served.requests.add(task)
            task.add_done_callback(served.requests.discard)
            try:
                return await self._relay.handle(connection, request)
            except (ConnectionError, web.RequestPayloadError, aiohttp.http.HttpProcessingError):
                connection.refuse("malformed", f"{request.method} {request.raw_path}: the request's body is broken")
                raise
            except Exception as error:
                served.crash = error
                raise

        if connection not in self._served:
            server = web.Server(handle, handler_cancellation=True, access_log=None, logger=self._logger)
            self._served[connection] = _Served(server)
        served = self._served[connection]
        mirror = connection.local_mirrors.get(accepted.getsockname()[1])
        if max(len(served.server.connections), len(served.requests)) >= MAX_CONNECTIONS:
            accepted.close()
            connection.refuse("too_many", f"more than {MAX_CONNECTIONS} connections at once")
        elif mirror and connection.mirrors[mirror].url.startswith("https:"):
            task = self._loop.create_task(self._tunnel(served, connection, mirror, accepted))
            served.requests.add(task)
            task.add_done_callback(served.requests.discard)
        else:
            await self._loop.connect_accepted_socket(served.server, accepted)

    async def _tunnel(
        self, served: _Served, connection: GatewayConnection, mirror: str, accepted: socket.socket
    ) -> None:
        try:
            await tunnel(self._relay.durable, connection, mirror, accepted, proxied=False)
        except Refused as refusal:
            connection.refuse(refusal.reason, str(refusal))
        except Exception as error:  # noqa: BLE001 - raised again by `release`
            served.crash = error

    def release(self, connection: GatewayConnection) -> None:
        """Close a sandbox's sockets. Returns only after each of its calls has a recorded reply."""
        self._run_on_loop(self._release(connection))

    async def _release(self, connection: GatewayConnection) -> None:
        if served := self._served.pop(connection, None):
            for handler in served.server.connections:
                handler.force_close()
            for task in served.requests:
                task.cancel()
            await asyncio.gather(*served.requests, return_exceptions=True)
            if served.crash:
                raise served.crash

    def close(self) -> None:
        self._run_on_loop(self._relay.client.aclose())
        self._run_on_loop(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
