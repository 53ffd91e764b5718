"""Finds the adapter files, and combines them with the project's config into agents that can be started."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sordino._verify.shapes import NAME_PATTERN
from sordino.config import hooks
from sordino.config.profile import MACHINE_PROFILE
from sordino.config.project import Agent as AgentConfig
from sordino.config.project import Config
from sordino.config.yamlfile import Document, suggest
from sordino.errors import SordinoError
from sordino.home import state_folder
from sordino.sandbox.programs import PYTHON

from .adapter import Adapter, load

COMMAND = "command"
OWN_SCRIPTS = {"builtin": "builtin/__main__.py", "planner": "ask.py", "reviewer": "ask.py"}
SHIPPED = Path(__file__).with_name("adapters")


@dataclass(frozen=True)
class Agent:
    """An agent that can be started. `recipe` is its adapter's content, and `settings` is its entry in the config."""

    name: str
    adapter: str
    recipe: Adapter
    settings: AgentConfig
    endpoint: str | None
    context: int | None = None  # The context size that its endpoint states.
    values: Mapping[str, str] = field(default_factory=dict)  # For a chat, more placeholders.

    @property
    def script(self) -> str | None:
        """For an agent of Sordino's own, the file that is run in the sandbox, as a path from this folder."""
        return OWN_SCRIPTS.get(self.adapter)

    def own_files(self) -> dict[str, bytes]:
        """Return the files that are copied into the sandbox: the script, or the whole package that it starts."""
        if self.script is None:
            return {}
        folder = Path(__file__).parent
        script = folder / self.script
        paths = [script] if script.parent == folder else sorted(script.parent.glob("*.py"))
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}

    @property
    def program(self) -> str:
        return program_of(self.recipe)


def program_of(recipe: Adapter) -> str:
    return PYTHON if recipe.program == "{python}" else os.path.expanduser(recipe.program)


def _site_files(folder: Path) -> list[Path]:
    """Return a folder's adapter files. Raises for a file that looks like an adapter but would not be read."""
    if not os.path.lexists(folder):
        return []
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    for path in paths:
        if path.suffix != ".yaml" and path.name.lower().endswith((".yaml", ".yml", ".yaml.txt")):
            raise SordinoError(f"{path} is not read. End its name in .yaml.")
        if path.suffix == ".yaml" and not re.fullmatch(NAME_PATTERN, path.stem):
            raise SordinoError(f"{path} cannot name an agent. Use ASCII letters, digits, dots, dashes and underscores.")
    return [path for path in paths if path.suffix == ".yaml"]


def _is_own(path: Path) -> bool:
    return path.parent == SHIPPED and (path.stem in OWN_SCRIPTS or load(path, own=True).internal)


@hooks.hookimpl
def sordino_adapters() -> dict[str, Path]:
    return {path.stem: path for path in SHIPPED.glob("*.yaml")}


def adapter_files() -> dict[str, Path]:
    """Return every adapter's file, by name. A site's file overrides a shipped one. Repositories add none."""
    shipped = {name: Path(path) for name, path in hooks.offered("adapters", __name__).items()}
    site: dict[str, Path] = {}
    for folder in dict.fromkeys([MACHINE_PROFILE.parent.resolve(), state_folder()]):
        for path in _site_files(folder / "adapters"):
            if path.stem in site:
                raise SordinoError(f"there are two adapters `{path.stem}`: {site[path.stem]} and {path}. Keep one.")
            if path.stem in (COMMAND, *OWN_SCRIPTS) or (path.stem in shipped and _is_own(shipped[path.stem])):
                raise SordinoError(f"{path} has the name of a part of Sordino. Rename it.")
            site[path.stem] = path
    return dict(sorted((shipped | site).items()))


def read_adapter(name: str) -> Adapter:
    return _read(adapter_files()[name])


def _read(path: Path) -> Adapter:
    return load(path, _is_own(path))


def selectable_adapters() -> dict[str, tuple[Adapter, Path]]:
    """Return the adapters that a user can choose, each with its file."""
    adapters = {name: (_read(path), path) for name, path in adapter_files().items()}
    return {name: found for name, found in adapters.items() if not found[0].internal}


def adapter_names() -> list[str]:
    return list(adapter_files())


def agent_names(config: Config) -> list[str]:
    """Return the names that a task may use, with the default first.

    An adapter's name also works as an agent, with the default endpoint.
    """
    return list(dict.fromkeys([*config.agents, "builtin", *adapter_names()]))


def unknown_adapter(name: str) -> str:
    suggestion = suggest(name, list(selectable_adapters()))
    return f"unknown adapter `{name}`. {suggestion if suggestion.endswith('?') else '`sordino agents` lists them.'}"


def cloud_refusal(name: str, recipe: Adapter) -> str:
    """Return the error message for an agent that works only with its vendor's service."""
    return (
        f"the agent `{name}` needs {recipe.needs_cloud}, and cannot use your endpoint alone. A sandbox reaches nothing "
        "else. Choose another from `sordino agents`."
    )


def resolve(name: str, config: Config, document: Document) -> Agent:
    """Return the agent of this name, or raise an error that points into the config."""
    settings = config.agents.get(name) or AgentConfig(adapter=name)
    if settings.command:
        if not settings.command[0].strip():
            raise document.error(("agents", name, "command"), "the command's first item must name a program.")
        recipe = Adapter(program=settings.command[0], args=settings.command[1:], protocol=settings.protocol)
        return Agent(name, COMMAND, recipe, settings, settings.endpoint, _context_of(settings.endpoint, config))
    adapter = str(settings.adapter)
    if adapter not in adapter_names():
        raise document.error(("agents", name, "adapter"), f"{unknown_adapter(adapter)} `command` wraps any program.")
    recipe = read_adapter(adapter)
    if recipe.needs_cloud:
        raise document.error(("agents", name, "adapter"), cloud_refusal(name, recipe))
    if not recipe.needs_endpoint:
        return Agent(name, adapter, recipe, settings, None)
    endpoint = settings.endpoint or next(iter(config.endpoints), None)
    if endpoint is None:
        remedy = 'Add one, such as `endpoints: {local: {url: "http://127.0.0.1:8080/v1", model: NAME}}`.'
        raise document.error(("agents", name), f"the agent `{name}` needs a model endpoint. {remedy}")
    return Agent(name, adapter, recipe, settings, endpoint, _context_of(endpoint, config))


def _context_of(endpoint: str | None, config: Config) -> int | None:
    return config.endpoints[endpoint].context if endpoint in config.endpoints else None
