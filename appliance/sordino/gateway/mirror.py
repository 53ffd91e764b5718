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

_RETURNED = ("Content-Type", "Location", "ETag", "Last-Modified")


def _find(door: GatewayConnection, url: str) -> tuple[str, Destination, str]:
    """The mirror's name, where it is, and the rest of the URL."""
    try:
        parts, place = urlsplit(url), host_and_port(url)
    except ValueError:
        raise Refused(400, "malformed", "that is not a URL") from None
    for name, to in door.mirrors.items():
        own = urlsplit(to.url)
        if (own.scheme, to.dialled) != (parts.scheme, place):
            continue
        if own.scheme == "https":
            return name, to, ""
        climbs = any(part.startswith("..") for part in unquote(parts.path).replace("\\", "/").split("/"))
        if f"{parts.path}/".startswith(f"{own.path}/") and not climbs:
            return name, to, parts.path[len(own.path) :] + (f"?{parts.query}" if parts.query else "")
    raise Refused(403, "outside_host", "this sandbox has no network" + (" but its mirrors" if door.mirrors else ""))


async def fetch(
    client: Client, durable: SharedSync, door: GatewayConnection, request: web.BaseRequest, url: str
) -> web.StreamResponse:
    if request.method == "CONNECT":
        name, to, _ = _find(door, f"https://{url}")
        assert request.transport
        request.transport.pause_reading()
        with closing(request.transport):
            await tunnel(durable, door, name, request.transport.get_extra_info("socket").dup(), proxied=True)
        raise asyncio.CancelledError  # The connection is over, and takes no response.
    name, to, rest = _find(door, url)
    if request.method not in ("GET", "HEAD") or url.startswith("https:"):
        raise Refused(403, "route", "a mirror can only be read: by GET or HEAD, or by CONNECT where it has TLS")
    door.reach(name, f"{request.method} {to.url}{rest}")
    await durable.wait()
    response = web.StreamResponse()
    try:
        # The one header that passes: package indexes choose their format by it.
        accept = {"Accept": request.headers.get("Accept", "*/*")[:200]}
        async with await client.request(to, request.method, rest, accept) as reply:
            response.set_status(reply.status)
            response.headers.update({key: reply.headers[key] for key in _RETURNED if key in reply.headers})
            response.content_length = None if "Content-Encoding" in reply.headers else reply.content_length
            await response.prepare(request)
            async for block in reply.content.iter_any():
                await response.write(block)
    except (aiohttp.ClientError, OSError) as error:
        if not response.prepared:
            return web.Response(status=502, text=f"Sordino: cannot reach the mirror {name}: {explain(to, error)}")
        if request.transport:
            request.transport.close()  # With no last chunk, so that half a file does not pass for a whole one.
    return response


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):  # Either side may hang up, and the other then sees the connection close.
        while block := await reader.read(1 << 16):
            writer.write(block)
            await writer.drain()
    writer.close()


async def tunnel(
    durable: SharedSync, door: GatewayConnection, name: str, connection: socket.socket, proxied: bool
) -> None:
    inward, back = await asyncio.open_connection(sock=connection)
    with closing(back):
        to = door.mirrors[name]
        door.reach(name, "CONNECT {}:{}".format(*to.dialled))
        await durable.wait()
        try:
            outward, on = await connect(to)
        except OSError:
            back.write(b"HTTP/1.1 502 Sordino cannot reach the mirror\r\n\r\n" if proxied else b"")
            return
        with closing(on):
            back.write(b"HTTP/1.1 200 OK\r\n\r\n" if proxied else b"")
            await asyncio.gather(_copy(inward, on), _copy(outward, back))
