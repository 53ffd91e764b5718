"""Calls the model through the gateway, and sorts the ways in which a call can fail."""

import http.client
import json
import os
import re
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from .endings import CALLED, GOOD_ENDINGS, THINKING, holds_a_call
from .screen import show
from .settings import Failure, Settings
from .tools import OFFERED, TOOLS

Message = dict[str, Any]

_TOO_LONG = re.compile(
    r"context[_ ](?:length|size|window)|model[_ ]len|(?:prompt|input) is too long|too many tokens", re.IGNORECASE
)
_UNREADABLE_CALL = re.compile(r"(?:failed to parse|error parsing) (?:tool call|input)", re.IGNORECASE)
_MENTIONS_TOOLS = re.compile(r"\btool|function.call", re.IGNORECASE)
_END_OF_BLOCK = "```\n\n"  # The server leaves a stop sequence out of the reply.
_REFUSALS = (400, 422, 500, 501)  # llama.cpp refuses with 500.


class ContextFull(Failure):
    """The conversation does not fit the model's context."""


class CutOff(Failure):
    """The reply reached its token limit."""


class Reply(NamedTuple):
    text: str = ""
    calls: tuple[Any, ...] = ()
    lost_a_call: bool = False  # The model called a tool, and the server could not read the call.
    prompt_tokens: int = 0

    @property
    def said(self) -> str:
        """The text without the model's thinking."""
        return THINKING.sub("", self.text).strip()


def _post(body: dict[str, Any]) -> tuple[int, str]:
    url = urlsplit(os.environ["OPENAI_BASE_URL"])
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    try:
        with closing(http.client.HTTPConnection(url.netloc)) as connection:
            connection.request("POST", f"{url.path}/chat/completions", json.dumps(body).encode(), headers)
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"the model's reply could not be read: {error!r}") from None


def _text_of(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return str(content)


def _count(usage: object, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else 0
    return count if isinstance(count, int) else 0


class Client:
    """One model, and what its server has shown that it accepts."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.offers_tools = settings.offers_tools
        self._server_takes_tools = False
        self._server_takes_temperature = True

    def ask(self, messages: list[Message]) -> Reply:
        """Return the model's next reply in the conversation."""
        status, answer = _post(self._request(messages) | ({"tools": TOOLS} if self.offers_tools else {}))
        if status in _REFUSALS and self.offers_tools and not _TOO_LONG.search(answer):
            if _UNREADABLE_CALL.search(answer):
                return Reply(lost_a_call=True)
            if _MENTIONS_TOOLS.search(answer) and not self._server_takes_tools:
                show("[the server refuses tools, so the model is asked without them]")
                self.offers_tools = False
                return self.ask(messages)
        self._server_takes_tools |= self.offers_tools and status == 200
        return self._read(status, answer)

    def ask_alone(self, question: str, temperature: float, max_tokens: int) -> Reply:
        """Return the model's answer to one question, with no conversation and no tools, up to its first block's end."""
        body = {"max_tokens": max_tokens, "stop": [_END_OF_BLOCK]} | self._request(
            [{"role": "user", "content": question}]
        )
        status, answer = _post(body | ({"temperature": temperature} if self._server_takes_temperature else {}))
        if status in _REFUSALS and "temperature" in answer and self._server_takes_temperature:
            self._server_takes_temperature = False
            status, answer = _post(body)
        reply = self._read(status, answer)
        is_open = reply.text.endswith("\n") and "```" in reply.text and not reply.text.rstrip().endswith("```")
        return reply._replace(text=f"{reply.text}```") if is_open else reply

    def _request(self, messages: list[Message]) -> dict[str, Any]:
        body: dict[str, Any] = {"model": os.environ["SORDINO_MODEL"], "messages": messages}
        if self._settings.effort:
            body["reasoning_effort"] = self._settings.effort
        if self._settings.max_tokens:
            body["max_tokens"] = self._settings.max_tokens
        return body

    def _read(self, status: int, answer: str) -> Reply:
        """Return the reply in the server's answer. Raises unless the model itself ended it."""
        if status != 200:
            kind = ContextFull if _TOO_LONG.search(answer) else Failure
            raise kind(f"the model call failed with status {status}: {answer}")
        try:
            whole = json.loads(answer)
            choice = whole["choices"][0]
            message = dict(choice["message"])
        except (ValueError, LookupError, TypeError) as error:
            raise Failure(f"the model's reply could not be read: {error!r}") from None
        text, calls = _text_of(message), message.get("tool_calls") or []
        prompt_tokens = _count(whole.get("usage"), "prompt_tokens")
        # Half a command is not safe to run, nor half a summary to trust.
        ending = str(choice.get("finish_reason")).lower()
        if ending == "length":
            used = prompt_tokens + _count(whole.get("usage"), "completion_tokens")
            kind = ContextFull if 0 < self._settings.context * 0.95 <= used else CutOff
            raise kind(f"{text}\nthe model's reply was cut off at its token limit")
        if ending not in GOOD_ENDINGS | CALLED:
            raise Failure(f"{text}\nthe model's reply is not complete: its finish_reason is {ending}")
        lost_a_call = ending in CALLED and not calls and not holds_a_call(text, OFFERED)
        return Reply(text, tuple(calls) if isinstance(calls, list) else (calls,), lost_a_call, prompt_tokens)
