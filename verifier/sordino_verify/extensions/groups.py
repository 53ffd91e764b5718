"""Runs in several repositories that share one plan: each waits for those that it needs, and delivery for all."""

from dataclasses import dataclass, field

from ..errors import broken
from ..records import Record
from ..result import Result
from ..shapes import NAME, fields, list_of, map_of, matching
from ..text import plural

HELD = "held"  # Why a run stops before it has begun: it waits for its turn.
_SHAPE = fields(
    runs=map_of(NAME),
    deliver=matching("together|each|never"),
    needs=list_of(fields(task=NAME, repo=NAME, on=NAME)),
)


@dataclass(slots=True)
class _Member:
    group: Record
    tip: str
    settled: set[str] = field(default_factory=set)
    done: bool = False


class Groups:
    def __init__(self) -> None:
        self.members: dict[str, _Member] = {}
        self._named: dict[str, Record] = {}  # The group of each run that any member has named.
        self._unseen: str | None = None

    def start(self, started: Record) -> None:
        run, group = started["run"], started.get("group")
        if group is None and run not in self._named:
            return
        if not (_SHAPE.fits(group) and group and run in group["runs"].values()):
            raise broken("group", "the run's `group` is missing or malformed")
        for name in group["runs"].values():
            known = self._named.setdefault(name, group)
            if (known["runs"], known["deliver"]) != (group["runs"], group["deliver"]):
                raise broken("group", f"two runs disagree on the group of run {name}")
        if any(group["runs"].get(need["repo"], run) == run for need in group["needs"]):
            raise broken("group", "a task needs a repository that is not another of the group's")
        if started["deliver"] != ("done" if group["deliver"] == "each" else "never"):
            raise broken("group", "the run is delivered otherwise than its group says")
        self.members[run] = _Member(group, started["base"])

    def _done(self, run: str, hidden: int, what: str) -> _Member | None:
        """None for a run that a stub may hide."""
        member = self.members.get(run)
        if member is None and hidden:
            self._unseen = run
        elif not (member and member.done):
            raise broken("group", f"{what} before run {run} is done")
        return member

    def feed(self, record: Record, hidden: int) -> None:
        kind, member = record["type"], self.members[record["run"]]
        if kind == "attempt.started":
            for need in member.group["needs"]:
                other = self._done(member.group["runs"][need["repo"]], hidden, f"task {record['task']} starts")
                if other and need["on"] not in other.settled:
                    raise broken(
                        "group", f"task {need['task']} needs {need['on']}, which did not land in {need['repo']}"
                    )
        elif kind in ("landed", "task.omitted"):
            member.settled.add(record["task"])
            member.tip = record["commit"] if kind == "landed" and record["parent"] else member.tip
        elif kind == "run.finished":
            member.done = record["status"] == "done"

    def delivered(self, record: Record, hidden: int) -> None:
        if record["of"] not in self._named and hidden:
            return  # It is of a group that this pack does not show.
        group = self._named.get(record["of"])
        if not group or group["deliver"] != "together":
            raise broken("group", f"run {record['of']} is in no group that is delivered together")
        found = {run: self._done(run, hidden, "a branch moves") for run in group["runs"].values()}
        # Only older records repeat the commit.
        if (member := found[record["of"]]) and member.tip != record.get("commit", member.tip):
            raise broken("group", "another commit is delivered than the run's last")

    def report(self, result: Result) -> None:
        if self.members:
            kept = f"{plural(len(self.members), 'run')} across repositories each began after what it needs had landed"
            result.note("groups", not self._unseen, kept, f"run {self._unseen} belongs to a group, and is not shown")
