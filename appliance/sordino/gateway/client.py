"""The appliance's one HTTP client. It takes a destination that the profile admitted, never a bare URL."""

import asyncio
import socket
import ssl
from collections.abc import Mapping
from contextlib import aclosing
from email.utils import parsedate_to_datetime

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from sordino.errors import SordinoError

from .connection import Upstream
from .destination import Destination

CONNECT_SECONDS = 30
_SHORT_SECONDS, _SHORT_BYTES = 10, 1 << 20


class _Pinned(AbstractResolver):
    def __init__(self, addresses: tuple[str, ...]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        """It holds nothing open."""


def connector(to: Destination) -> aiohttp.TCPConnector:
    # A kept connection could be closed by the server under a request that must not be sent twice.
    return aiohttp.TCPConnector(limit=0, force_close=True, resolver=_Pinned(to.addresses), ssl=to.tls or True)


class Client:
    def __init__(self) -> None:
        self._sessions: dict[Destination, aiohttp.ClientSession] = {}

    async def request(
        self, to: Destination, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        """`path` is appended to the destination's URL, as it is spelt. A redirect is returned, not followed."""
        assert path == "" or path[0] in "/?"
        if to not in self._sessions:
            # A model may think for as long as the attempt lasts, so only connecting has a time limit.
            self._sessions[to] = aiohttp.ClientSession(
                connector=connector(to),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                trust_env=False,
            )
        url = URL(str(URL(to.url)).removesuffix("/") + path, encoded=True)
        options = {"Accept-Encoding": "identity", **headers}
        return await self._sessions[to].request(
            method, url, data=body, headers=options, proxy=to.proxy, allow_redirects=False
        )

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()


async def connect(to: Destination) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """A bare connection, for a tunnel."""
    for address in to.addresses:
        try:
            return await asyncio.wait_for(asyncio.open_connection(address, to.dialled[1]), CONNECT_SECONDS)
        except OSError:
            if address == to.addresses[-1]:
                raise
    raise AssertionError("a destination has an address")


def explain(to: Destination, error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"its certificate is not trusted: {reason}. Name the PEM file of the CA that signed it in `ca`"
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its own words would quote the proxy's password.
        return f"the proxy answered {error.status}"
    said = str(error) or type(error).__name__
    hung_up = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError | ssl.SSLError)
    if to.tls and hung_up and not isinstance(error, aiohttp.ClientConnectorError):
        return f"{said}. If the server wants a client certificate, check `client_cert` and `client_key`"
    return said


def fetch(
    to: Destination, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
) -> tuple[int, bytes]:
    """One small exchange, from a thread that has no event loop. Returns the status and the body."""

    async def ask() -> tuple[int, bytes]:
        async with (
            asyncio.timeout(_SHORT_SECONDS),
            aclosing(Client()) as client,
            await client.request(to, method, path, headers, body) as reply,
        ):
            data = b""
            async for part in reply.content.iter_any():
                if len(data := data + part) > _SHORT_BYTES:
                    raise SordinoError(f"{to.url} answers with more than {_SHORT_BYTES >> 20} MiB. Check the URL.")
            return reply.status, data

    try:
        return asyncio.run(ask())
    except (aiohttp.ClientError, TimeoutError) as error:
        why = f"no answer in {_SHORT_SECONDS} seconds" if isinstance(error, TimeoutError) else explain(to, error)
        raise SordinoError(f"cannot reach {to.url}: {why}. Start the server, or mend its settings.") from None


def has_route(upstream: Upstream, protocol: str) -> tuple[bool | None, str]:
    """Whether the server has this protocol, or None if that is unclear, and what it answered.

    The request is empty, so a server that has the route refuses it as malformed, and no model runs.
    """

    async def ask() -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json", **upstream.authorization}
        headers |= {"x-api-key": upstream.credential} if upstream.credential and protocol == "messages" else {}
        async with (
            asyncio.timeout(10),
            aclosing(Client()) as client,
            await client.request(upstream.to, "POST", f"/{protocol}", headers, b"{}") as reply,
        ):
            return reply.status, await reply.content.read(1000)

    try:
        status, said = asyncio.run(ask())
    except (aiohttp.ClientError, TimeoutError) as error:
        return None, "no answer in 10 seconds" if isinstance(error, TimeoutError) else explain(upstream.to, error)
    known = dict.fromkeys((200, 400, 422), True) | dict.fromkeys((404, 405, 501), False)
    known |= {500: True} if b"is required" in said else {}  # That is how llama.cpp refuses it.
    return known.get(status), f"status {status} for /{protocol}"


def probe(upstream: Upstream) -> tuple[str, list[str] | None, float | None]:
    """Ask for the server's list of models, which costs no tokens. Also gives that list, and the server's clock."""

    async def ask() -> tuple[int, object, str | None]:
        async with (
            asyncio.timeout(10),
            aclosing(Client()) as client,
            await client.request(upstream.to, "GET", "/models", upstream.authorization) as reply,
        ):
            is_json = reply.status == 200 and reply.content_type == "application/json"
            return reply.status, await reply.json() if is_json else None, reply.headers.get("Date")

    url = upstream.to.url
    try:
        status, listing, date = asyncio.run(ask())
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        why = "no answer in 10 seconds" if isinstance(error, TimeoutError) else explain(upstream.to, error)
        raise SordinoError(f"cannot reach {url}: {why}. Start the server, or mend its settings.") from None
    if status in (401, 403):
        raise SordinoError(f"{url} refuses the credential (status {status}). Check `api_key_env`.")
    if 300 <= status < 400:
        raise SordinoError(f"{url} answers with a redirect, and none is followed. Give the URL that it leads to.")
    entries = listing.get("data") if isinstance(listing, dict) else None
    models = [str(entry.get("id")) for entry in entries if isinstance(entry, dict)] if type(entries) is list else None
    try:
        clock = parsedate_to_datetime(date).timestamp() if date else None
    except ValueError:
        clock = None  # Then it has told no time.
    return f"{url} answers at {', '.join(upstream.to.addresses)} (status {status} for its models)", models, clock
