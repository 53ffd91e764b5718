"""Handles one request from a sandbox: refuses it, or forwards it and returns the reply."""

import asyncio
import re
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from sordino.log.content import MAX_TEXT
from sordino.log.credentials.records import holds_credential
from sordino.log.shared_sync import SharedSync
from sordino.sandbox.launcher import GATEWAY_PORT

from . import mirror
from .admission import NotAllowed, Refused, admit
from .budget_limiter import worst_case_spend
from .client import Client, explain
from .connection import GatewayConnection, Upstream
from .meter import Meter, as_forwarded
from .protocols import ROUTES, Route
from .slots import Slots

ANTHROPIC_VERSION = "2023-06-01"
BUSY_WAITS = (0.25, 0.5, 1, 2, 4, 8, 15, 30)  # Seconds, while a server answers that it is busy or loading.


class _TooLong(Exception):
    def __str__(self) -> str:
        return f"the reply is longer than the limit of {MAX_TEXT >> 20} MiB"


def _error(status: int, message: str) -> web.Response:
    response = web.json_response({"error": {"message": f"Sordino: {message}", "type": "gateway"}}, status=status)
    response.force_close()
    return response


@dataclass(frozen=True)
class Relay:
    client: Client
    durable: SharedSync
    slots: Slots

    async def handle(self, connection: GatewayConnection, request: web.BaseRequest) -> web.StreamResponse:
        try:
            if url := _proxy_target(request):
                return await mirror.fetch(self.client, self.durable, connection, request, url)
            upstream = _authenticate(connection, request)
            if (request.method, request.path) == ("GET", "/v1/models"):
                return web.json_response({"object": "list", "data": [{"id": upstream.model, "object": "model"}]})
            if request.method != "POST" or request.path not in ROUTES:
                raise Refused(404, "route", "only chat completions, messages and responses are passed on")
            return await self._call(connection, upstream, ROUTES[request.path], request)
        except Refused as error:
            refusal = error
        except _TooLong:
            refusal = Refused(413, "too_large", "the request passes 32 MiB")
        connection.refuse(refusal.reason, f"{request.method} {request.raw_path[:500]}: {refusal}")
        await self.durable.wait()
        return _error(refusal.status, str(refusal))

    async def _call(
        self, connection: GatewayConnection, upstream: Upstream, route: Route, request: web.BaseRequest
    ) -> web.StreamResponse:
        body = await _read(request.content)
        # A header from the agent is forwarded only if it is also recorded.
        headers = {"Content-Type": "application/json", **upstream.authorization}
        if route.anthropic:
            headers |= _anthropic_headers(upstream, request)
        betas = headers.get("anthropic-beta")
        try:
            admitted = admit(route, body, upstream.model, upstream.allow, betas or "")
        except NotAllowed as refusal:
            if route.generates:
                connection.note_refused_call(str(refusal), refusal.offers_tools)
            raise
        if kinds := await connection.limiter.secrets_in(admitted.request):
            raise connection.trip("secrets.requests", f": a request holds {', '.join(kinds)}")
        if reply := connection.cached_reply(route, betas, body, admitted):
            await self.durable.wait()
            reply, content_type = as_forwarded(route, 200, reply, admitted.usage_asked)
            return web.Response(body=reply, content_type=content_type)
        reservation = worst_case_spend(admitted.request, len(body), upstream.price)
        async with connection.limiter.reserve(connection.task, reservation), self.slots.acquire(upstream):
            call = connection.request(route.name, betas, body, admitted.usage_asked)
            meter = Meter(route, admitted.request, len(body))
            try:
                await self.durable.wait()
                exchange = _Exchange(self.client, upstream, request, meter, admitted.usage_asked)
                response = await exchange.run(headers, admitted.outgoing)
            except asyncio.CancelledError:
                meter.abandoned = True
                raise
            finally:
                connection.reply(call, meter)
        await self.durable.wait()
        return response


def _proxy_target(request: web.BaseRequest) -> str | None:
    """Return the URL or host that a proxy request asks for, or None if the request is for the gateway itself."""
    if request.method == "CONNECT" or not request.raw_path.startswith("/"):
        return request.raw_path
    port = request.get_extra_info("sockname", ("", GATEWAY_PORT))[1]
    return None if port == GATEWAY_PORT else f"http://{request.host}{request.raw_path}"


def _authenticate(connection: GatewayConnection, request: web.BaseRequest) -> Upstream:
    """Return the sandbox's endpoint if the request carries its token. Otherwise raise `Refused`."""
    if connection.upstream is None:
        raise Refused(403, "no_endpoint", "this sandbox has no endpoint")
    presented = [request.headers.get("X-Api-Key", "")]
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        presented.append(bearer)
    if not any(map(connection.token.accepts, presented)):
        raise Refused(401, "token", "send OPENAI_API_KEY as a bearer token, or as x-api-key")
    return connection.upstream


def _anthropic_headers(upstream: Upstream, request: web.BaseRequest) -> dict[str, str]:
    betas = ",".join(request.headers.getall("anthropic-beta", [])).replace(" ", "")
    if not re.fullmatch(r"[A-Za-z0-9._,-]{0,1000}", betas) or holds_credential(betas):  # The header is recorded.
        raise Refused(400, "malformed", "anthropic-beta must be a short list of names")
    headers = {"anthropic-version": ANTHROPIC_VERSION, "anthropic-beta": betas, "x-api-key": upstream.credential}
    return {name: value for name, value in headers.items() if value}


async def _read(stream: aiohttp.StreamReader) -> bytes:
    body = bytearray()
    while block := await stream.read(1 << 16):
        body += block
        if len(body) > MAX_TEXT:
            raise _TooLong
    return bytes(body)


class _Exchange:
    """One request to the model server, and the forwarding of its reply to the agent."""

    def __init__(
        self, client: Client, upstream: Upstream, request: web.BaseRequest, meter: Meter, usage_asked: bool
    ) -> None:
        self._client = client
        self._upstream = upstream
        self._request = request
        self._meter = meter
        self._hide_usage = usage_asked  # An agent that did not ask may not expect a chunk with no choice.
        self._stream: web.StreamResponse | None = None

    async def run(self, request_headers: dict[str, str], body: bytes) -> web.StreamResponse:
        try:
            async with await self._send(request_headers, body) as reply:
                self._meter.status = reply.status
                headers = {"Content-Type": reply.headers.get("Content-Type", "application/json")}
                if reply.status < 300 and reply.content_type == "text/event-stream":
                    return await self._pass_stream(reply, headers)
                whole = self._redact(await _read(reply.content))
                self._meter.whole(whole)
                return web.Response(status=reply.status, body=whole, headers=headers)
        except (aiohttp.ClientError, TimeoutError, _TooLong) as error:
            destination = self._upstream.destination
            self._meter.fault = f"the exchange with {destination.url} broke off: {explain(destination, error)}"
        if self._stream is None:
            return _error(502, self._meter.fault)
        if self._request.transport:
            self._request.transport.close()  # Without the final chunk, so that the agent also sees a broken stream.
        return self._stream

    async def _send(self, headers: dict[str, str], body: bytes) -> aiohttp.ClientResponse:
        """Send the request, and retry with back-off while the server answers that it is busy."""
        while True:
            reply = await self._client.request(
                self._upstream.destination, "POST", self._meter.route.path, headers, body
            )
            if reply.status not in (429, 503) or self._meter.waits == len(BUSY_WAITS):
                return reply
            reply.close()
            await asyncio.sleep(BUSY_WAITS[self._meter.waits])
            self._meter.waits += 1

    def _redact(self, data: bytes) -> bytes:
        """Remove the server's API key from a reply, since servers quote it in errors.

        A short key, such as `none`, may be an ordinary word, so it is removed only from error replies.
        """
        secret = self._upstream.credential
        if secret and (len(secret) >= 16 or self._meter.status != 200):
            return data.replace(secret.encode(), b"[credential]")
        return data

    async def _pass_stream(self, reply: aiohttp.ClientResponse, headers: dict[str, str]) -> web.StreamResponse:
        stream = self._stream = web.StreamResponse(status=reply.status, headers=headers)
        pending = bytearray()
        hidden = False  # Whether the previous line was hidden. If so, the blank line after it is hidden too.
        await self._write(b"")
        async for block in reply.content.iter_any():
            if len(self._meter.body) + len(pending) + len(block) > MAX_TEXT:
                raise _TooLong
            pending += block
            end = pending.rfind(b"\n", len(pending) - len(block)) + 1
            passed = []
            for line in self._redact(bytes(pending[:end])).splitlines(keepends=True):
                usage_only = self._meter.line(line) and self._hide_usage
                if not (usage_only or (hidden and not line.strip())):
                    passed.append(line)
                hidden = usage_only
            del pending[:end]
            await self._write(b"".join(passed))
        rest = self._redact(bytes(pending))
        self._meter.line(rest)
        self._meter.end_of_stream()
        await self._write(rest)
        return stream

    async def _write(self, data: bytes) -> None:
        assert self._stream is not None
        try:
            await self._stream.prepare(self._request)
            if data:
                await self._stream.write(data)
        except ConnectionError:
            raise asyncio.CancelledError from None  # The agent disconnected, which is not the server's fault.
