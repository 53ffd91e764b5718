"""What the screen shows, read from the log away from the thread that draws."""

from dataclasses import dataclass

from sordino._verify.records import Record
from sordino.evidence.views import tasks, words
from sordino.evidence.views.runs import Watch
from sordino.log.writer import Log

PANES = ("output", "gates", "conversation", "diff", "prompt")
MAX_LINES, MAX_WIDTH = 1000, 2000
_PRINTING = 32  # Tasks whose latest line is shown.


@dataclass(frozen=True)
class Frame:
    run: Record
    printing: dict[str, str]
    lines: list[tuple[str, str]]


class Feed:
    def __init__(self, log: Log, run: str) -> None:
        self._log, self._watch = log, Watch(log, run)
        self._run: Record = {}
        self._shown: tuple[Record, str] | None = None
        self._lines: list[tuple[str, str]] = []

    def frame(self, name: str | None, pane: str) -> Frame:
        watch = self._watch
        watch.advance()
        if (self._run.get("step"), self._run.get("live")) != (watch.step, watch.live):
            self._run = watch.overview()
        at_work = [task["task"] for task in self._run["tasks"] if task["state"] == "running"]
        wanted = {*at_work[:_PRINTING], *(task for task in at_work if task == name)}
        printing = {task: tasks.live_output(self._log, watch.run, task) for task in wanted}
        if not (task := next((task for task in self._run["tasks"] if task["task"] == name), None)):
            return Frame(self._run, printing, [])
        if self._shown != (task, pane):
            self._shown, self._lines = (task, pane), list(self._pane(task, pane))
        lines, in_a_gate = self._lines, task["doing"].startswith("gate ")
        if (said := printing.get(task["task"])) and (pane == "output" or (pane == "gates" and in_a_gate)):
            lines = [*lines, *[("head", f"{task['doing']}: running")] * in_a_gate, *words.quoted(said)]
        return Frame(self._run, printing, _fitted(lines, f"sordino show {watch.run} {name}"))

    def _pane(self, task: Record, pane: str) -> words.Lines:
        run, name = self._watch.run, task["task"]
        if pane == "conversation":
            yield from words.conversation(tasks.conversation(self._log, run, name)["turns"])
            return
        detail = tasks.detail(self._log, run, name)
        if pane == "output":
            for at, attempt in enumerate(detail["history"]):
                yield from [*[("", "")] * bool(at), *words.attempt(attempt)]
            yield from words.standing(run, task) if task["state"] != "running" else ()
        elif pane == "gates":
            for attempt in (attempt for attempt in detail["history"] if attempt["gates"]):
                yield from (("head", f"attempt {attempt['attempt']}"), *words.gates(attempt))
        elif pane == "diff":
            tones = {"+": "good", "-": "bad", "@": "note", "d": "head"}
            yield from ((tones.get(line[:1], ""), line) for _, line in words.quoted(detail["diff"] or "", ""))
            yield from words.standing(run, task) if task["approval"] else ()
        else:
            yield from words.quoted(detail["history"][-1]["brief"] if detail["history"] else detail["prompt"], "")


def _fitted(lines: list[tuple[str, str]], command: str) -> list[tuple[str, str]]:
    left_out = [("note", f"{len(lines) - MAX_LINES:,} earlier lines are in: {command}")] * (len(lines) > MAX_LINES)
    cut = [(tone, line[:MAX_WIDTH] + "…" * (len(line) > MAX_WIDTH)) for tone, line in lines[-MAX_LINES:]]
    return left_out + cut or [("note", "nothing here yet")]
