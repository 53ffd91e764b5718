"""Feeds a run's recorded events to the scheduler, and compares each of its decisions with the recorded one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict, cast

from sordino._verify.errors import Failure
from sordino._verify.io.sources import Source
from sordino._verify.policy.decisions import digest
from sordino._verify.records import RunHeader, RunRecord, TaskPlanned
from sordino._verify.rules.versions import is_known_version
from sordino.engine.scheduler.bandit import RouterInput, bandit
from sordino.engine.scheduler.journal import Divergence, Journal
from sordino.errors import SordinoError
from sordino.evidence.task_graph import graph_digest
from sordino.log.scan import LinkedRecord, linked_records, runs_in

Fields = Mapping[str, object]


class Mismatch(TypedDict):
    """The first record at which the replay differs from the log."""

    step: int
    seq: int
    reason: str
    recorded: Fields
    replayed: Fields | None
    recorded_hash: str | None
    replayed_hash: str


@dataclass
class Replayed:
    """The result of replaying a run's decisions."""

    run: str
    steps: int = 0  # How many records were as expected.
    decisions: int = 0
    graph: str = ""
    mismatch: Mismatch | None = None


def find(source: Source, wanted: str | None) -> str:
    """Return the wanted run of a pack or a state folder, by default its latest."""
    runs = runs_in(source)
    if not runs:
        raise SordinoError("there is no run to replay.")
    if wanted in runs:
        return wanted
    others = runs_in(source, with_checks=False)
    if not others:
        raise SordinoError(f"there are only checks. To replay one, name it: sordino replay {runs[-1]}")
    if wanted in (None, "latest"):
        return others[-1]
    raise SordinoError(f"there is no run `{wanted}`. The latest is {others[-1]}.")


def replay(source: Source, run: str, kept: list[RunRecord] | None = None) -> Replayed:
    """Replay a run up to its first mismatch. The records before that are added to `kept`."""
    result = Replayed(run)
    journal = Journal()
    planned = []
    try:
        for linked in linked_records(source, run):
            record = linked.record
            if record["type"] == "run.started" and not is_known_version(record):
                raise SordinoError(f"run {run} has rules of version {record['rules']}. Use a newer Sordino.")
            result.mismatch = (
                _check_decision(journal, record) or _check_routing(record) or _check_link(linked, result.steps)
            )
            if result.mismatch:
                break
            result.steps += 1
            if record["type"] == "task.planned":
                planned.append(record)
            if kept is not None:
                kept.append(record)
    except Failure as failure:
        raise SordinoError(f"the log cannot be read: {failure}. Run sordino-verify on it.") from None
    result.decisions = journal.decisions
    result.graph = graph_digest(planned)
    return result


def _check_decision(journal: Journal, record: RunRecord) -> Mismatch | None:
    try:
        journal.feed(record)
    except Divergence as divergence:
        return _mismatch(record, divergence.decided, "the scheduler decides otherwise")
    except (LookupError, AssertionError):  # The lifecycle tables have no such move.
        return _mismatch(record, None, "the scheduler cannot take this event")
    return None


def _check_routing(record: RunRecord) -> Mismatch | None:
    """Ask the built-in router again. A plugin's router is not asked, since a replay loads no plugin."""
    if record["type"] != "task.planned" or record.get("routing", {}).get("router") != "bandit":
        return None
    first, *rest = _bandit_order(record)
    if (first, rest) == (record["agent"], record["escalation"]):
        return None
    return _mismatch(
        record, {"type": record["type"], "agent": first, "escalation": rest}, "the router decides otherwise"
    )


def _bandit_order(planned: TaskPlanned) -> list[str]:
    try:
        return bandit(cast(RouterInput, planned["routing"]))
    except (LookupError, TypeError, ValueError):  # The log does not check the shape of `routing`.
        return [""]


def _check_link(linked: LinkedRecord, expected_step: int) -> Mismatch | None:
    """Check that no record is missing before this one, and that this one was not edited."""
    if linked.record["step"] != expected_step:
        reason = "a step is missing before it"
    elif linked.next_link not in (linked.own_link, None):
        reason = "the next record has another hash for it"
    else:
        return None
    mismatch = _mismatch(linked.record, None, reason)
    mismatch["recorded_hash"] = linked.next_link
    mismatch["replayed_hash"] = linked.own_link
    return mismatch


def _mismatch(record: RunRecord, decided: Fields | None, reason: str) -> Mismatch:
    """Describe a record that differs from `decided`. If both have one type, only the decided fields are shown."""
    if decided and decided["type"] == record["type"]:
        names = list(decided)
    else:
        names = [name for name in record if name not in RunHeader.__annotations__]
    recorded = {name: record.get(name) for name in names}
    return {
        "step": record["step"],
        "seq": record["seq"],
        "reason": reason,
        "recorded": recorded,
        "replayed": decided,
        "recorded_hash": digest(recorded),
        "replayed_hash": digest(decided),
    }
