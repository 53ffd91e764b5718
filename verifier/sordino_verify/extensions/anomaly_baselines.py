"""Checks that each attempt was compared with the true baseline: that of its agent's attempts in earlier runs."""

from collections import defaultdict, deque
from functools import partial

from ..errors import broken
from ..policy.anomalies import WINDOW, baseline, history_id
from ..records import Baseline, ControlRecord, RunRecord, RunStarted, Sample
from ..result import Result
from ..text import plural
from .interface import Follower, Gaps


class AnomalyBaselines:
    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._samples: defaultdict[str, deque[Sample]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self._measured = 0
        self._unchecked = 0

    def start(self, started: RunStarted) -> Follower | None:
        if "anomalies" not in started["policy"]:
            return None
        if self._gaps.has_stubs or self._gaps.has_unknown:
            return partial(self._follow, None)
        subjects = [history_id(started, agent, steered) for agent in started["agents"] for steered in (False, True)]
        return partial(self._follow, {of: baseline(self._samples[of]) for of in subjects})

    def _follow(self, expected: dict[str, Baseline] | None, record: RunRecord) -> None:
        if record["type"] != "agent.finished" or "measured" not in record:
            return
        measured = record["measured"]
        self._measured += 1
        if expected is None:
            self._unchecked += 1
        elif measured["usual"] != expected.get(measured["of"]):
            raise broken("anomalies", "the baseline is not that of the agent's earlier attempts")
        if measured["learned"]:
            self._samples[measured["of"]].append(measured["sample"])

    def control(self, record: ControlRecord) -> None:
        """Do nothing: no control record affects a baseline."""

    def report(self, result: Result) -> None:
        if not self._measured:
            return
        scores = f"The anomaly findings on {plural(self._measured, 'attempt')} follow from the recorded baselines"
        if self._unchecked:
            result.not_checkable("anomalies", f"{scores}. To check the baselines, ask for a pack of the whole log.")
        else:
            result.proven("anomalies", f"{scores}, and the baselines follow from the log.")
