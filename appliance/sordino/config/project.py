"""`sordino.yaml`: endpoints, agents, gates and what sandboxes may see."""

import os
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sordino._verify import records
from sordino.errors import SordinoError

from .commits import MESSAGE_GATE, Commits
from .fields import Argument, CacheFolder, Command, Folder, Name, Pattern, Seconds, Text, Variable
from .remotes import Endpoint
from .setup import SetupStep
from .yamlfile import Document, Model, Place, parse_yaml, read_yaml, refuse_misnamed, suggest

CONFIG_NAME = "sordino.yaml"


class Agent(Model):
    adapter: Name | None = None
    command: Annotated[list[Argument], Field(min_length=1)] | None = None
    args: list[Argument] = []
    endpoint: Name | None = None
    protocol: Literal["chat", "responses", "messages", "gemini"] = "chat"
    env: dict[Variable, Argument] = {}
    effort: Literal["low", "medium", "high"] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.effort and self.adapter not in (None, "builtin"):
            raise ValueError("`effort` is for `builtin` or a `command`. Give this agent its own flag in `args`")
        if self.effort:
            self.env["SORDINO_EFFORT"] = self.effort
        if (self.adapter is None) == (self.command is None):
            raise ValueError("give either `adapter` or `command`")
        if self.adapter and "protocol" in self.model_fields_set:
            raise ValueError("`protocol` is only for `command`. An adapter sets its own")
        return self


class RecordedGate(records.Gate):
    """A gate as the log records it. The verifier ignores `timeout`, but it is part of a policy's digest."""

    timeout: int


class Gate(Model):
    name: Name
    run: Command
    timeout: Seconds = 1800
    judged_by: Annotated[list[Pattern], Field(max_length=1000)] = []
    cwd: Folder | None = None
    paths: Annotated[list[Pattern], Field(min_length=1, max_length=1000)] | None = None
    junit: Pattern | None = None  # From the gate's `cwd`.

    def as_json(self) -> RecordedGate:
        """Return the gate as the log records it. An unused key is left out, so that digests stay stable."""
        gate: RecordedGate = {"name": self.name, "run": self.run, "timeout": self.timeout}
        if self.judged_by:
            gate["judged_by"] = list(self.judged_by)
        if self.cwd and self.cwd != ".":
            gate["cwd"] = self.cwd
        if self.paths:
            gate["paths"] = list(self.paths)
        if self.junit:
            gate["junit"] = self.junit
        return gate


class OwnGate(Gate):
    """A gate in the project's config, which may also be provided by a plugin."""

    run: Command = ""
    uses: Annotated[list[Argument], Field(min_length=1)] | None = Field(None, exclude=True)
    caches: Annotated[list[CacheFolder], Field(max_length=100)] = []

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.run) == bool(self.uses):
            raise ValueError("give either `run` or `uses`")
        return self


class Review(Model):
    name: Name = "review"
    endpoints: Annotated[list[Name], Field(min_length=1)]
    instructions: Text | None = None
    max_bytes: Annotated[int, Field(ge=1000, le=8 << 20)] = 200_000
    timeout: Seconds = 1800


class Rung(Model):
    """One item of a role's `use`: an agent to try, and its endpoint."""

    agent: Name | None = None
    endpoint: Name | None = None


class Role(Model):
    use: Annotated[list[Rung], Field(max_length=20)] = []
    brief: Text | None = None
    skills: list[Name] | None = None
    router: Name | None = None

    @model_validator(mode="after")
    def _has_a_choice(self) -> Self:
        if self.router and not self.use:
            raise ValueError("a `router` chooses among the agents in `use`. List some")
        return self


class Planner(Model):
    endpoint: Name | None = None
    map_bytes: Annotated[int, Field(ge=200, le=1 << 20)] = 12_000
    max_tokens: Annotated[int, Field(ge=1, le=1 << 20)] = 8192


class First(Model):
    run: Command
    language: Literal["python", "javascript", "go"]
    most: Annotated[int, Field(ge=1, le=200)] = 10


class Impact(Model):
    first: dict[Name, First] = {}


class Limits(Model):
    memory_mb: Annotated[int, Field(ge=64, le=1 << 30)] = 8192
    processes: Annotated[int, Field(ge=8, le=1 << 22)] = 4096
    disk_mb: Annotated[int, Field(ge=1, le=1 << 30)] = 10_240
    file_mb: Annotated[int, Field(ge=1, le=1 << 30)] = 100


class Cache(Model):
    replies: bool = False
    model: Text | None = None
    least: Annotated[Decimal, Field(ge=0, le=1, decimal_places=2)] = Decimal("0.35")
    most: Annotated[int, Field(ge=1, le=10)] = 3


class Config(Model):
    profile: Literal["airgap", "connected"] | None = None
    policy: Text | None = None
    endpoints: dict[Name, Endpoint] = {}
    agents: dict[Name, Agent] = {}
    setup: Annotated[list[SetupStep], Field(max_length=100)] = []
    gates: list[OwnGate] = []
    commits: Commits = Commits()
    reviews: list[Review] = []
    roles: dict[Name, Role] = {}
    planner: Planner = Planner()
    impact: Impact | None = None
    skills: list[Text] = []
    mounts: list[Text] = []
    mirrors: list[Name] | None = None
    env: dict[Variable, Argument] = {}
    limits: Limits = Limits()
    cache: Cache = Cache()


def check_env(document: Document, place: Place, env: dict[str, str]) -> None:
    if "$" in env.get("PATH", ""):
        raise document.error((*place, "PATH"), "variables are not expanded. List each folder, /usr/bin included.")


def refuse_nested_config(root: Path, folder: Path) -> None:
    """Raise if there is a config between `folder` and the root. It would be ignored, against its author's intent."""
    for inner in (folder, *folder.parents):
        if inner == root or root not in inner.parents:
            return
        if os.path.lexists(inner / CONFIG_NAME):
            raise SordinoError(
                f"{inner / CONFIG_NAME} would be ignored, with its gates: Sordino reads only {root / CONFIG_NAME}. "
                f"Move its settings there, and give each of its gates `cwd: {inner.relative_to(root)}`."
            )
        refuse_misnamed(inner / CONFIG_NAME)


def read_config(root: Path, recorded: str | None = None) -> tuple[Config, Document]:
    """Return the repository's config. `recorded` is the text that an earlier run used, if that is wanted."""
    path = root / CONFIG_NAME
    if recorded is None and not os.path.lexists(path):
        refuse_misnamed(path)
        return Config(), Document(str(path))
    if recorded is None:
        document = read_yaml(path)
    else:
        document = parse_yaml(Document(f"{path}, as recorded", recorded, recorded=True))
    config = document.parse(Config)
    check_env(document, ("env",), config.env)
    for name, agent in config.agents.items():
        check_env(document, ("agents", name, "env"), agent.env)
    taken = {MESSAGE_GATE} if config.commits.check else set()
    for key in ("gates", "reviews"):
        for index, name in enumerate(gate.name for gate in getattr(config, key)):
            if name in taken or name.startswith("done_when."):
                raise document.error((key, index, "name"), f"the gate name `{name}` is taken. Choose another.")
            taken.add(name)
    endpoints = {name: endpoint.with_absolute_paths(root) for name, endpoint in config.endpoints.items()}
    return config.model_copy(update={"endpoints": endpoints}), document


def check_agents(config: Config, document: Document) -> None:
    """Raise if the config names an unknown endpoint. Call it after the site's endpoints have been added."""
    named: dict[Place, str | None] = {("planner", "endpoint"): config.planner.endpoint}
    named |= {("agents", name, "endpoint"): agent.endpoint for name, agent in config.agents.items()}
    for name, role in config.roles.items():
        named |= {("roles", name, "use", index): choice.endpoint for index, choice in enumerate(role.use)}
    for index, review in enumerate(config.reviews):
        named |= {
            ("reviews", index, "endpoints", position): endpoint for position, endpoint in enumerate(review.endpoints)
        }
    for place, endpoint in named.items():
        if endpoint is not None and endpoint not in config.endpoints:
            known = list(config.endpoints)
            remedy = suggest(endpoint, known) if known else "Add it under `endpoints`."
            raise document.error(place, f"unknown endpoint `{endpoint}`. {remedy}")
