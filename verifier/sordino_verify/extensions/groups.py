"""Runs in several repositories that share one plan: each waits for those that it needs, and delivery for all."""

from dataclasses import dataclass, field
from typing import Final

from ..errors import broken
from ..records import ControlRecord, Group, RunRecord, RunStarted
from ..result import Result
from ..shapes import has_shape
from ..text import plural
from .interface import Follower, Gaps

HELD: Final = "held"  # Why a run stops before it has begun: it waits for its turn.


@dataclass(slots=True)
class _Member:
    group: Group
    tip: str
    settled: set[str] = field(default_factory=set)  # Its tasks that landed, were omitted or needed no change.
    done: bool = False


class Groups:
    """Checks the order in which the runs of each group work and are delivered."""

    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._members: dict[str, _Member] = {}
        self._named: dict[str, Group] = {}  # The group of each run that any member has named.
        self._not_shown: str | None = None

    def start(self, started: RunStarted) -> Follower | None:
        run = started["run"]
        group = started.get("group")
        if group is None and run not in self._named:
            return None
        if not has_shape(group, Group) or run not in group["runs"].values():
            raise broken("group", "the run's `group` is missing or malformed")
        for name in group["runs"].values():
            known = self._named.setdefault(name, group)
            if (known["runs"], known["deliver"]) != (group["runs"], group["deliver"]):
                raise broken("group", f"two runs disagree on the group of run {name}")
        if any(group["runs"].get(need["repo"], run) == run for need in group["needs"]):
            raise broken("group", "a task needs its own repository, or one that is not in the group")
        if started["deliver"] != ("done" if group["deliver"] == "each" else "never"):
            raise broken("group", "the run's `deliver` setting does not match its group's")
        self._members[run] = _Member(group, started["base"])
        return self._follow

    def _require_done(self, run: str, what_happens: str) -> _Member | None:
        """Return a member that has finished with all its tasks settled, or None if a stub may hide it."""
        member = self._members.get(run)
        if member is None and self._gaps.has_stubs:
            self._not_shown = run
        elif not (member and member.done):
            raise broken("group", f"{what_happens} before run {run} is done")
        return member

    def _follow(self, record: RunRecord) -> None:
        member = self._members[record["run"]]
        match record["type"]:
            case "attempt.started":
                for need in member.group["needs"]:
                    other = self._require_done(member.group["runs"][need["repo"]], f"task {record['task']} starts")
                    if other and need["on"] not in other.settled:
                        reason = f"task {need['task']} needs {need['on']}, which did not land in {need['repo']}"
                        raise broken("group", reason)
            case "task.omitted" | "task.unchanged":
                member.settled.add(record["task"])
            case "landed":
                member.settled.add(record["task"])
                if record["parent"]:
                    member.tip = record["commit"]
            case "run.finished":
                member.done = record["status"] == "done"

    def control(self, record: ControlRecord) -> None:
        if record["type"] != "group.delivered" or self._gaps.has_unknown:
            return
        group = self._named.get(record["of"])
        if group is None and self._gaps.has_stubs:
            return  # It is of a group that this pack does not show.
        if group is None or group["deliver"] != "together":
            raise broken("group", f"run {record['of']} is in no group that is delivered together")
        members = {run: self._require_done(run, "a branch moves") for run in group["runs"].values()}
        member = members[record["of"]]
        if member and "commit" in record and record["commit"] != member.tip:  # Newer records have it in their details.
            raise broken("group", "another commit is delivered than the run's last")

    def report(self, result: Result) -> None:
        if not self._members:
            return
        if self._not_shown:
            result.not_checkable("groups", f"Run {self._not_shown} belongs to a group, and this pack does not show it.")
        else:
            runs = plural(len(self._members), "run")
            result.proven("groups", f"Each run of a group began after the tasks that it needs had landed ({runs}).")
