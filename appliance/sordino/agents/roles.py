"""Who does a task: its role, the agents to try in turn, and its skills."""

from functools import cached_property
from pathlib import Path

from sordino._verify.records import Record
from sordino.config.plan import Task
from sordino.config.project import Agent as AgentConfig
from sordino.config.project import Config, Role, Rung
from sordino.config.remotes import path_from
from sordino.config.yamlfile import Document, Place, read_yaml, suggest

from .catalog import Agent, agent_names, resolve
from .skills import SHIPPED, Skill, read_skills

PLANNER, REVIEWER, SHELL = "planner", "reviewer", "sh"
_AT = "--"  # Joins an agent's name to that of an endpoint which is not its own.
_OWN_SKILLS = ".sordino/skills"


class Roles:
    def __init__(self, config: Config, document: Document, root: Path, site: Path) -> None:
        self._config, self._document, self._root, self._site = config, document, root, site
        self._names = agent_names(config)
        self._agents: dict[str, Agent] = {}
        self.pinned: dict[str, Skill] = {}  # As a resumed run first had them.

    @cached_property
    def roles(self) -> dict[str, Role]:
        """A role of the config's keeps whatever it does not set from the shipped one of its name."""
        shipped = read_yaml(Path(__file__).with_name("roles.yaml")).parse(Config).roles
        own = self._config.roles.items()
        return shipped | {name: shipped.get(name, role).model_copy(update=_set(role)) for name, role in own}

    @cached_property
    def _offered(self) -> dict[str, Skill]:
        """The site's and the repository's, which every task is told of."""
        found = read_skills(self._site / "skills")
        for at, written in enumerate([_OWN_SKILLS, *self._config.skills], -1):
            folder = path_from(self._root, written)
            if not folder.resolve().is_relative_to(self._root) or not (at < 0 or folder.is_dir()):
                raise self._document.error(("skills", at), f"{folder} must be a folder inside {self._root}.")
            found |= read_skills(folder)
        return found

    @cached_property
    def skills(self) -> dict[str, Skill]:
        return read_skills(SHIPPED) | self._offered

    def skill(self, name: str) -> Skill:
        return self.pinned.get(name) or self.skills[name]

    def agent(self, name: str) -> Agent:
        if name not in self._agents:
            self._agents[name] = self._resolve(name)
        return self._agents[name]

    def _resolve(self, name: str) -> Agent:
        config = self._config
        if name == PLANNER and name not in config.agents:
            env = {"SORDINO_MAX_TOKENS": str(config.planner.max_tokens)}
            settings = AgentConfig(adapter=PLANNER, endpoint=config.planner.endpoint, env=env)
        elif name in self._names:
            return resolve(name, config, self._document)
        else:
            splits = [(name.removesuffix(_AT + to), to) for to in config.endpoints if name.endswith(_AT + to)]
            if not (split := next((split for split in splits if split[0] in self._names), None)):
                raise self._document.error(("agents",), f"unknown agent `{name}`. {suggest(name, self._names)}")
            base = config.agents.get(split[0]) or AgentConfig(adapter=split[0])
            settings = base.model_copy(update={"endpoint": split[1]})
        return resolve(name, config.model_copy(update={"agents": config.agents | {name: settings}}), self._document)

    def _on(self, rung: Rung, document: Document, place: Place) -> str:
        name = rung.agent or self._names[0]
        if name not in self._names:
            raise document.error(place, f"unknown agent `{name}`. {suggest(name, self._names)}")
        if rung.endpoint is None or rung.endpoint == self.agent(name).endpoint:
            return name
        if len(joined := name + _AT + rung.endpoint) > 100 or joined in self._names:
            raise document.error(place, f"this agent would be called `{joined}`, which is taken or too long.")
        return joined

    def _owner(self, role: str | None) -> str | None:
        """A role that names no agent has those of the role `default`, or else the first agent."""
        return next((name for name in (role, "default") if self._config.roles.get(name or "", Role()).use), None)

    def router(self, role: str | None) -> str | None:
        return self._config.roles[owner].router if (owner := self._owner(role)) else None

    def ladder(self, role: str | None) -> list[str]:
        owner = self._owner(role)
        rungs = enumerate(self._config.roles[owner].use if owner else [Rung()])
        return [self._on(rung, self._document, ("roles", owner or "", "use", at)) for at, rung in rungs]

    def reviews(self) -> list[Record]:
        reviews = self._config.reviews
        return [{"name": each.name, "agents": [REVIEWER + _AT + to for to in each.endpoints]} for each in reviews]

    def _skills_of(self, task: Task, document: Document, place: Place) -> list[Record]:
        named = [(name, document, (*place, "skills", at)) for at, name in enumerate(task.skills)]
        if task.role:
            wanted = self.roles[task.role].skills or ()
            named += [(name, self._document, ("roles", task.role, "skills")) for name in wanted]
        for name, source, at in named:
            if name not in self.skills:
                raise source.error(at, f"unknown skill `{name}`. {suggest(name, sorted(self.skills))}")
        chosen = dict.fromkeys([*(name for name, _, _ in named), *self._offered])
        return [{"name": name, "digest": self.skill(name).digest} for name in chosen]

    def assign(self, task: Task, document: Document, place: Place) -> Record:
        """The task as it goes on the record, but for its prompt."""
        if task.role and task.role not in self.roles:
            remedy = f"{suggest(task.role, list(self.roles))} Roles are added in sordino.yaml."
            raise document.error((*place, "role"), f"unknown role `{task.role}`. {remedy}")
        if named := task.agent or (PLANNER if task.kind == "plan" else None):
            ladder = [self._on(Rung(agent=named), document, (*place, "agent"))]
        else:
            ladder = self.ladder(task.role)
        reads = self.agent(ladder[0]).adapter not in (PLANNER, SHELL)
        return {
            "type": "task.planned",
            "task": task.id,
            **task.model_dump(include={"title", "kind", "role", "owns", "timeout", "approval"}),
            "by": None,
            "from_model": False,
            "routed": task.agent is None,
            "agent": ladder[0],
            "escalation": ladder[1:],
            "skills": self._skills_of(task, document, place) if reads else [],
            "needs": task.after,
            "when": [{"task": c.task, "path": c.has or c.lacks, "present": bool(c.has)} for c in task.when],
            "attempts": task.attempts if "attempts" in task.model_fields_set else max(task.attempts, len(ladder)),
            "exists": [signal.exists for signal in task.done_when if signal.exists],
            "checks": [{"name": name, "run": command} for name, command in task.checks.items()],
        }


def _set(role: Role) -> Record:
    return {name: getattr(role, name) for name in role.model_fields_set}
