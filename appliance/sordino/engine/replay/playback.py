"""A door with nothing behind it: it answers an agent from the record, as the gateway once did."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from sordino._verify.records import Record
from sordino.gateway.meter import as_passed_on
from sordino.gateway.protocols import ROUTES
from sordino.log.content import MAX_TEXT

from .calls import Call, Request, parting


class Playback:
    def __init__(self, calls: list[Call], model: str | None) -> None:
        self.model, self.left = model, list(calls)
        self.differences: list[Record] = []
        self.spent = threading.Event()  # The agent has asked for more than was recorded, and may ask for ever.
        self.mask: Callable[[str], str] = str  # Applied to a request before a part of it is quoted.
        self._lock = threading.Lock()

    def knock(self, connection: socket.socket) -> None:
        threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, suppress(ConnectionError):  # The agent hung up, or has ended.
            _Handler(connection, ("", 0), self)  # type: ignore[arg-type]

    def take(self, request: Request) -> Call | None:
        """The next call of the same conversation, or else the next on the same route."""
        with self._lock:
            tests = ("normal", "conversation", "route")
            fitting = (call for by in tests for call in self.left if getattr(call.request, by) == getattr(request, by))
            if (call := next(fitting, None)) is None:
                self.differences.append({"call": None, "recorded": None, "replayed": self.mask(request.normal)[-160:]})
                if len(self.differences) > 100:
                    self.spent.set()
                return None
            self.left.remove(call)
            if call.request.normal != request.normal:
                recorded, replayed = parting(self.mask(call.request.normal), self.mask(request.normal))
                self.differences.append({"call": call.asked["call"], "recorded": recorded, "replayed": replayed})
            return call


class _Handler(BaseHTTPRequestHandler):
    server: Any

    def _send(self, status: int, body: bytes, kind: str = "application/json", whole: bool = True) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body) + (not whole)))
        self.end_headers()
        self.wfile.write(body)

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, json.dumps({"error": {"message": f"Sordino: {message}", "type": "gateway"}}).encode())

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(min(max(0, int(self.headers.get("Content-Length", 0))), MAX_TEXT))
        body = bytearray()
        while 0 < (size := int(self.rfile.readline(100).split(b";")[0], 16)) <= MAX_TEXT - len(body):
            body += self.rfile.read(size + 2)[:size]
        return bytes(body)

    def do_GET(self) -> None:
        if self.path.partition("?")[0] == "/v1/models" and self.command == "GET":
            self._send(
                200, json.dumps({"object": "list", "data": [{"id": self.server.model, "object": "model"}]}).encode()
            )
        else:
            self._refuse(404 if self.path[:1] == "/" else 403, "a replay reaches nothing")

    do_CONNECT = do_HEAD = do_PUT = do_DELETE = do_GET

    def do_POST(self) -> None:
        if (route := ROUTES.get(self.path.partition("?")[0])) is None:
            return self.do_GET()
        try:
            call = self.server.take(Request(route.name, self._body()))
        except ValueError:
            return self._refuse(400, "the request's body is broken")
        if call is None or call.answered["status"] is None:
            return self._refuse(502 if call else 400, "the record has no reply to this")
        status = call.answered["status"]
        # A reply with a bad `ending` is incomplete too, but all of its bytes arrived.
        whole = call.answered["outcome"] != "incomplete" or "ending" in call.answered
        return self._send(status, *as_passed_on(route, status, call.reply, call.asked["usage_asked"]), whole)

    def log_message(self, *_: object) -> None:
        """What matters is reported with the differences."""
