"""What a run reuses from the repository's earlier runs, if the config asks for that."""

from functools import partial
from typing import TYPE_CHECKING

from sordino._verify.extensions.cache import request_context
from sordino._verify.records import AttemptStartedBody, CacheSettings, RunStarted, Similar
from sordino._verify.text import encode_path
from sordino.config.remotes import path_from
from sordino.gateway.cache.previous_runs import PreviousRun, earlier_runs
from sordino.gateway.cache.replies import ReplyCache
from sordino.gateway.connection import CacheLookup
from sordino.log.writer import Log

from . import Project

if TYPE_CHECKING:
    from sordino.agents.similar import index


def previous_runs_of(log: Log, project: Project) -> list[PreviousRun]:
    """Return the earlier runs in this project's repository."""
    return earlier_runs(log, encode_path(bytes(project.folder)), project.repository)


class RunCache:
    """Finds cached model replies, and earlier tasks that resemble a new one. With the cache off, it reads nothing."""

    def __init__(self, log: Log, project: Project, run: str, is_used: bool = True) -> None:
        self._config = project.config.cache
        self.settings: CacheSettings | None = None  # For `run.started`.
        self._replies: ReplyCache | None = None
        self._similar: index.SimilarWorkIndex | None = None
        if not (is_used and (self._config.replies or self._config.model)):
            return
        self.settings = {"replies": self._config.replies}
        runs = [earlier for earlier in previous_runs_of(log, project) if earlier.run != run]
        if self._config.replies:
            self._replies = ReplyCache(runs)
        if self._config.model:
            from sordino.agents.similar import index as module

            self._similar = module.SimilarWorkIndex(path_from(project.folder, self._config.model), runs)

    def reply_finder(self, started: RunStarted, attempt: AttemptStartedBody) -> CacheLookup | None:
        """Return the function that looks up this attempt's requests.

        A second attempt or a retry always asks the model.
        """
        if self._replies is None or started["retries"] or attempt["attempt"] > 1:
            return None
        return partial(self._replies.find, request_context(started, attempt["agent"]))

    def find_similar(self, prompt: str, is_planning: bool) -> Similar | None:
        """Return the `similar` of an `attempt.started`, or None if the config names no embedding model."""
        if self._similar is None:
            return None
        least_percent = int(100 * self._config.least)
        found = self._similar.find(prompt, least_percent, self._config.most, is_planning, self._config.replies)
        return {"model": self._similar.model, "found": found}

    def suggestions(self, similar: Similar | None) -> str:
        """Return the part of a brief that describes those earlier tasks."""
        if self._similar is None or similar is None:
            return ""
        from sordino.agents.similar.index import suggestions

        return suggestions(self._similar.described(similar["found"]))
