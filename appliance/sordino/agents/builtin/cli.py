"""The agent's command line."""

import io
import os
import sys

from .agent import Agent
from .conversation import Conversation
from .screen import plain
from .settings import Failure, read_settings


def read_message(file: str) -> str:
    try:
        with open(file, encoding="utf-8", errors="replace", newline="") as message:
            return message.read()
    except OSError as error:
        raise Failure(f"{file} cannot be read: {error.strerror}") from None


def _chat(arguments: list[str]) -> None:
    # These are imported here, since a task needs neither.
    import argparse

    from .chat import chat

    parser = argparse.ArgumentParser("builtin", usage="%(prog)s BRIEF_FILE | --chat [--resume] [--message-file FILE]")
    parser.add_argument("--chat", action="store_true", required=True, help="read messages from the terminal")
    parser.add_argument("--resume", action="store_true", help="go on with the saved conversation")
    parser.add_argument("--message-file", metavar="FILE", help="send this as the first message")
    options = parser.parse_args(arguments)
    files = (options.message_file, os.environ.get("SORDINO_INSTRUCTIONS"))
    message, instructions = (read_message(file) if file else "" for file in files)
    chat(read_settings(), options.resume, message, instructions)


def main(arguments: list[str]) -> None:
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        if len(arguments) == 1 and not arguments[0].startswith("-"):
            Agent(read_settings(), Conversation()).work_on(read_message(arguments[0]))
        else:
            _chat(arguments)
    except Failure as failure:
        sys.exit(plain(str(failure)))
