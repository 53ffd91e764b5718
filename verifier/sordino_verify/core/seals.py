"""A seal says what a pack shows. Each one is held against the log, and the last against the pack."""

from ..errors import Failure
from ..records import Record
from .chain import Chain


def instant(time: str) -> str:
    """A form of an RFC 3339 time in UTC that sorts, however many decimals it has."""
    return time[:19] + time[20:-1].ljust(9, "0")


def in_range(time: str, start: str | None, end: str | None) -> bool:
    return (start is None or instant(start) <= instant(time)) and (end is None or instant(time) < instant(end))


class Activity:
    """When each run started, and when it took its other main steps. Keeping every record's time would take too much."""

    def __init__(self) -> None:
        self._times: dict[str, bytearray] = {}

    def add(self, record: Record) -> None:
        self._times.setdefault(record["run"], bytearray()).extend(record["time"].encode() + b" ")

    def in_scope(self, seal: Record, run: str) -> bool:
        """A seal that has no `selects` takes a run by its start alone."""
        times = self._times[run].decode().split()
        counted = times if seal.get("selects") == "active" else times[:1]
        return seal["scope"] == "all" or any(in_range(time, seal["from"], seal["until"]) for time in counted)


def range_in_words(seal: Record) -> str:
    verb = "active" if seal.get("selects") == "active" else "begun"
    return f"{verb} from {seal['from'] or 'the start'} until {seal['until'] or 'the export'}"


def check_seal(seal: Record, controls: int, steps: dict[str, int], activity: Activity, whole: bool) -> None:
    """`whole` says that nothing so far is hidden. Otherwise an earlier seal may name runs that are."""
    if seal["controls"] != controls:
        raise Failure("seal", f"the seal counts {seal['controls']} control records, and {controls} are shown")
    for name, step in seal["runs"].items():
        if steps.get(name, None if whole else step) != step:
            raise Failure("seal", f"the seal ends run {name} at step {step}, and the log does not: records are hidden")
    for name in steps.keys() - seal["runs"].keys() if seal["scope"] != "runs" else ():
        if activity.in_scope(seal, name):
            raise Failure("seal", f"the seal is false: run {name} was in its scope, and it leaves that run out")


def check_pack_seal(seal: Record | None, chain: Chain, shown: set[str]) -> Record:
    last = chain.tree.size - 1
    if not seal or seal["seq"] != last or chain.checkpoint.size != last + 1 or chain.torn:
        raise Failure("seal", "the pack does not end with a seal under its checkpoint", last)
    if seal["scope"] == "all" and chain.hidden:
        raise Failure("seal", "the seal says that this is the whole log, and records are hidden", last)
    for name in sorted(seal["runs"].keys() ^ shown):
        raise Failure("seal", f"the seal and the log disagree on whether run {name} is shown", last)
    return seal
