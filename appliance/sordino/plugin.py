"""All that a plugin may import. See docs/plugins.md."""

from .errors import SordinoError
from .hooks import hookimpl
from .sandbox.backends import Backend
from .sandbox.launcher import Job, Launcher, Outcome
from .sinks.sink import Sink

__all__ = ["Backend", "Job", "Launcher", "Outcome", "Sink", "SordinoError", "hookimpl"]
