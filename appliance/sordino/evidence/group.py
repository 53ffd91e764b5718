"""How the runs of a plan across repositories stand, as a fold over their records."""

import json
from typing import Self

from sordino._verify.records import Record
from sordino.errors import SordinoError
from sordino.log.index import CONTROL, Index

from .status import RunStatus


def group_of(index: Index, run: str) -> Record | None:
    group: Record | None = next(iter(index.records_of(run))).get("group")
    return group


def with_members(index: Index, run: str) -> list[str]:
    """This run, and all that share its plan."""
    group = group_of(index, run)
    return [name for name in group["runs"].values() if index.last_step(name) is not None] if group else [run]


class GroupStatus:
    def __init__(self, index: Index, group: Record) -> None:
        self.runs: dict[str, str] = group["runs"]  # Each comes after those that it needs.
        self.name, self.deliver = next(iter(self.runs.values())), group["deliver"]
        self.members = {repo: RunStatus.of(index.records_of(run)) for repo, run in self.runs.items()}
        if any(not each.started or len(each.tasks) < each.started["tasks"] for each in self.members.values()):
            raise SordinoError("the plan was cut off before it was whole on the record, so nothing ran. Run it anew.")
        lines = index.lines_of({CONTROL}, self.members[next(iter(self.runs))].started["seq"])
        moved = {json.loads(line)["of"] for _, line in lines if b'"type":"group.delivered"' in line}
        self.delivered = {repo for repo, run in self.runs.items() if run in moved}
        self.delivered |= {r for r, each in self.members.items() if (each.ended or {}).get("delivery") == "forwarded"}

    @classmethod
    def of(cls, index: Index, run: str) -> Self | None:
        return cls(index, group) if (group := group_of(index, run)) else None

    def repo_of(self, run: str) -> str:
        return next(repo for repo, name in self.runs.items() if name == run)

    def before(self, repo: str) -> list[str]:
        """The repositories that this one needs, directly or not."""
        found = [repo]
        for name in found:
            found += sorted({need["repo"] for need in self.members[name].started["group"]["needs"]} - set(found))
        return found[1:]

    def outcome(self, repo: str) -> str | None:
        """`done` or `failed`, once its run has finished."""
        return (self.members[repo].ended or {}).get("status")

    def awaited(self, repo: str) -> list[str]:
        return [other for other in self.before(repo) if self.outcome(other) != "done"]

    def skipped_for(self, repo: str) -> str | None:
        return next((other for other in self.before(repo) if self.outcome(other) == "failed"), None)

    @property
    def done(self) -> bool:
        return all(self.outcome(repo) == "done" for repo in self.runs)

    @property
    def owed(self) -> list[str]:
        """The repositories whose branches are now to move, and have not."""
        due = self.runs if self.deliver == "together" and self.done else ()
        return [repo for repo in due if self.members[repo].has_commits and repo not in self.delivered]

    def state(self, live: bool) -> str:
        open_ = [repo for repo in self.runs if not (self.outcome(repo) or self.skipped_for(repo))]
        if not open_:
            return "failed" if not self.done else "stopped" if self.owed else "done"
        paused = all(self.members[repo].paused for repo in open_ if not self.awaited(repo))
        return "running" if live else "waiting" if paused else "stopped"
