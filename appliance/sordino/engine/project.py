"""A repository with its config, and all that must be true of them before anything runs."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from sordino._verify.records import Record
from sordino.agents.cards import make_card, program_claims
from sordino.agents.catalog import Agent, agent_names
from sordino.agents.roles import Roles
from sordino.config.policy import Policy, find, read_policy, shipped
from sordino.config.profile import read_profile, tightened
from sordino.config.project import CONFIG_NAME, Gate, check_agents, read_config, refuse_nested_config
from sordino.config.remotes import path_from
from sordino.config.yamlfile import suggest
from sordino.errors import SordinoError
from sordino.gateway.connection import Upstream
from sordino.gateway.destination import Destination
from sordino.home import state_folder
from sordino.log.keys import Signer
from sordino.log.ledger_reader import site_policy
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.imports.reader import Reader
from sordino.sandbox.launcher import Launcher
from sordino.sandbox.mounts import INSIDE, MountPlan, within
from sordino.sandbox.programs import PYTHON, detour, is_stray, locate, programs_in, provide, straight

from . import remotes, sandboxes, trust
from .gates.kinds import with_commands

NO_REPOSITORY = Path(INSIDE, "repository")


def home_outside(root: Path) -> Path:
    home = state_folder()
    if home.is_relative_to(root) or root.is_relative_to(home):
        remedy = "Set SORDINO_HOME to a folder apart from it."
        raise SordinoError(f"the state folder {home} holds the keys, and overlaps the repository {root}. {remedy}")
    return home


class Project:
    def __init__(self, folder: Path, recorded_config: str | None = None, plain: bool = False) -> None:
        """A `plain` folder is no repository. Only its config is read, and sandboxes see nothing of it."""
        self.repository = None if plain else Checkout(folder)
        self.folder = self.repository.root if self.repository else folder.resolve()
        self.root = NO_REPOSITORY if plain else self.folder  # Where sandboxes have their checkout.
        self.home = home_outside(self.root)
        if recorded_config is None:
            refuse_nested_config(self.folder, folder.resolve())
        self.written, self.document = read_config(self.folder, recorded_config)
        self.profile = read_profile(self.home, self.written, self.document)
        self.config = with_commands(tightened(self.profile, self.written, self.document, self.folder), self.document)
        self.sandbox = sandboxes.chosen(self.profile)
        check_agents(self.config, self.document)
        self.code = Reader(self.repository) if self.repository and self.config.impact else None
        for word in trust.strays(self.config, self.root):
            self._require_pinned(word)

    @property
    def checkout(self) -> Checkout:
        assert self.repository
        return self.repository

    @cached_property
    def crew(self) -> Roles:
        return Roles(self.config, self.document, self.folder, self.profile.folder if self.profile.digest else self.home)

    def _require_pinned(self, stray: str) -> None:
        if self.profile.settings.mounts is not None and not self.profile.pins(path_from(self.root, stray)):
            raise self.profile.refusal(self.document, (), f"lists no mount that holds the program {stray}")

    def requests(self) -> list[str]:
        return trust.requests(self.config, self.profile, self.folder, self.root)

    def agent(self, name: str) -> Agent:
        agent = self.crew.agent(name)
        if (program := straight(agent.program, self.root)) == agent.program:
            return agent
        if Path(program).is_relative_to(self.root):  # It stays one that an earlier task may write.
            program = f"./{os.path.relpath(program, self.root)}"
        return replace(agent, recipe=agent.recipe.model_copy(update={"program": program}))

    def agents(self, names: list[str]) -> list[Agent]:
        return [self.agent(name) for name in names or self.config.agents or agent_names(self.config)[:1]]

    def card(self, agent: Agent, signer: Signer) -> Record:
        endpoint = self.config.endpoints[agent.endpoint].model_dump() if agent.endpoint else None
        rights = ["write its workspace", *(f"read {mount}" for mount in sorted(self.config.mounts))]
        rights += [f"fetch from {self.profile.settings.mirrors[name].url}" for name in self.config.mirrors or ()]
        claims = program_claims(agent, self.root, self.home, self.sandbox.image)
        return make_card(agent, claims, endpoint, rights, signer)

    def policy(self) -> Policy:
        site = site_policy(self.profile)
        if self.config.policy is None:
            return site or Policy({}, [])
        if not (path := find(self.config.policy, self.folder)).exists():
            raise self.document.error(("policy",), f"there is no file {path}. Name one, or {', '.join(shipped())}.")
        return read_policy(path, site)

    def add_gates(self, policy: Record) -> None:
        gates: dict[str, Gate] = {gate.name: gate for gate in self.config.gates}
        for required in (Gate(**gate) for gate in policy.get("gates", ())):
            gate = gates.get(required.name, required)
            judged_by = list(dict.fromkeys([*gate.judged_by, *required.judged_by]))
            gates[gate.name] = gate.model_copy(update={"judged_by": judged_by})
        self.config = self.config.model_copy(update={"gates": list(gates.values())})
        known = [gate.name for gate in self.config.gates]
        for name in self.config.impact.first if self.config.impact else ():
            if name not in known:
                remedy = suggest(name, known) if known else "Add it under `gates`."
                raise self.document.error(("impact", "first", name), f"unknown gate `{name}`. {remedy}")

    def own_files(self, policy: Policy) -> list[str]:
        """The paths in the repository that configure Sordino, with each link on the way to them."""
        paths = [self.root / CONFIG_NAME, *policy.files]
        for path in paths:
            links = (at for at in (path, *path.parents) if at.is_symlink() and len(paths) < 100)
            paths += [path_from(link.parent, os.readlink(link)) / path.relative_to(link) for link in links]
        inside = (path.relative_to(self.root) for path in paths if self.root in path.parents)
        return sorted({str(path).encode(errors="replace").decode() for path in inside} - {CONFIG_NAME})

    def require_trust(self, log: Log, ask: Callable[[str], bool]) -> None:
        asked = self.requests()
        if trust.is_trusted(log, self.folder, asked):
            return
        question = trust.question(self.document.name, asked)
        if not ask(question):
            raise SordinoError(f"{question}\nIf you agree, run: sordino init --trust")
        trust.grant(log, self.folder, asked)

    def upstream(self, name: str) -> Upstream:
        return remotes.upstream(self.profile, self.config.endpoints[name], self.document, name)

    def mirrors(self) -> dict[str, Destination]:
        return {name: remotes.mirror(self.profile, name) for name in self.config.mirrors or ()}

    def view(self, agents: Iterable[Agent], scripts: Iterable[str]) -> MountPlan:
        """One view serves the whole run, so that an agent can try the gates itself."""
        view = MountPlan(
            self.root,
            self.home,
            cache(self.repository.tracks) if self.repository else lambda _: False,
            self.sandbox.image,
        )
        for at, written in enumerate(self.config.mounts):
            try:
                view.mount(path_from(self.folder, written))
            except SordinoError as error:
                own = at < len(self.written.mounts)
                document, place = (self.document, ("mounts", at)) if own else (self.profile.document, ("mounts",))
                raise document.error(place, str(error)) from None
        provide(view, PYTHON)
        for agent in agents:
            # A program in the repository may be an earlier task's to write.
            local = "/" in agent.program and not os.path.isabs(agent.program)
            if not self._provide(view, agent.program) and not local:
                message = f"the agent `{agent.name}` runs `{agent.program}`, which is not on PATH, or not executable."
                raise self.document.error(("agents", agent.name), f"{message} Install it, or run chmod +x on it.")
        for word in {word for script in scripts for word in programs_in(script)}:
            if word.startswith("~/"):
                raise SordinoError(f"a gate runs {word}, and ~ is another folder in a sandbox. Write the whole path.")
            # If it is missing, the gate fails as unable to run.
            if self._provide(view, word) and not view.image and (way := detour(view, word)):
                raise SordinoError(f"a gate runs {word}, and a sandbox has no {way}. Write {locate(word, self.root)}")
        for endpoint in [*self.config.endpoints.values(), *(self.profile.settings.endpoints or {}).values()]:
            if (key := endpoint.client_key or endpoint.client_cert) and view.shows(Path(key)):
                raise SordinoError(f"sandboxes can read a folder that would expose the key {key}. Move the key.")
        view.env |= self.config.env | {"SORDINO_REPO": str(self.root)}
        return view

    def _provide(self, view: MountPlan, word: str) -> bool:
        if is_stray(word, self.root):
            self._require_pinned(word)
        found, program = provide(view, word), locate(word, self.root)
        absent = program and "/" in word and self.root in program.parents and not within(program, view.mounts(True))
        if absent and program and not self.checkout.tracks(program):
            raise SordinoError(f"{program} is to be run, and is not committed, so no workspace has it. Commit it.")
        return found

    def launcher(self, view: MountPlan, scratch: Path) -> Launcher:
        return sandboxes.launcher(self.sandbox, view, self.config.limits, scratch)
