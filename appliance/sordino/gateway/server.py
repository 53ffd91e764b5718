"""Serves the connections that sandboxes make to their doors, on one event loop in a thread of its own."""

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
    server: web.Server
    requests: set[asyncio.Task[Any]] = field(default_factory=set)
    crash: BaseException | None = None


class Server:
    def __init__(self, log: Log) -> None:
        self._relay = Relay(Client(), SharedSync(log), Slots(log.home))
        # Each stream takes two descriptors, and the usual allowance is 1,024.
        allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(ceiling, 1 << 16)), ceiling))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
        self._thread.start()
        self._doors: dict[GatewayConnection, _Served] = {}
        # aiohttp would print an agent's malformed HTTP on the operator's terminal. Our own faults
        # do not go this way: `release` raises them.
        self._logger = logging.Logger("gateway")
        self._logger.addHandler(logging.NullHandler())

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def serve(self, door: GatewayConnection, connection: socket.socket) -> None:
        self._call(self._serve(door, connection))

    async def _serve(self, door: GatewayConnection, connection: socket.socket) -> None:
        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            task = asyncio.current_task()
            if task is None or door not in self._doors:
                raise asyncio.CancelledError
            served.requests.add(task)
            task.add_done_callback(served.requests.discard)
            try:
                return await self._relay.handle(door, request)
            except (ConnectionError, web.RequestPayloadError, aiohttp.http.HttpProcessingError):
                door.refuse("malformed", f"{request.method} {request.raw_path}: the request's body is broken")
                raise
            except Exception as error:
                served.crash = error
                raise

        if door not in self._doors:
            server = web.Server(handle, handler_cancellation=True, access_log=None, logger=self._logger)
            self._doors[door] = _Served(server)
        served = self._doors[door]
        mirror = door.local_mirrors.get(connection.getsockname()[1])
        if max(len(served.server.connections), len(served.requests)) >= MAX_CONNECTIONS:
            connection.close()
            door.refuse("too_many", f"more than {MAX_CONNECTIONS} connections at once")
        elif mirror and door.mirrors[mirror].url.startswith("https:"):
            served.requests.add(task := self._loop.create_task(self._tunnel(served, door, mirror, connection)))
            task.add_done_callback(served.requests.discard)
        else:
            await self._loop.connect_accepted_socket(served.server, connection)

    async def _tunnel(self, served: _Served, door: GatewayConnection, mirror: str, connection: socket.socket) -> None:
        try:
            await tunnel(self._relay.durable, door, mirror, connection, proxied=False)
        except Refused as refusal:
            door.refuse(refusal.reason, str(refusal))
        except Exception as error:  # noqa: BLE001 - raised again by `release`
            served.crash = error

    def release(self, door: GatewayConnection) -> None:
        """Returns once every call of the door has its reply on the record."""
        self._call(self._release(door))

    async def _release(self, door: GatewayConnection) -> None:
        if served := self._doors.pop(door, None):
            for connection in served.server.connections:
                connection.force_close()
            for task in served.requests:
                task.cancel()
            await asyncio.gather(*served.requests, return_exceptions=True)
            if served.crash:
                raise served.crash

    def close(self) -> None:
        self._call(self._relay.client.aclose())
        self._call(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
