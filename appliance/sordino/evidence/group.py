"""The state of a plan across repositories, which has one run for each."""

from typing import Self

from sordino._verify.model import RunState, RunStatus
from sordino._verify.records import Group, GroupDelivered, RunResult
from sordino.errors import SordinoError
from sordino.log.index import Index


def group_of(index: Index, run: str) -> Group | None:
    """Return the plan across repositories that this run is part of, if any."""
    return index.started(run).get("group")


def with_members(index: Index, run: str) -> list[str]:
    """Return this run, and all that share its plan."""
    group = group_of(index, run)
    if group is None:
        return [run]
    return [name for name in group["runs"].values() if index.last_step(name) is not None]


class GroupStatus:
    """The model of each run of a group, by repository, and which repositories have their work."""

    def __init__(self, index: Index, group: Group) -> None:
        self.runs = group["runs"]  # Each comes after those that it needs.
        self.name = next(iter(self.runs.values()))
        self.deliver = group["deliver"]
        self.members = {repo: RunStatus.of(index.records_of(run)) for repo, run in self.runs.items()}
        if any(not each.processes or len(each.tasks) < each.started["tasks"] for each in self.members.values()):
            raise SordinoError("the plan was interrupted before all of it was recorded, so nothing ran. Run it again.")
        first = self.members[next(iter(self.runs))]
        together = {record["of"] for record in index.controls(GroupDelivered, since=first.started["seq"])}
        self.delivered = {
            repo for repo, run in self.members.items() if run.name in together or run.delivery_state == "forwarded"
        }

    @classmethod
    def of(cls, index: Index, run: str) -> Self | None:
        """Return the group that this run is part of, if any."""
        group = group_of(index, run)
        return cls(index, group) if group else None

    def repo_of(self, run: str) -> str:
        return next(repo for repo, name in self.runs.items() if name == run)

    def before(self, repo: str) -> list[str]:
        """Return the repositories that this one needs, directly or not."""
        found = [repo]
        for name in found:
            found += sorted({need["repo"] for need in self.members[name].started["group"]["needs"]} - set(found))
        return found[1:]

    def outcome(self, repo: str) -> RunResult | None:
        """Return `done` or `failed`, once the repository's run has finished."""
        return self.members[repo].result

    def awaited(self, repo: str) -> list[str]:
        """Return the repositories that this one needs, and whose runs are not done."""
        return [other for other in self.before(repo) if self.outcome(other) != "done"]

    def skipped_for(self, repo: str) -> str | None:
        """Return a repository that this one needs and whose run failed, if there is one."""
        return next((other for other in self.before(repo) if self.outcome(other) == "failed"), None)

    @property
    def done(self) -> bool:
        return all(self.outcome(repo) == "done" for repo in self.runs)

    @property
    def owed(self) -> list[str]:
        """The repositories whose branches are now due to move, and have not."""
        if self.deliver != "together" or not self.done:
            return []
        return [repo for repo, run in self.members.items() if run.has_commits and repo not in self.delivered]

    def state(self, live: bool) -> RunState:
        """Return the state of the whole plan. `live` says whether any of its runs has a process."""
        unfinished = [repo for repo in self.runs if not (self.outcome(repo) or self.skipped_for(repo))]
        if not unfinished:
            if not self.done:
                return "failed"
            return "stopped" if self.owed else "done"
        if live:
            return "running"
        paused = all(self.members[repo].paused for repo in unfinished if not self.awaited(repo))
        return "waiting" if paused else "stopped"
