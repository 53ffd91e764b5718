"""A rejection holds for the same change in later runs, until whoever rejected it approves, or someone overrides."""

from ..errors import broken
from ..records import Record
from ..result import Result
from .decisions import change_digest

FIELDS = ("run", "task", "change", "person", "key")


def as_listed(signed: Record) -> Record:
    """Return a rejection's `approval.signed` as a later `policy.decided` lists it."""
    return {name: signed[name] for name in FIELDS}


class Rejections:
    """Every rejection in the log, held against the decisions and landings of later runs."""

    def __init__(self) -> None:
        self._by_change: dict[str, list[tuple[int, Record]]] = {}  # Each with the number of its record.
        self._partly_hidden = False

    def signed(self, record: Record) -> None:
        if record["decision"] == "reject":
            self._by_change.setdefault(record["change"], []).append((record["seq"], as_listed(record)))

    def check_landing(self, landed: Record, decided: Record, known_before: int, hidden: bool) -> None:
        """The decision must list each rejection of this change that came before the record `known_before`.

        That is the run's last start or resumption before the decision, when the runner reads the other runs.
        `hidden` says that a stub may stand for a run with a rejection.
        """
        self._partly_hidden |= hidden
        listed = [as_listed(entry) for entry in decided.get("rejections", ())]
        for entry in listed:
            if not hidden and all(entry != known for _, known in self._by_change.get(entry["change"], ())):
                raise broken("rejections", f"the decision lists a rejection that run {entry['run']} does not have")
        if not self._by_change:
            return
        for seq, entry in self._by_change.get(change_digest(landed["files"]), ()):
            if seq < known_before and entry not in listed:
                raise broken(
                    "rejections", f"this change was rejected in record {seq}, and its decision leaves that out"
                )

    def report(self, result: Result) -> None:
        proven = "no run under rules 2 or later landed a change whose rejection still held"
        unproven = "a run that is not shown may have rejected one of these changes. Only a pack of the whole log tells"
        result.note("rejections", not self._partly_hidden, proven, unproven)
