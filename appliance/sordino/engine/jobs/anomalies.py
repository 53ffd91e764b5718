"""Measures a finished attempt against what its agent did before this run."""

from sordino._verify.content.git_objects import MAX_CHANGES, TooManyChanges, changes
from sordino._verify.policy.anomalies import WINDOW, baseline, history_id
from sordino._verify.records import AgentFinishedBody, Baseline
from sordino.engine.context.records import RunRecords
from sordino.log.writer import Log
from sordino.repo.store import Store


def baseline_for(log: Log, of: str, before: int) -> Baseline:
    """Return the baseline of the attempts measured as `of`, from the records before number `before`."""
    with log.locked():
        samples = log.view().learned_samples(of, before, WINDOW)
    return baseline(samples)


class AttemptMeter:
    """Measures the attempts of one run, if its policy has `anomalies`."""

    def __init__(self, records: RunRecords) -> None:
        self._records = records
        self._baselines: dict[str, Baseline] = {}  # By `history_id`.

    def add_measurements(self, finished: AgentFinishedBody, agent: str, base: str, store: Store) -> None:
        """Add `measured` to the record of an attempt that began on the tree `base`."""
        anomalies = self._records.monitor.anomalies
        if anomalies is None or finished["cause"] == "stopped":
            return
        started = self._records.started
        history = history_id(started, agent, "steered" in self._records.status.tasks[finished["task"]].plan)
        if history not in self._baselines:
            self._baselines[history] = baseline_for(self._records.log, history, started["seq"])
        try:
            files = len(changes(base, finished["tree"] or base, store.read))
        except TooManyChanges:
            files = MAX_CHANGES
        finished["measured"] = anomalies.measure(finished, files, self._baselines[history])
