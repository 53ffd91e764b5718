"""The format of an adapter: one YAML file that says how to start an agent."""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sordino.config.fields import Argument, IgnoreRule, Line, Text, Variable
from sordino.config.yamlfile import Document, Model, Place, read_yaml, suggest

TASK_VALUES = ("brief", "brief_file", "prompt", "prompt_file")
SIZE_VALUES = ("context", "max_output")
VALUES = (*TASK_VALUES, *SIZE_VALUES, "model", "token", "base_url", "root_url", "timeout", "timeout_ms", "home")
CHAT_VALUES = ("repo", "instructions", "instructions_file")
SETTINGS_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml")  # All read JSON's escapes between double quotes.
_PLACEHOLDER = re.compile(r"(?<![${])\{(\w+)\}")  # ${NAME} and {{name}} belong to the agent's own syntax.
_DESCRIPTIVE_KEYS = {"title", "source", "no_package", "chat"}
_MAX_OUTPUT = 32_000  # For an adapter that names no limit of its own.


def _package(value: str) -> str:
    if not re.fullmatch(r"(npm|pypi|conda-forge):\S+", value):
        raise ValueError("write it as npm:NAME, pypi:NAME or conda-forge:NAME")
    return value


def _home_path(value: str) -> str:
    path = PurePosixPath(value)
    if path.is_absolute() or not path.parts or ".." in path.parts or value.startswith("~") or value.endswith("/"):
        raise ValueError("name a file from the agent's home folder, such as .config/NAME/config.json")
    return value


HomePath = Annotated[Text, AfterValidator(_home_path)]


def _has_wildcard(path: str) -> bool:
    return bool(set(path) & set("*?["))


class Turn(Model):
    """One reply of the scripted endpoint. {command} is a shell command that writes {content} to {path}."""

    text: str = ""
    tool: Line | None = None
    arguments: str = "{}"  # As JSON.

    @model_validator(mode="after")
    def _is_json(self) -> Self:
        try:
            if not isinstance(json.loads(self.arguments), dict):
                raise ValueError
        except ValueError:
            raise ValueError("`arguments` must be a JSON object, written as text") from None
        return self


class Script(Model):
    """What the scripted endpoint says in a conformance test: a turn that makes the agent act, and a last turn."""

    act: Turn | None = None  # By default, a call of the shell tool that the agent offers.
    end: Turn = Turn(text="Done.")


class OwnFile(Model):
    """A file of the user's that `sordino chat --with` brings in. Keys are written with dots, and may hold `*`."""

    path: HomePath  # From the user's home folder. It may hold `*`.
    to: HomePath | None = None  # Where the agent gets it, if not at the same path.
    optional: bool = False  # If it is missing, that is not worth a note.
    only: list[Line] = []  # The top-level keys that are settings, if the file holds other things too.
    servers: Line | None = None  # The top-level key that lists MCP servers.
    leave_out: dict[Line, list[Line]] = {}  # Keys, by the reason that the user is given.

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        is_settings = self.path.endswith(SETTINGS_SUFFIXES)
        if self.to and (_has_wildcard(self.path) or is_settings != self.to.endswith(SETTINGS_SUFFIXES)):
            raise ValueError("with `to`, `path` must name one file of the same kind")
        if (self.only or self.servers or self.leave_out) and not is_settings:
            raise ValueError(f"only a file of settings has keys. Its name ends in {', '.join(SETTINGS_SUFFIXES)}")
        if "**" in self.path:
            raise ValueError("`**` is not supported. Write one `*` for each folder")
        return self


class ChatForm(Model):
    """How to start the agent's own interface on a terminal. It has the adapter's `env` and `files` too."""

    args: list[Argument] = []  # In place of the adapter's.
    resume_args: list[Argument] = []  # Added to continue the last conversation.
    message_args: list[Argument] = []  # Added to send {brief} or {brief_file} as the first message.
    exits_after_message: bool = False  # Then it is started once for the message, and again to resume.
    env: dict[Variable, Argument] = {}
    files: dict[HomePath, str] = {}  # One that the adapter has too is merged with it.
    keep: list[HomePath] = []  # Its conversation: folders, or patterns of the files in them.
    resumes_by_path: bool = False  # It finds its conversation by the path of the repository.
    own: dict[Line, list[OwnFile]] = {}  # By the name that `--with` takes.

    @property
    def kept(self) -> dict[str, list[str]]:
        """The folders that outlive an attempt, each with the patterns of the files in it that do."""
        kept: dict[str, list[str]] = {}
        for entry in self.keep:
            parts = PurePosixPath(entry).parts
            fixed = next((at for at, part in enumerate(parts) if _has_wildcard(part)), len(parts))
            kept.setdefault("/".join(parts[:fixed]), []).append("/".join(parts[fixed:]) or "**/*")
        return kept

    def templates(self) -> Iterator[tuple[Place, str]]:
        for key in ("args", "resume_args", "message_args"):
            yield from ((("chat", key, index), text) for index, text in enumerate(getattr(self, key)))
        yield from ((("chat", "env", name), text) for name, text in self.env.items())
        yield from ((("chat", "files", name), text) for name, text in self.files.items())


class Adapter(Model):
    program: Text
    title: Line | None = None
    source: Line | None = None
    package: Annotated[Line, AfterValidator(_package)] | None = None
    version: Line | None = None
    no_package: Line | None = None  # Why it cannot be installed for a conformance test.
    needs_cloud: Line | None = None  # Whose service it cannot work without.
    protocol: Literal["chat", "responses", "messages", "gemini"] = "chat"
    args: list[Argument] = []
    stdin: Text | None = None  # A file.
    env: dict[Variable, Argument] = {}
    files: dict[HomePath, str] = {}  # Written into the agent's home folder.
    context: Annotated[int, Field(ge=1)] | None = None  # What {context} is when the endpoint states no size.
    max_output: Annotated[int, Field(ge=1)] | None = None  # The most that {max_output} can be.
    droppings: list[IgnoreRule] = []  # What it leaves in the workspace that must not land, as gitignore patterns.
    chat: ChatForm | None = None
    trial: Script = Script()
    internal: bool = False  # A part of Sordino that runs as an agent: it can be named, but is never offered.
    needs_endpoint: bool = True

    @property
    def digest(self) -> str:
        """A digest of every setting that a conformance result depends on. That test's endpoint states no size."""
        settings = self.sized(None).model_dump(exclude_defaults=True, exclude={*_DESCRIPTIVE_KEYS, *SIZE_VALUES})
        return sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]

    def sized(self, stated: int | None) -> Self:
        """Return a copy with {context} and {max_output} filled in, for an endpoint that states this context size.

        An argument, a variable or a line of a file that needs an unknown size is left out, so that the agent keeps
        its own default.
        """
        sizes = {"context": self.context, "max_output": self.max_output}
        if stated:
            sizes = {"context": stated, "max_output": min(self.max_output or _MAX_OUTPUT, stated // 4)}

        def is_known(text: str) -> bool:
            return all(sizes[name] for name in _PLACEHOLDER.findall(text) if name in sizes)

        def fill(text: str) -> str:
            return _PLACEHOLDER.sub(lambda found: str(sizes.get(found[1], found[0])), text)

        args = [fill(word) for word in self.args if is_known(word)]
        env = {name: fill(value) for name, value in self.env.items() if is_known(value)}
        files = {
            name: "".join(fill(line) for line in text.splitlines(keepends=True) if is_known(line))
            for name, text in self.files.items()
        }
        return self.model_copy(update={"args": args, "env": env, "files": files})

    def templates(self) -> Iterator[tuple[Place, str]]:
        """Yield each text that may hold placeholders, with its place in the file."""
        yield from ((("args", index), text) for index, text in enumerate(self.args))
        yield from ((("env", name), text) for name, text in self.env.items())
        yield from ((("files", name), text) for name, text in self.files.items())
        yield ("stdin",), self.stdin or ""


def load(path: Path, own: bool) -> Adapter:
    """Read and check an adapter. If it is one of Sordino's `own`, it may use placeholders that others cannot."""
    document = read_yaml(path)
    adapter = document.parse(Adapter)
    if own:
        return adapter
    used = {name: place for place, text in adapter.templates() for name in _PLACEHOLDER.findall(text)}
    for name, place in used.items():
        if name not in VALUES:
            raise document.error(place, f"nothing fills in {{{name}}}. {suggest(name, list(VALUES))}")
    if not used.keys() & set(TASK_VALUES):
        remedy = 'Put {brief} or {brief_file} in `args`, or add `stdin: "{brief_file}"`.'
        raise document.error(("args",), f"the agent is never told its task. {remedy}")
    if {"brief", "prompt"} & set(_PLACEHOLDER.findall(adapter.stdin or "")):
        raise document.error(("stdin",), "`stdin` names a file. Write {brief_file} or {prompt_file}.")
    if adapter.chat:
        _check_chat(document, adapter, adapter.chat)
    return adapter


def _check_chat(document: Document, adapter: Adapter, form: ChatForm) -> None:
    for place, text in form.templates():
        known = [*CHAT_VALUES, "home"] if place[1] == "files" else [*CHAT_VALUES, *VALUES]
        for name in _PLACEHOLDER.findall(text):
            if name not in known:
                raise document.error(place, f"nothing fills in {{{name}}} here. {suggest(name, known)}")
    if form.message_args and not {"brief", "brief_file"} & set(_PLACEHOLDER.findall(" ".join(form.message_args))):
        raise document.error(("chat", "message_args"), "these do not give the message. Add {brief} or {brief_file}.")
    if form.exits_after_message and not (form.message_args and form.keep and form.resume_args):
        raise document.error(("chat", "exits_after_message"), "it needs `message_args`, `keep` and `resume_args`.")
    given = [*adapter.files, *form.files, *(own.to or own.path for files in form.own.values() for own in files)]
    for folder in form.kept:
        if not folder or any("**" in entry for entry in form.keep):
            raise document.error(("chat", "keep"), "start each with a folder, and write one `*` for each level in it.")
        others = [*given, *(other for other in form.kept if other != folder)]
        if inside := next((name for name in others if PurePosixPath(name).is_relative_to(folder)), None):
            problem = f"{folder} is kept, so it cannot hold {inside}"
            raise document.error(("chat", "keep"), f"{problem}. Keep only the folder of the conversation.")
