"""A scripted stand-in for a model. It makes the agent write one file, and then says that the task is done."""

import json
import os
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from sordino.agents.adapter import Script, Turn
from sordino.agents.invocation import BRIEF_FILE, POINTER

from . import tools, wire
from .wire import Json

PATH = "trial.txt"
COPY = "brief.txt"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part)


class ScriptedEndpoint:
    def __init__(self, script: Script, path: str = PATH, replies: int | None = None) -> None:
        """Set up the endpoint. After it has made the agent act `replies` times, it answers only with errors."""
        self._script = script
        self._path = path
        self._replies = replies
        self._lock = threading.Lock()
        self.content = f"written-{os.urandom(4).hex()}"
        self.requests: list[Json] = []
        self.acts = self.failures = 0

    def has_received(self, text: str) -> bool:
        """Return whether any request so far contained this text."""
        return any(text in part for part in _texts(self.requests))

    def _turn(self, request: Json) -> Turn:
        """Choose the next reply from the request alone, since an agent may hold several conversations at once."""
        command = f"echo {self.content} > {self._path}"
        if any(POINTER.format(BRIEF_FILE) in text for text in _texts(request)):
            command = f"cat {BRIEF_FILE} > {COPY} && {command}"
        available = tools.offered(request)
        acted = any(self.content in text for text in _texts(request))
        turn = None if acted else (self._script.act or tools.shell_call(request, command))
        if turn is None or (turn.tool and turn.tool not in available):
            turn = self._script.end
            return Script().end if turn.tool and turn.tool not in available else turn
        self.acts += 1

        def fill(text: str) -> str:
            return text.replace("{command}", command).replace("{path}", self._path).replace("{content}", self.content)

        return Turn(text=fill(turn.text), tool=turn.tool, arguments=fill(turn.arguments))

    def answer(self, route: str, request: Json) -> tuple[int, str, bytes]:
        if route == "/v1/messages/count_tokens":
            return 200, "application/json", json.dumps({"input_tokens": wire.TOKENS_IN}).encode()
        if route not in wire.ROUTES:
            return _error(404, "there is no such route")
        if "model" not in request or not request.keys() & {"messages", "input"}:
            return _error(400, "the request is incomplete")
        with self._lock:
            self.requests.append(request)
            if self._replies is not None and self.acts >= self._replies:
                self.failures += 1
                return _error(500, "the scripted endpoint fails on purpose")
            turn = self._turn(request)
            reply = wire.Reply(len(self.requests), request["model"], turn.text, turn.tool, turn.arguments)
        return 200, *wire.encode(route, reply, request.get("stream") is True)


def _error(status: int, message: str) -> tuple[int, str, bytes]:
    return status, "application/json", json.dumps({"error": {"type": "api_error", "message": message}}).encode()


@contextmanager
def serving(scripted: ScriptedEndpoint) -> Iterator[str]:
    """Serve the endpoint on loopback, and yield its base URL."""

    class Exchange(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, kind, body = scripted.answer(self.path.partition("?")[0], request)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                status, kind, body = _error(400, f"the scripted endpoint cannot read the request: {error!r}")
            with suppress(ConnectionError):  # An agent that is done does not wait for its title.
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Log nothing, since the gateway records every exchange."""

    # Not HTTPServer, which would ask a name server for the host's name.
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Exchange) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/v1"
        finally:
            server.shutdown()
