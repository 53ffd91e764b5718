"""What the screen shows. It is read from the log in another thread than the one that draws."""

from dataclasses import dataclass

from sordino._verify.model import Activity
from sordino.evidence.views import tasks
from sordino.evidence.views.lines import (
    Line,
    Lines,
    Tone,
    attempt_lines,
    conversation_lines,
    gate_lines,
    quoted,
    task_lines,
)
from sordino.evidence.views.runs import RunOverview, TaskOverview, Watch
from sordino.log.writer import Log

PANES = ("output", "gates", "conversation", "diff", "prompt")
MAX_LINES = 1000
MAX_WIDTH = 2000
_MAX_PRINTING = 32  # Tasks whose latest line is shown.
_DIFF_TONES: dict[str, Tone] = {"+": "good", "-": "bad", "@": "note", "d": "head"}  # By a line's first character.


@dataclass(frozen=True)
class Frame:
    run: RunOverview
    activities: dict[str, Activity | None]  # By task.
    printing: dict[str, str]  # What each task at work is printing.
    lines: list[Line]  # Of the chosen pane.


class Feed:
    def __init__(self, log: Log, run: str) -> None:
        self._log = log
        self._watch = Watch(log, run)
        self._run: RunOverview | None = None
        self._shown: tuple[TaskOverview, str] | None = None
        self._lines: list[Line] = []

    def frame(self, name: str | None, pane: str) -> Frame:
        """Return the run as it is now, with one pane of the task that has this name."""
        watch = self._watch
        watch.advance()
        if self._run is None or (self._run["step"], self._run["live"]) != (watch.step, watch.live):
            self._run = watch.overview()
        activities = {task.name: task.activity for task in watch.status.tasks.values()}
        at_work = [task["task"] for task in self._run["tasks"] if task["state"] == "running"]
        wanted = {*at_work[:_MAX_PRINTING], *(task for task in at_work if task == name)}
        printing = {task: tasks.live_output(self._log, watch.run, task) for task in wanted}
        task = next((task for task in self._run["tasks"] if task["task"] == name), None)
        if task is None:
            return Frame(self._run, activities, printing, [])
        if self._shown != (task, pane):
            self._shown = (task, pane)
            self._lines = list(self._pane(task, pane))
        lines = list(self._lines)
        in_a_gate = activities[task["task"]] == "in_gate"
        if (output := printing.get(task["task"])) and (pane == "output" or (pane == "gates" and in_a_gate)):
            if in_a_gate:
                lines.append(("head", f"{task['doing']}: running"))
            lines += quoted(output)
        return Frame(self._run, activities, printing, _fitted(lines, f"sordino show {watch.run} {name}"))

    def _pane(self, task: TaskOverview, pane: str) -> Lines:
        run, name = self._watch.run, task["task"]
        if pane == "conversation":
            yield from conversation_lines(tasks.conversation(self._log, run, name)["turns"])
            return
        detail = tasks.detail(self._log, run, name)
        if pane == "output":
            for at, attempt in enumerate(detail["history"]):
                if at:
                    yield "", ""
                yield from attempt_lines(attempt)
            if task["state"] != "running":
                yield from task_lines(run, task)
        elif pane == "gates":
            for attempt in detail["history"]:
                if attempt["gates"]:
                    yield "head", f"attempt {attempt['attempt']}"
                    yield from gate_lines(attempt)
        elif pane == "diff":
            yield from ((_DIFF_TONES.get(line[:1], ""), line) for _, line in quoted(detail["diff"] or "", ""))
            if task["approval"]:
                yield from task_lines(run, task)
        else:
            yield from quoted(detail["history"][-1]["brief"] if detail["history"] else detail["prompt"], "")


def _fitted(lines: list[Line], command: str) -> list[Line]:
    """Return the last lines, cut to a width that can be drawn quickly. `command` shows them all."""
    if not lines:
        return [("note", "nothing here yet")]
    fitted: list[Line] = []
    if len(lines) > MAX_LINES:
        fitted.append(("note", f"{len(lines) - MAX_LINES:,} earlier lines are in: {command}"))
    for tone, line in lines[-MAX_LINES:]:
        fitted.append((tone, f"{line[:MAX_WIDTH]}…" if len(line) > MAX_WIDTH else line))
    return fitted
