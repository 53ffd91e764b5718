"""Mutual TLS between a worker and the coordinator. One thread holds every TLS connection, and hands out plain ones."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from sordino.errors import SordinoError
from sordino.sandbox.guest.multiplexer import Lost, Multiplexer

from .identity import SCHEDULER, Identity, common_name

SILENT_SECONDS = 15  # After this long without a word from a worker, or from a coordinator's kernel, it counts as lost.
T = TypeVar("T")
_joints: set[asyncio.Task[None]] = set()


class Link(Multiplexer):
    def __init__(self, plain: socket.socket, peer: ssl.SSLObject) -> None:
        self._plain, self.peer, self._closed = plain, peer, threading.Event()
        super().__init__(plain.makefile("rb"), plain.sendall)

    def beat(self) -> None:
        """Sends empty frames until the end. The kernel would go on answering for a process that is frozen."""
        with suppress(Lost):
            while not self._closed.wait(SILENT_SECONDS / 5):
                self._frame({})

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


def _call(work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(work, _loop()).result()


async def _read(source: asyncio.StreamReader, beats: bool) -> bytes:
    """Silence is counted in steps, so that a pause of this process's own is not held against the other."""
    for _ in range(5):
        with suppress(TimeoutError):
            async with asyncio.timeout(SILENT_SECONDS / 5 if beats else None):
                return await source.read(1 << 18)
    return b""


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, beats: bool) -> None:
    with suppress(OSError):  # Both ends see it as the connection's end.
        while data := await _read(source, beats):
            sink.write(data)
            await sink.drain()
    sink.close()


async def _join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, beats: bool) -> Link:
    """`beats` says that the other end does."""
    wire, (ours, theirs) = writer.get_extra_info("socket"), socket.socketpair()
    wire.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    timing = {socket.TCP_KEEPIDLE: 5, socket.TCP_KEEPINTVL: 2, socket.TCP_USER_TIMEOUT: SILENT_SECONDS * 1000}
    for option, value in (timing | {socket.TCP_NODELAY: 1}).items():
        wire.setsockopt(socket.IPPROTO_TCP, option, value)
    link, (inner_reader, inner_writer) = (
        Link(theirs, writer.get_extra_info("ssl_object")),
        await asyncio.open_connection(sock=ours),
    )
    for joint in (_copy(reader, inner_writer, beats), _copy(inner_reader, writer, beats=False)):
        _joints.add(task := asyncio.create_task(joint))
        task.add_done_callback(_joints.discard)
    return link


def dial(host: str, port: int, context: ssl.SSLContext) -> Link:
    async def connect() -> Link:
        async with asyncio.timeout(4 * SILENT_SECONDS):
            return await _join(*await asyncio.open_connection(host, port, ssl=context), beats=False)

    threading.Thread(target=(link := _call(connect())).beat, daemon=True).start()
    return link


def listen(listener: socket.socket, context: ssl.SSLContext, take: Callable[[Link], None]) -> Callable[[], object]:
    """`take` runs in a thread of its own. Returns what ends the listening."""

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        threading.Thread(target=take, args=(await _join(reader, writer, beats=True),), daemon=True).start()

    server = _call(asyncio.start_server(accept, sock=listener, ssl=context, backlog=1024))
    return lambda: _loop().call_soon_threadsafe(server.close)


def require_welcome(at: tuple[str, int], identity: Identity) -> None:
    """Dask greets whoever it admits. Left to itself it would retry a refusal, and then report a timeout."""
    try:
        with identity.context(server=False).wrap_socket(socket.create_connection(at, SILENT_SECONDS)) as scheduler:
            if common_name(scheduler) != SCHEDULER or not scheduler.recv(1):
                raise ssl.SSLError("it is no scheduler, or refuses our certificate")
    except OSError as error:
        remedy = "Check that the scheduler is up, and that both certificates are valid and from one `cluster init`."
        raise SordinoError(f"cannot join {url_of(*at)}: {error.args[-1]}. {remedy}") from None


def own_address(toward: str) -> str:
    """This machine's address, as the scheduler's network sees it. Nothing is sent."""
    with socket.socket(socket.AF_INET6 if ":" in toward else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((toward, 1))
        return str(probe.getsockname()[0])


def url_of(host: str, port: int) -> str:
    return f"tls://[{host}]:{port}" if ":" in host else f"tls://{host}:{port}"
