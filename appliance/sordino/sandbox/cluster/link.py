"""Mutual TLS between a worker and the coordinator. One thread handles all TLS, and gives callers plain sockets."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from sordino.errors import SordinoError
from sordino.sandbox.guest.multiplexer import ConnectionLost, Multiplexer

from .identity import SCHEDULER, Identity, common_name

SILENT_SECONDS = 15  # A worker, or a coordinator's kernel, that sends nothing for this long counts as lost.
T = TypeVar("T")
_copy_tasks: set[asyncio.Task[None]] = set()


class Link(Multiplexer):
    """A multiplexer over a TLS connection. `peer` has the other end's certificate."""

    def __init__(self, plain: socket.socket, peer: ssl.SSLObject) -> None:
        self._plain = plain
        self.peer = peer
        self._closed = threading.Event()
        super().__init__(plain.makefile("rb"), plain.sendall)

    def send_heartbeats(self) -> None:
        """Send empty frames until the link closes. TCP keep-alives would continue for a frozen process."""
        with suppress(ConnectionLost):
            while not self._closed.wait(SILENT_SECONDS / 5):
                self._write_frame({})

    def close(self, reason: str = "the connection was closed") -> None:
        super().close(reason)
        self._closed.set()
        with suppress(OSError):  # It is closed already.
            self._plain.shutdown(socket.SHUT_RDWR)
        self._plain.close()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="cluster", daemon=True).start()
    return loop


def _run_on_loop(work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(work, _loop()).result()


async def _read(source: asyncio.StreamReader, expect_heartbeat: bool) -> bytes:
    """Read some bytes, or return none if the peer stays silent.

    The silence is timed in steps, so that a pause of this process is not blamed on the peer.
    """
    for _ in range(5):
        with suppress(TimeoutError):
            async with asyncio.timeout(SILENT_SECONDS / 5 if expect_heartbeat else None):
                return await source.read(1 << 18)
    return b""


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, expect_heartbeat: bool) -> None:
    with suppress(OSError):  # Both ends see it as the connection's end.
        while data := await _read(source, expect_heartbeat):
            sink.write(data)
            await sink.drain()
    sink.close()


async def _bridge(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, expect_heartbeat: bool) -> Link:
    """Return a link whose plain socket is copied to and from this TLS connection."""
    tcp = writer.get_extra_info("socket")
    tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 5)
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2)
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SILENT_SECONDS * 1000)
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    ours, theirs = socket.socketpair()
    link = Link(theirs, writer.get_extra_info("ssl_object"))
    plain_reader, plain_writer = await asyncio.open_connection(sock=ours)
    for copy in (_copy(reader, plain_writer, expect_heartbeat), _copy(plain_reader, writer, expect_heartbeat=False)):
        task = asyncio.create_task(copy)
        _copy_tasks.add(task)
        task.add_done_callback(_copy_tasks.discard)
    return link


def dial(host: str, port: int, context: ssl.SSLContext) -> Link:
    async def connect() -> Link:
        async with asyncio.timeout(4 * SILENT_SECONDS):
            return await _bridge(*await asyncio.open_connection(host, port, ssl=context), expect_heartbeat=False)

    link = _run_on_loop(connect())
    threading.Thread(target=link.send_heartbeats, daemon=True).start()
    return link


def listen(listener: socket.socket, context: ssl.SSLContext, on_link: Callable[[Link], None]) -> Callable[[], object]:
    """Call `on_link` for each new connection, in a thread of its own. Return a function that stops listening."""

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = await _bridge(reader, writer, expect_heartbeat=True)
        threading.Thread(target=on_link, args=(link,), daemon=True).start()

    server = _run_on_loop(asyncio.start_server(accept, sock=listener, ssl=context, backlog=1024))
    return lambda: _loop().call_soon_threadsafe(server.close)


def require_scheduler_access(address: tuple[str, int], identity: Identity) -> None:
    """Raise unless the scheduler accepts our certificate.

    Dask sends a handshake to each peer that it accepts. Its own client would retry a refusal, and then report a
    timeout.
    """
    try:
        with identity.context(server=False).wrap_socket(socket.create_connection(address, SILENT_SECONDS)) as scheduler:
            if common_name(scheduler) != SCHEDULER or not scheduler.recv(1):
                raise ssl.SSLError("it is not a scheduler, or it refuses our certificate")
    except OSError as error:
        remedy = "Check that the scheduler is up, and that both certificates are valid and from one `cluster init`."
        raise SordinoError(f"cannot join {url_of(*address)}: {error.args[-1]}. {remedy}") from None


def own_address(peer: str) -> str:
    """Return this machine's address on the route to `peer`. Nothing is sent."""
    with socket.socket(socket.AF_INET6 if ":" in peer else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 1))
        return str(probe.getsockname()[0])


def url_of(host: str, port: int) -> str:
    return f"tls://[{host}]:{port}" if ":" in host else f"tls://{host}:{port}"
