"""Live progress on a terminal: news scrolls past, and the tasks at work stay in view below it."""

import time
from typing import IO, cast

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from sordino._verify.model import RunStatus
from sordino._verify.records import RunRecord
from sordino._verify.text import printable
from sordino.evidence.task_notes import describe_activity, describe_usage

from .narrate import tally
from .output import Progress

_STYLES = {"landed": "green", "attempt.failed": "yellow", "task.failed": "bold red", "door.refused": "magenta"}


class Board:
    def __init__(self, status: RunStatus, stream: Progress) -> None:
        self._status = status
        self._since: dict[str, float] = {}
        self._spinner = Spinner("line")
        self._console = Console(file=cast(IO[str], stream), highlight=False)
        self._live = Live(get_renderable=self._draw, console=self._console, transient=True, refresh_per_second=8)

    def show(self, record: RunRecord, lines: list[str]) -> None:
        if record["type"] in ("attempt.started", "approval.settled"):
            self._since[record["task"]] = time.monotonic()
            self._live.start()
        elif record["type"] in ("attempt.failed", "landed", "task.unchanged", "approval.requested"):
            self._since.pop(record["task"], None)
        for number, line in enumerate(lines):
            style = "dim" if number else _STYLES.get(record["type"], "")
            self._console.print(Text(printable(line), style), soft_wrap=True)

    def _draw(self) -> RenderableType:
        table = Table.grid(padding=(0, 2))
        for name, since in list(self._since.items())[: max(1, self._console.height - 4)]:
            task, seconds = self._status.tasks[name], int(time.monotonic() - since)
            cells = (
                "(by hand)" if task.plan.get("steered") == "hand" else task.agent,
                describe_activity(task),
                f"{seconds // 60}:{seconds % 60:02}",
                describe_usage(task.usage),
            )
            table.add_row(self._spinner, Text(name, "bold"), *(Text(cell, no_wrap=True) for cell in cells))
        return Group(Text(), table, Text(tally(self._status, live=True), "dim"))

    def close(self) -> None:
        self._live.stop()
