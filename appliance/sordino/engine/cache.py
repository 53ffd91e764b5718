"""What a run takes from its repository's earlier ones, where the config asks for that."""

from functools import partial
from typing import TYPE_CHECKING

from sordino._verify.extensions.cache import asking
from sordino._verify.records import Record
from sordino._verify.text import encode_path
from sordino.config.remotes import path_from
from sordino.gateway.cache.previous_runs import PreviousRuns, earlier_runs
from sordino.gateway.cache.replies import Replies
from sordino.gateway.connection import Recall
from sordino.log.writer import Log

from .project import Project

if TYPE_CHECKING:
    from sordino.agents.similar_work import Similar


def runs_of(log: Log, project: Project) -> list[PreviousRuns]:
    return earlier_runs(log, encode_path(bytes(project.folder)), project.repository)


class RunCache:
    """With the cache off, it reads nothing."""

    def __init__(self, log: Log, project: Project, run: str) -> None:
        self._settings = settings = project.config.cache
        self.fields = {"cache": {"replies": settings.replies}} if settings.replies or settings.model else {}
        runs = [past for past in runs_of(log, project) if past.run != run] if self.fields else []
        self._replies = Replies(runs) if settings.replies else None
        self._similar: Similar | None = None
        if settings.model:
            from sordino.agents import similar_work

            self._similar = similar_work.Similar(path_from(project.folder, settings.model), runs)

    def recall(self, started: Record, attempt: Record) -> Recall | None:
        """A retry always asks the model."""
        if self._replies is None or started["retries"] or attempt["attempt"] > 1:
            return None
        return partial(self._replies.find, asking(started, attempt["agent"]))

    def look_for(self, prompt: str, planning: bool) -> Record:
        """The field that an `attempt.started` gains."""
        if self._similar is None:
            return {}
        least, most = int(100 * self._settings.least), self._settings.most
        found = self._similar.find(prompt, least, most, planning, as_at_first=self._settings.replies)
        return {"similar": {"model": self._similar.model, "found": found}}

    def suggestions(self, attempt: Record) -> str:
        if self._similar is None or "similar" not in attempt:
            return ""
        from sordino.agents.similar_work import suggestions

        return suggestions(self._similar.described(attempt["similar"]["found"]))
