"""Feeds a run's recorded events to the scheduler, and compares each decision with the recorded one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sordino._verify.core.lines import LINK_BYTES, MAX_LINE, parse_record
from sordino._verify.core.tree import leaf_hash
from sordino._verify.errors import Failure
from sordino._verify.io.sources import Source
from sordino._verify.policy.decisions import digest
from sordino._verify.records import Record, check_shape
from sordino._verify.rules.versions import VERSIONS
from sordino.engine.scheduler.bandit import bandit
from sordino.engine.scheduler.journal import Divergence, Journal, graph_digest
from sordino.errors import SordinoError
from sordino.log.index import STARTS, labels, run_and_step

_OWN = ("seq", "time", "run", "step", "prev", "mac")
_LINK = slice(-75 - 2 * LINK_BYTES, -75)  # Where a line names the one before it.


@dataclass
class Replayed:
    run: str
    steps: int = 0
    decisions: int = 0
    graph: str = ""
    mismatch: Record | None = None
    planned: list[Record] = field(default_factory=list, repr=False)


def _lines(source: Source) -> Iterator[bytes]:
    """The file itself, and not the appliance's view of it, which refuses a log that was edited."""
    with source.open("log.jsonl", "chain") as log:
        while (line := log.readline(MAX_LINE + 1)).endswith(b"\n"):
            yield line[:-1]


def find(source: Source, wanted: str | None) -> str:
    runs = [run_and_step(line)[0] for line in _lines(source) if b'"step":0,' in line[:200] and STARTS in labels(line)]
    if wanted in runs or (runs and wanted in (None, "latest")):
        return wanted if wanted in runs else runs[-1]
    raise SordinoError(
        f"there is no run `{wanted}`. The latest is {runs[-1]}." if runs else "there is no run to replay."
    )


def _records(source: Source, run: str) -> Iterator[tuple[Record, str, str | None]]:
    """Each with its hash, and the hash that the next line has for it, where that is shown."""
    held, name = None, b'"run":"%s"' % run.encode()
    for line in _lines(source):
        if held:
            yield *held, line[_LINK].decode(errors="replace") if line[: _LINK.start].endswith(b'"prev":"') else None
        held = None
        if name in line[:300] and run_and_step(line)[0] == run:
            check_shape(record := parse_record(line), record["seq"])
            held = record, leaf_hash(line)[:LINK_BYTES].hex()
    if held:
        yield *held, None


def _mismatch(recorded: Record, decided: Record | None, why: str) -> Record:
    same_kind = decided and decided["type"] == recorded["type"]
    names = decided if decided and same_kind else [name for name in recorded if name not in _OWN]
    shown = {name: recorded.get(name) for name in names}
    sides = {"recorded": shown, "replayed": decided, "recorded_hash": digest(shown), "replayed_hash": digest(decided)}
    return {"step": recorded["step"], "seq": recorded["seq"], "reason": why, **sides}


def _routed_otherwise(record: Record) -> Record | None:
    """A plugin's router is not asked again, since a replay loads none."""
    if (record.get("routing") or {}).get("router") != "bandit":
        return None
    try:
        first, *rest = bandit(record["routing"])
    except (LookupError, TypeError, ValueError):
        first, rest = "", []
    decided = {"type": record["type"], "agent": first, "escalation": rest}
    return None if decided.items() <= record.items() else decided


def replay(source: Source, run: str, kept: list[Record] | None = None) -> Replayed:
    try:
        return _replay(_records(source, run), Replayed(run), kept)
    except Failure as failure:
        raise SordinoError(f"the log cannot be read: {failure}. Run sordino-verify on it.") from None


def _replay(records: Iterable[tuple[Record, str, str | None]], found: Replayed, kept: list[Record] | None) -> Replayed:
    journal = Journal()
    for record, own, named in records:
        if record["type"] == "run.started" and record["rules"] not in VERSIONS:
            raise SordinoError(f"run {found.run} has rules of version {record['rules']}. Use a newer Sordino.")
        try:
            journal.feed(record)
        except Divergence as divergence:
            found.mismatch = _mismatch(record, divergence.decided, "the scheduler decides otherwise")
        except (LookupError, AssertionError):  # The lifecycles have no such move.
            found.mismatch = _mismatch(record, None, "the scheduler cannot take this event")
        if not found.mismatch and (order := _routed_otherwise(record)):
            found.mismatch = _mismatch(record, order, "the router decides otherwise")
        if not found.mismatch and (named not in (own, None) or record["step"] != found.steps):
            why = (
                "a step is missing before it" if record["step"] != found.steps else "the next record has another for it"
            )
            found.mismatch = _mismatch(record, None, why) | {"recorded_hash": named, "replayed_hash": own}
        if found.mismatch:
            break
        found.steps += 1
        found.planned += [record] if record["type"] == "task.planned" else []
        if kept is not None:
            kept.append(record)
    found.decisions, found.graph = journal.decisions, graph_digest(found.planned)
    return found
