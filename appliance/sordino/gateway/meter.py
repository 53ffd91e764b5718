"""Reads a reply as it passes: whether it is whole and ended well, which model it names, and how many tokens it used."""

import json
import time
from typing import Any

from sordino.log.credentials.records import holds_credential

from .endings import EXPLANATIONS
from .protocols import Json, Reading, Route, offered_tools

BYTES_PER_TOKEN = 4
MAX_MODEL_NAME = 200
_LETTERS = bytes(byte if chr(byte).isalpha() or byte > 127 else 32 for byte in range(256))


def _object(data: bytes) -> Json | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _words(value: Any, depth: int = 0) -> int:
    """In what every chat template keeps. Some drop an assistant's earlier thinking."""
    if isinstance(value, str):
        return len(value.encode(errors="replace").translate(_LETTERS).split())
    if isinstance(value, dict) and value.get("role") != "assistant" and value.get("type") != "reasoning":
        value = [value.get(name) for name in ("messages", "input", "system", "content", "text", "output")]
    return sum(_words(part, depth + 1) for part in value) if isinstance(value, list) and depth < 10 else 0


class Meter:
    def __init__(self, route: Route, request: Json, request_size: int) -> None:
        self.route = route
        self.status: int | None = None
        self.body = bytearray()
        self.waits = 0
        self.fault: str | None = None  # What went wrong between the gateway and the server.
        self.abandoned = False
        self._request, self._request_size, self._started = request, request_size, time.monotonic()
        self._reading, self._done = Reading(), False
        self.tools = offered_tools(request)

    def _read(self, reply: Json, whole: bool) -> None:
        self._reading.error = reply.get("error") or self._reading.error
        self.route.read(self._reading, reply, whole)

    def whole(self, body: bytes) -> None:
        self.body += body
        self._read(_object(body) or {}, whole=True)
        self.end_of_stream()

    def line(self, line: bytes) -> bool:
        """Take one line of an event stream. True if it carries a chat's usage and nothing else."""
        self.body += line
        name, _, data = line.partition(b":")
        data = data.strip()
        if name == b"error" or (name, data) == (b"event", b"error"):
            self._reading.error = data.decode(errors="replace")
        elif name == b"data" and data == b"[DONE]":
            self._done |= self.route.name == "chat"
        elif name == b"data" and data:
            if (event := _object(data)) is None:
                self.fault = "the stream holds an event that is not JSON"
                return False
            self._read(event, whole=False)
            self._done |= self._reading.finished and self.route.name != "chat"  # A chat's usage is still to come.
            return bool(event.get("usage")) and not (event.get("choices") or event.get("error"))
        return False

    def end_of_stream(self) -> None:
        self._done |= self._reading.finished  # Some servers close a chat without [DONE].

    @property
    def _accepted(self) -> bool:
        return self.status is not None and self.status < 300

    @property
    def flaw(self) -> str | None:
        """What is wrong with the ending of a reply that arrived without an error, if anything is."""
        reading = self._reading
        # An agent may hang up as soon as it has seen the reason, so that counts as the end too.
        ended = self._done or (self.abandoned and reading.answer.reasons)
        if not (self.route.generates and self._accepted and ended) or reading.error or self.fault:
            return None
        # On this protocol, llama.cpp and Ollama call a reply completed though they have cut it off.
        limit = self._request.get("max_output_tokens")
        if type(limit) is int and 0 < limit <= reading.tokens_out:
            return "length"
        return reading.answer.flaw(self.tools)

    @property
    def ended_well(self) -> bool:
        """Whether the agent was given a good ending, even if it then hung up before the stream's last event."""
        outcome = self.outcome
        return outcome == "complete" or (outcome == "abandoned" and bool(self._reading.answer.reasons))

    @property
    def calls_a_tool(self) -> bool:
        return bool(self._reading.answer.calls)

    def named_model(self) -> str | None:
        """Return the model that the reply names. If a stream names several, one that was not asked for comes first."""
        named = sorted(self._reading.models, key=lambda model: model == self._request.get("model"))
        if not named:
            return None
        if holds_credential(named[0][: 10 * MAX_MODEL_NAME]):  # The name goes in the log, which cannot be erased.
            return "[credential]"
        return "".join(char if char.isprintable() else "?" for char in named[0][:MAX_MODEL_NAME])

    @property
    def outcome(self) -> str:
        if self.flaw:
            return "incomplete"
        sound = not (self._reading.error or self.fault)
        if self._accepted and self._done and sound:
            return "complete"
        if self.abandoned and sound:
            return "abandoned"
        return "incomplete" if self._accepted else "error"

    def usage(self) -> tuple[int, int, bool]:
        """Tokens in, tokens out, and whether either is an estimate."""
        if self.outcome == "error" or not self.route.generates:
            return 0, 0, False
        counts = (self._reading.tokens_in, self._reading.tokens_out)
        estimate = [-(-size // BYTES_PER_TOKEN) for size in (self._request_size, self._reading.text_bytes)]
        used = (counts[0] or estimate[0], counts[1] or estimate[1])
        return *used, used != counts

    def prompt_was_cut(self) -> bool:
        """A word is at least one token, so a count well below the prompt's words means that some were dropped."""
        counted = self._reading.tokens_in
        return (
            0 < counted < self._request_size // 4 and (words := _words(self._request)) > 500 and counted < 0.8 * words
        )

    def complaint(self) -> str:
        if flaw := self.flaw:
            return "the reply is not complete: " + EXPLANATIONS[flaw].format(reason=self._reading.answer.bad_reason)
        if self.outcome == "abandoned":
            return "the reply had not ended when the agent stopped waiting for it"
        if self.fault or self._accepted:
            said = self._reading.error or "it ended early, or holds no answer"
            return self.fault or f"the reply is not whole: {said}"[:1000]
        return f"the server answered {self.status}: {self.body[:1000].decode(errors='replace')}"

    def elapsed_ms(self) -> int:
        return round((time.monotonic() - self._started) * 1000)


def read_recorded(route: Route, request: Json, reply: bytes) -> Meter:
    """Return a meter that has read a reply from the record, which the server gave with status 200."""
    meter = Meter(route, request, 0)
    meter.status = 200
    if reply.lstrip()[:1] == b"{":
        meter.whole(reply)
    else:
        for line in reply.splitlines(keepends=True):
            meter.line(line)
        meter.end_of_stream()
    return meter


def as_passed_on(route: Route, status: int, reply: bytes, usage_asked: bool) -> tuple[bytes, str]:
    """A recorded reply and its type, without the usage that the gateway asked for on its own account."""
    if reply.lstrip()[:1] == b"{" or status >= 300:
        return reply, "application/json"
    meter, passed, hidden = Meter(route, {}, 0), [], False
    for line in reply.splitlines(keepends=True):
        usage_only = usage_asked and meter.line(line)
        passed += [] if usage_only or (hidden and not line.strip()) else [line]
        hidden = usage_only
    return b"".join(passed), "text/event-stream"
