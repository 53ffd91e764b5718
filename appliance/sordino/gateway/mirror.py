"""Lets a sandbox read from the site's package mirrors. Each request, or each TLS connection, is recorded first."""

import asyncio
import socket
from contextlib import closing, suppress
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp import web

from sordino.log.shared_sync import SharedSync

from .admission import Refused
from .client import Client, connect, explain
from .connection import GatewayConnection
from .destination import Destination, host_and_port

_RETURNED_HEADERS = ("Content-Type", "Location", "ETag", "Last-Modified")


def _find(connection: GatewayConnection, url: str) -> tuple[str, Destination, str]:
    """Return the name and destination of the mirror that serves `url`, and the rest of the URL. Raises `Refused`."""
    try:
        parts = urlsplit(url)
        target = host_and_port(url)
    except ValueError:
        raise Refused(400, "malformed", "that is not a URL") from None
    for name, destination in connection.mirrors.items():
        mirror = urlsplit(destination.url)
        if (mirror.scheme, destination.host_and_port) != (parts.scheme, target):
            continue
        if mirror.scheme == "https":
            return name, destination, ""
        leaves_folder = any(part.startswith("..") for part in unquote(parts.path).replace("\\", "/").split("/"))
        if f"{parts.path}/".startswith(f"{mirror.path}/") and not leaves_folder:
            return name, destination, parts.path[len(mirror.path) :] + (f"?{parts.query}" if parts.query else "")
    if connection.mirrors:
        raise Refused(403, "outside_host", "this sandbox has no network but its mirrors")
    raise Refused(403, "outside_host", "this sandbox has no network")


async def fetch(
    client: Client, durable: SharedSync, connection: GatewayConnection, request: web.BaseRequest, url: str
) -> web.StreamResponse:
    """Answer a proxy request from a mirror, or raise `Refused`."""
    if request.method == "CONNECT":
        name, destination, _ = _find(connection, f"https://{url}")
        assert request.transport
        request.transport.pause_reading()
        with closing(request.transport):
            await tunnel(durable, connection, name, request.transport.get_extra_info("socket").dup(), proxied=True)
        raise asyncio.CancelledError  # The tunnel has closed, so no response can be sent.
    name, destination, rest = _find(connection, url)
    if request.method not in ("GET", "HEAD") or url.startswith("https:"):
        raise Refused(403, "route", "a mirror can only be read: by GET or HEAD, or by CONNECT where it has TLS")
    connection.record_mirror_request(name, f"{request.method} {destination.url}{rest}")
    await durable.wait()
    response = web.StreamResponse()
    try:
        # Only this header is forwarded, because package indexes choose their format by it.
        accept = {"Accept": request.headers.get("Accept", "*/*")[:200]}
        async with await client.request(destination, request.method, rest, accept) as reply:
            response.set_status(reply.status)
            response.headers.update({key: reply.headers[key] for key in _RETURNED_HEADERS if key in reply.headers})
            response.content_length = None if "Content-Encoding" in reply.headers else reply.content_length
            await response.prepare(request)
            async for block in reply.content.iter_any():
                await response.write(block)
    except (aiohttp.ClientError, OSError) as error:
        if not response.prepared:
            return web.Response(
                status=502, text=f"Sordino: cannot reach the mirror {name}: {explain(destination, error)}"
            )
        if request.transport:
            request.transport.close()  # Without the final chunk, so that half a file is not taken for a whole one.
    return response


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):  # Either side may disconnect. The other then sees the connection close.
        while block := await reader.read(1 << 16):
            writer.write(block)
            await writer.drain()
    writer.close()


async def tunnel(
    durable: SharedSync, connection: GatewayConnection, name: str, accepted: socket.socket, proxied: bool
) -> None:
    """Copy bytes between a sandbox and a TLS mirror. If `proxied`, the sandbox sent CONNECT and expects a status."""
    from_sandbox, to_sandbox = await asyncio.open_connection(sock=accepted)
    with closing(to_sandbox):
        destination = connection.mirrors[name]
        connection.record_mirror_request(name, "CONNECT {}:{}".format(*destination.host_and_port))
        await durable.wait()
        try:
            from_mirror, to_mirror = await connect(destination)
        except OSError:
            if proxied:
                to_sandbox.write(b"HTTP/1.1 502 Sordino cannot reach the mirror\r\n\r\n")
            return
        with closing(to_mirror):
            if proxied:
                to_sandbox.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_copy(from_sandbox, to_mirror), _copy(from_mirror, to_sandbox))
