"""Checks every request before any route sees it: its rate, its size, and who is calling.

It refuses by default, so a new route cannot be left open, and nothing is parsed for an unknown caller.
"""

import asyncio
import json
import time
from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sordino.errors import SordinoError

from .access import Access

MAX_BODY = 2 << 20
MAX_LOGIN_BODY = 4096
BODY_SECONDS = 30
RATE, BURST = 50, 300  # Requests a second, for each credential.
ANONYMOUS_RATE, ANONYMOUS_BURST = 5, 150  # For each address.
COOKIE, HOOKS = "sordino_page", "/hooks/"
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """Return the JSON in ASCII, which can spell any text and holds no terminal escape."""
        return json.dumps(content, separators=(",", ":")).encode()


def refusal(status: int, message: str) -> Response:
    headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(status)
    return Json({"error": message}, status, headers)


def is_public(path: str) -> bool:
    return path in ("/health", "/login") or path.startswith("/login/")


def _is_page(path: str) -> bool:
    return path == "/" or path.startswith("/assets/")


def bearer(request: Request) -> str:
    """Return the request's bearer token, or an empty string."""
    kind, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if kind.lower() == "bearer" else ""


class _RateLimiter:
    """A token bucket for each key."""

    def __init__(self, rate: int, burst: int) -> None:
        self._rate, self._burst = rate, burst
        self._levels: dict[str, tuple[float, float]] = {}

    def take(self, key: str) -> bool:
        """Count a request, and return whether it is within the limit."""
        moment = time.monotonic()
        level, then = self._levels.pop(key, (self._burst, moment))
        level = min(self._burst, level + (moment - then) * self._rate)
        is_allowed = level >= 1
        self._levels[key] = (level - 1 if is_allowed else level, moment)
        if len(self._levels) > 10_000:
            del self._levels[next(iter(self._levels))]
        return is_allowed


class _Refused(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


class AuthenticationMiddleware:
    def __init__(self, app: ASGIApp, access: Access, is_signed: Callable[[str, str, bytes], bool]) -> None:
        self._app, self._access, self._is_signed = app, access, is_signed
        self._known, self._anonymous = _RateLimiter(RATE, BURST), _RateLimiter(ANONYMOUS_RATE, ANONYMOUS_BURST)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                strict = {"strict-transport-security": "max-age=31536000"} if scope["scheme"] == "https" else {}
                added = [(name.encode(), value.encode()) for name, value in (_HEADERS | strict).items()]
                message = {**message, "headers": [*message.get("headers", ()), *added]}
            await send(message)

        request = Request(scope, receive)
        try:
            admit = self._admit_hook if scope["path"].startswith(HOOKS) else self._admit
            waiting = [{"type": "http.request", "body": await admit(request)}]
        except _Refused as refused:
            await refused.response(scope, receive, send_with_headers)
            return
        except ClientDisconnect:
            return

        async def replayed() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, replayed, send_with_headers)

    async def _admit_hook(self, request: Request) -> bytes:
        if not self._anonymous.take(request.client.host if request.client else ""):
            raise _Refused(refusal(429, "too many requests. Wait a second."))
        name, signature = request.scope["path"].removeprefix(HOOKS), request.headers.get("x-hub-signature-256")
        if not (signature and self._is_signed(name, signature, body := await _body(request))):
            raise _Refused(refusal(401, "this needs the signature of a forge in the site's profile. Check its secret."))
        return body

    async def _admit(self, request: Request) -> bytes:
        path, address = request.scope["path"], request.client.host if request.client else ""
        secret = bearer(request) or (request.cookies.get(COOKIE, "") if _is_page(path) else "")
        known = self._access.remembered(secret)
        # Anonymous requests have their own limit, so a flood of them cannot use up a known caller's.
        if not (self._known.take(known.via + known.account) if known else self._anonymous.take(address)):
            raise _Refused(refusal(429, "too many requests. Wait a second."))
        if is_public(path):
            return await _body(request)
        try:
            request.state.caller = caller = await run_in_threadpool(self._access.caller, secret) if secret else None
        except (SordinoError, OSError):
            raise _Refused(
                refusal(503, "the log cannot be read, so no request can be accepted. Run: sordino doctor")
            ) from None
        if caller is None and path == "/" and "text/html" in request.headers.get("accept", ""):
            raise _Refused(RedirectResponse("/login", 303))
        if caller is None or not (_is_page(path) or caller.has_scope("metrics")):
            raise _Refused(refusal(401, "this needs a valid bearer token. Make one with: sordino tokens create"))
        return await _body(request)


async def _body(request: Request) -> bytes:
    """Read a body, within the limits on its size and time."""
    limit = MAX_LOGIN_BODY if is_public(request.scope["path"]) else MAX_BODY
    too_large = _Refused(refusal(413, f"the body is larger than the limit of {limit:,} bytes. Split it."))
    too_large.response.headers["connection"] = "close"
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > limit:
                    raise too_large
    except TimeoutError:
        raise _Refused(refusal(408, f"the body took longer than {BODY_SECONDS} seconds to arrive.")) from None
    return bytes(body)
