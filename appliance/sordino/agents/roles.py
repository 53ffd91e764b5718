"""Decides who does a task: its role, the agents to try in order, and its skills."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from sordino._verify import records
from sordino.config.plan import Task
from sordino.config.project import Agent as AgentConfig
from sordino.config.project import Config, Role, Rung
from sordino.config.remotes import path_from
from sordino.config.yamlfile import Document, Place, read_yaml, suggest

from .catalog import Agent, agent_names, resolve
from .skills import SHIPPED, Links, Skill, read_skills

PLANNER = "planner"
REVIEWER = "reviewer"
SHELL = "sh"
BY_HAND = "by-hand"
_ON_ENDPOINT = "--"  # Joins an agent's name to an endpoint other than its default one.
_REPOSITORY_SKILLS = ".sordino/skills"


class Roles:
    """The project's roles, agents and skills. `site` is the folder of the site's profile."""

    def __init__(
        self, config: Config, document: Document, root: Path, site: Path, is_tracked: Callable[[Path], bool]
    ) -> None:
        self._config = config
        self._document = document
        self._root = root
        self._site = site
        self._links = Links(root, is_tracked)
        self.skipped_skills: list[str] = []  # The reason for each. It is filled when the skills are first needed.
        self._names = agent_names(config)
        self._agents: dict[str, Agent] = {}
        self.pinned: dict[str, Skill] = {}  # For a resumed run, the skills as they were when it started.

    @cached_property
    def roles(self) -> dict[str, Role]:
        """The shipped roles and the config's. A config's role inherits unset keys from the shipped one of its name."""
        roles = dict(read_yaml(Path(__file__).with_name("roles.yaml")).parse(Config).roles)
        for name, role in self._config.roles.items():
            given = {key: getattr(role, key) for key in role.model_fields_set}
            roles[name] = roles.get(name, role).model_copy(update=given)
        return roles

    @cached_property
    def _local_skills(self) -> dict[str, Skill]:
        """The site's and the repository's skills, which every task's brief lists."""
        found = read_skills(self._site / "skills", Links(self._site / "skills"), self.skipped_skills)
        # Index -1 is the default folder, which need not exist.
        for index, written in enumerate([_REPOSITORY_SKILLS, *self._config.skills], -1):
            folder = path_from(self._root, written)
            if not folder.resolve().is_relative_to(self._root) or not (index < 0 or folder.is_dir()):
                raise self._document.error(("skills", index), f"{folder} must be a folder inside {self._root}.")
            found |= read_skills(folder, self._links, self.skipped_skills)
        return found

    @cached_property
    def skills(self) -> dict[str, Skill]:
        return read_skills(SHIPPED, Links(SHIPPED), self.skipped_skills) | self._local_skills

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
            base_name, endpoint = self._split(name)
            base = config.agents.get(base_name) or AgentConfig(adapter=base_name)
            settings = base.model_copy(update={"endpoint": endpoint})
        return resolve(name, config.model_copy(update={"agents": config.agents | {name: settings}}), self._document)

    def _split(self, name: str) -> tuple[str, str]:
        """Return the agent and the endpoint that a joined name consists of."""
        for endpoint in self._config.endpoints:
            agent = name.removesuffix(_ON_ENDPOINT + endpoint)
            if agent != name and agent in self._names:
                return agent, endpoint
        raise self._document.error(("agents",), f"unknown agent `{name}`. {suggest(name, self._names)}")

    def _agent_name(self, choice: Rung, document: Document, place: Place) -> str:
        """Return the name under which this agent and endpoint appear in the log."""
        name = choice.agent or self._names[0]
        if name not in self._names:
            raise document.error(place, f"unknown agent `{name}`. {suggest(name, self._names)}")
        if choice.endpoint is None or choice.endpoint == self.agent(name).endpoint:
            return name
        joined = name + _ON_ENDPOINT + choice.endpoint
        if len(joined) > 100 or joined in self._names:
            raise document.error(place, f"this agent would be called `{joined}`, which is taken or too long.")
        return joined

    def _role_with_agents(self, role: str | None) -> str | None:
        """Return this role if it names agents, or else `default` if that does, or else None."""
        for name in (role, "default"):
            if name in self._config.roles and self._config.roles[name].use:
                return name
        return None

    def router(self, role: str | None) -> str | None:
        owner = self._role_with_agents(role)
        return self._config.roles[owner].router if owner else None

    def escalation_order(self, role: str | None) -> list[str]:
        """Return the agents that a task with this role tries, in order."""
        owner = self._role_with_agents(role)
        if owner is None:
            return [self._names[0]]
        return [
            self._agent_name(choice, self._document, ("roles", owner, "use", index))
            for index, choice in enumerate(self._config.roles[owner].use)
        ]

    def reviews(self) -> list[records.Review]:
        return [
            {"name": review.name, "agents": [REVIEWER + _ON_ENDPOINT + endpoint for endpoint in review.endpoints]}
            for review in self._config.reviews
        ]

    def _skills_of(self, task: Task, document: Document, place: Place) -> list[records.Skill]:
        named = [(name, document, (*place, "skills", index)) for index, name in enumerate(task.skills)]
        if task.role:
            wanted = self.roles[task.role].skills or ()
            named += [(name, self._document, ("roles", task.role, "skills")) for name in wanted]
        for name, source, where in named:
            if name not in self.skills:
                skipped = "".join(f" A skill was skipped: {reason}" for reason in self.skipped_skills[:3])
                raise source.error(where, f"unknown skill `{name}`. {suggest(name, sorted(self.skills))}{skipped}")
        chosen = dict.fromkeys([*(name for name, _, _ in named), *self._local_skills])
        return [{"name": name, "digest": self.skill(name).digest} for name in chosen]

    def assign(self, task: Task, document: Document, place: Place) -> records.TaskPlannedBody:
        """Return the task's `task.planned` record. The caller stores the prompt, and fills in its digest."""
        if task.role and task.role not in self.roles:
            remedy = f"{suggest(task.role, list(self.roles))} Roles are added in sordino.yaml."
            raise document.error((*place, "role"), f"unknown role `{task.role}`. {remedy}")
        if task.agent or task.kind == "plan":
            agents = [self._agent_name(Rung(agent=task.agent or PLANNER), document, (*place, "agent"))]
        else:
            agents = self.escalation_order(task.role)
        reads_skills = self.agent(agents[0]).adapter not in (PLANNER, SHELL, BY_HAND)
        attempts = task.attempts
        if "attempts" not in task.model_fields_set:
            attempts = max(attempts, len(agents))
        return {
            "type": "task.planned",
            "task": task.id,
            "title": task.title,
            "kind": task.kind,
            "by": None,
            "from_model": False,
            "role": task.role,
            "agent": agents[0],
            "routed": task.agent is None,
            "escalation": agents[1:],
            "skills": self._skills_of(task, document, place) if reads_skills else [],
            "needs": task.after,
            "when": [
                {"task": condition.task, "path": condition.path, "present": condition.has is not None}
                for condition in task.when
            ],
            "approval": {"role": task.approval.role, "count": task.approval.count} if task.approval else None,
            "owns": task.owns,
            "attempts": attempts,
            "timeout": task.timeout,
            "exists": [signal.exists for signal in task.done_when if signal.exists],
            "checks": [{"name": name, "run": command} for name, command in task.checks.items()],
            "prompt": "",
        }
