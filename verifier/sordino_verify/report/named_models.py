"""Notices when a reply names another model than the one that was asked for.

That is often the same model, as a server may add a tag or give a file's name. So it is shown, and breaks no rule.
"""

from ..records import Record
from ..rules.reviews import model_of

_REPLIES = ("model.reply", "review.reply")


class OtherModels:
    """Follows the records of one run."""

    def __init__(self) -> None:
        self._setup: Record = {}
        self._attempts: dict[str, Record] = {}  # The latest of each task.
        self._told: dict[str, set[tuple[str | None, str]]] = {}  # By task, for its latest attempt.

    def feed(self, record: Record) -> str | None:
        """Return the difference in words, the first time that an attempt's replies show it."""
        kind = record["type"]
        if kind in ("run.started", "run.resumed"):
            self._setup = record
        elif kind == "attempt.started":
            self._attempts[record["task"]], self._told[record["task"]] = record, set()
        elif kind in _REPLIES and "named_model" in record:
            return self._compare(record)
        return None

    def _compare(self, reply: Record) -> str | None:
        attempt, told = self._attempts[reply["task"]], self._told[reply["task"]]
        is_review = reply["type"] == "review.reply"
        asked = model_of(self._setup, reply["agent"] if is_review else attempt["agent"])
        named = reply["named_model"]
        if named == asked or (asked, named) in told:
            return None
        told.add((asked, named))
        who = f"the review `{reply['gate']}`" if is_review else "the agent"
        return f"attempt {attempt['attempt']}: {who} asked for the model {asked}, and the reply names {named}"
