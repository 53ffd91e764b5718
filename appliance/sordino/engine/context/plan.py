"""What a run is to do, and with which agents and gates."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sordino.agents.catalog import Agent
from sordino.agents.roles import PLANNER, Roles
from sordino.config.commits import Commits
from sordino.config.plan import Task
from sordino.config.project import Gate, Review, Role


class Translation(NamedTuple):
    """Whether one agent's API protocol is translated for its endpoint."""

    library: str | None = None  # With its version. None if the agent's requests are passed on as they are.
    note: str | None = None  # For the user.


@dataclass(frozen=True)
class RunPlan:
    """A run's tasks, agents and gates, each by name. Only `tasks` changes: a planning task adds to it."""

    tasks: dict[str, Task]
    agents: dict[str, Agent]
    translations: dict[str, Translation]
    gates: dict[str, Gate]
    reviews: dict[str, Review]
    roles: Roles
    commits: Commits = field(default_factory=Commits)

    @property
    def available_roles(self) -> dict[str, Role]:
        """The roles whose agents are all part of this run."""
        roles = self.roles
        return {
            name: role for name, role in roles.roles.items() if set(roles.escalation_order(name)) <= self.agents.keys()
        }

    def is_planning(self, task: Task, agent: str) -> bool:
        """Return whether this agent's answer to the task is a plan."""
        return task.kind == "plan" or self.agents[agent].adapter == PLANNER
