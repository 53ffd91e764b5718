"""All that a plugin may import. See docs/plugins.md."""

from sordino.config.hooks import hookimpl
from sordino.errors import SordinoError
from sordino.evidence.sinks.sink import Sink
from sordino.sandbox.backends.registry import Backend
from sordino.sandbox.launcher import Job, Launcher, Outcome

__all__ = ["Backend", "Job", "Launcher", "Outcome", "Sink", "SordinoError", "hookimpl"]
