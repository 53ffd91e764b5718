"""The screen and its keys."""

import asyncio
import sqlite3
from contextlib import suppress
from typing import ClassVar, Literal, NamedTuple, get_args

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import DataTable, Footer, Static, Tab, Tabs

from sordino._verify.model import FailedState
from sordino._verify.text import printable
from sordino.engine.stopping import ask_to_stop
from sordino.errors import SordinoError
from sordino.log.writer import Log

from . import drawing
from .feed import PANES, Feed, Frame

_POLL_SECONDS = 0.3
_MARGINS = 3  # Of the pane: its padding and its scrollbar.
_FAULTS = (SordinoError, OSError, sqlite3.Error)
_OF_INTEREST = ("running", "waiting", *get_args(FailedState))


class NextCommand(NamedTuple):
    """What to do once the terminal is free again, since a run may have to ask for trust or a passphrase."""

    command: Literal["retry", "resume"]
    task: str | None = None


class Confirm(ModalScreen[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n,escape,q", "dismiss(False)")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        yield Static(Text.assemble(self._question, "\n\n", ("y", "bold"), " yes    ", ("n", "bold"), " no"))


class Live(App[NextCommand | Exception]):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    #heading { padding: 0 1; margin-bottom: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    DataTable { height: auto; max-height: 40%; overflow-x: hidden; background: $background; }
    DataTable:focus { background-tint: $foreground 0%; }
    DataTable > .datatable--cursor, DataTable:focus > .datatable--cursor { background: #26384d; }
    Tabs { margin-top: 1; }
    VerticalScroll { height: 1fr; padding: 0 1; }
    VerticalScroll, DataTable { scrollbar-size-vertical: 1; scrollbar-background: $background; }
    Confirm { align: center middle; }
    Confirm Static { width: 64; max-width: 100%; padding: 1 2; border: round $warning; background: $surface; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "task(-1)", "task", key_display="↑ ↓", priority=True),
        Binding("down", "task(1)", show=False, priority=True),
        Binding("left", "pane(-1)", "pane", key_display="← →", priority=True),
        Binding("right", "pane(1)", show=False, priority=True),
        Binding("pageup", "page(-1)", "scroll", key_display="pgup/dn", priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        Binding("s", "stop(False)", "stop"),
        Binding("S", "stop(True)", "stop now"),
        Binding("r", "retry", "retry"),
        Binding("c", "resume", "resume"),
        Binding("q,ctrl+c", "quit", "quit"),
    ]

    def __init__(self, log: Log, run: str) -> None:
        super().__init__()
        self._evidence, self._feed = log, Feed(log, run)
        self._run = run
        self._drawn: dict[str, str] = {}
        self._rows: dict[str, list[Text]] = {}
        self._shown: Frame | None = None
        self._subject: tuple[str | None, str] | None = None
        self._fitted_to = self.size
        self._stale = asyncio.Event()
        self._heading, self._text = Static(id="heading"), Static()
        self._table: DataTable[Text] = DataTable(cursor_type="row", cursor_foreground_priority="renderable")
        self._tabs, self._scroll = Tabs(*(Tab(pane, id=pane) for pane in PANES)), VerticalScroll(self._text)

    def compose(self) -> ComposeResult:
        self._tabs.can_focus = self._scroll.can_focus = False
        yield from (self._heading, self._table, self._tabs, self._scroll, Footer())

    def on_mount(self) -> None:
        for column in drawing.COLUMNS:
            self._table.add_column(column, key=column)
        self._follow()

    def on_data_table_row_highlighted(self) -> None:
        self._stale.set()

    def on_tabs_tab_activated(self) -> None:
        self._stale.set()

    @property
    def _chosen(self) -> str | None:
        return list(self._rows)[self._table.cursor_row] if self._rows else None

    @work
    async def _follow(self) -> None:
        while True:
            self._stale.clear()
            subject = (self._chosen, self._tabs.active or PANES[0])
            try:
                frame = await asyncio.to_thread(self._feed.frame, *subject)
            except _FAULTS as error:
                self.exit(error)
                return
            self._draw(frame, subject)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _POLL_SECONDS)

    def _draw(self, frame: Frame, subject: tuple[str | None, str]) -> None:
        if frame.run["live"] or not self._shown or frame.run is not self._shown.run:
            self._heading.update(drawing.heading(frame.run))
            self._draw_tasks(frame)
        if not self._shown or (frame.run["state"], subject) != (self._shown.run["state"], self._subject):
            self.refresh_bindings()
        is_new = (subject, self.size) != (self._subject, self._fitted_to)
        if is_new or not self._shown or frame.lines != self._shown.lines:
            follows = is_new or self._scroll.is_vertical_scroll_end
            self._text.update(drawing.pane(frame.lines, self.console, self.size.width - _MARGINS))
            if subject[1] in ("diff", "prompt"):
                self._scroll.scroll_to(y=0 if is_new else None, animate=False)
            elif follows:
                self._scroll.scroll_end(animate=False)
        self._shown, self._subject, self._fitted_to = frame, subject, self.size

    def _draw_tasks(self, frame: Frame) -> None:
        tasks, table = {task["task"]: task for task in frame.run["tasks"]}, self._table
        if is_new := tasks.keys() != self._drawn.keys():
            at_work = (name for name, task in tasks.items() if task["state"] in _OF_INTEREST)
            chosen = self._chosen or next(at_work, None)
            self._drawn = drawing.graph(frame.run)
            self._rows = {}
            table.clear()
        for name, drawn in self._drawn.items():
            cells = drawing.row(frame.run, tasks[name], drawn, frame.printing.get(name, ""), frame.activities[name])
            if is_new:
                table.add_row(*cells, key=name)
            for column, cell, old in zip(drawing.COLUMNS, cells, self._rows.get(name, cells), strict=True):
                if cell != old:
                    table.update_cell(name, column, cell, update_width=True)
            self._rows[name] = cells
        if is_new and chosen:
            table.move_cursor(row=table.get_row_index(chosen))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether a key is offered. One that would do nothing is not."""
        state = self._shown.run["state"] if self._shown else None
        offered = {"stop": state == "running", "retry": state == "failed", "resume": state in ("stopped", "waiting")}
        return offered.get(action, True) and len(self.screen_stack) == 1  # A question's subject must not change.

    def action_task(self, step: int) -> None:
        self._table.move_cursor(row=max(0, self._table.cursor_row + step))

    def action_pane(self, step: int) -> None:
        self._tabs.active = PANES[(PANES.index(self._tabs.active) + step) % len(PANES)]

    def action_page(self, step: int) -> None:
        self._scroll.scroll_relative(y=step * (self._scroll.size.height - 1), animate=False)

    @work
    async def action_stop(self, now: bool) -> None:
        how = "at once, cutting off the attempts under way" if now else "once the attempts under way have ended"
        if await self.push_screen_wait(Confirm(f"Stop this run {how}?")):
            try:
                now = await asyncio.to_thread(self._stop, now)
                self.notify("The run stops at once." if now else "No new attempt starts.")
            except _FAULTS as error:
                self.notify(printable(str(error)), severity="error", markup=False, timeout=15)

    def _stop(self, now: bool) -> bool:
        with self._evidence.locked():  # The feed uses the same log from another thread.
            return ask_to_stop(self._evidence, self._run, now)[1]

    @work
    async def action_retry(self) -> None:
        tasks = self._shown.run["tasks"] if self._shown else []
        failed = [task["task"] for task in tasks if task["state"] in get_args(FailedState)]
        task = self._chosen if self._chosen in failed else None
        what = f"{task} and its dependants" if task else "all that did not land"
        if await self.push_screen_wait(Confirm(f"Retry {what}, as a new run in this terminal?")):
            self.exit(NextCommand("retry", task))

    @work
    async def action_resume(self) -> None:
        if await self.push_screen_wait(Confirm("Resume this run in this terminal?")):
            self.exit(NextCommand("resume"))
