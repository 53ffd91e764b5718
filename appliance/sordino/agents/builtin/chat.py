"""A plain prompt: the person writes a line, and the agent works on it until the model closes."""

import json
import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from .agent import Agent
from .conversation import Conversation
from .screen import show
from .settings import Failure, Settings

PROMPT = "> "
GREETING = "Say what you want done. Ctrl-C interrupts the work, and Ctrl-D or /exit ends the chat."


def _saved_file() -> Path:
    return Path.home() / ".sordino-chat" / "conversation.json"


def _save(conversation: Conversation) -> None:
    """Write the conversation aside and rename it, so that a kill leaves the earlier copy whole."""
    file = _saved_file()
    try:
        file.parent.mkdir(exist_ok=True)
        file.with_suffix(".new").write_text(json.dumps(conversation.as_json()))
        os.replace(file.with_suffix(".new"), file)
    except OSError as error:
        show(f"[the conversation could not be saved: {error}]")


def _load() -> Conversation:
    try:
        conversation = Conversation.from_json(json.loads(_saved_file().read_bytes()))
    except FileNotFoundError:
        show("[there is no saved conversation, so this is a new one]")
    except (OSError, ValueError, LookupError, TypeError) as error:
        show(f"[the saved conversation cannot be read, so this is a new one: {error!r}]")
    else:
        show("[the saved conversation goes on]")
        return conversation
    return Conversation()


def chat(settings: Settings, resume: bool, message: str, instructions: str) -> None:
    """Talk until the person ends the chat. `message` is sent first, unless it is empty."""
    with suppress(ImportError):
        import_module("readline")  # It gives `input` editing keys and a history.
    conversation = _load() if resume else Conversation()
    conversation.instructions, conversation.is_a_chat = instructions, True
    agent = Agent(settings, conversation, after_step=lambda: _save(conversation))
    show(GREETING)
    while True:
        try:
            request, message = message, ""
            if not request.strip():
                request = input(PROMPT).strip()
            if request == "/exit":
                return
            if request:
                agent.work_on(request)
        except EOFError:
            print()
            return
        except KeyboardInterrupt:
            show("\n[interrupted]")
        except Failure as failure:
            show(f"[error: {str(failure).strip()}]")
