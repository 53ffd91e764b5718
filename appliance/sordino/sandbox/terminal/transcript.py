"""Turns a session into plain text: each line as it stood when it left the screen, or when the session ended.

An interface draws the same lines again and again, so its output cannot be read with the sequences merely taken out.
"""

import re
import unicodedata
from dataclasses import dataclass, field

from sordino.sandbox.guest.output import Output

from .allowed import ENTER_ALTERNATE, LEAVE_ALTERNATE
from .sequences import ESC

_LARGEST = 1000  # Rows or columns.
_MAX_MARKS = 8  # On one character.
_TAB = 8
_RUN = re.compile(r"[ -~]+|.", re.DOTALL)
_COMMAND = re.compile(r"\x1b\[([0-9]*)(?:;([0-9]*))?([@-~])")


@dataclass
class _Row:
    cells: list[str] = field(default_factory=list)  # The second cell of a wide character is empty.
    goes_on: bool = False  # The text was too long for it, and continues in the next row.

    def put(self, column: int, cells: list[str]) -> None:
        self.cells += " " * (column - len(self.cells))
        self.cells[column : column + len(cells)] = cells

    def text(self) -> str:
        return "".join(self.cells) if self.goes_on else "".join(self.cells).rstrip() + "\n"


class Transcript:
    """A model of the screen, for the sequences that `Allowed` lets through."""

    def __init__(self, rows: int, columns: int) -> None:
        self._output = Output()
        self._follows_blank = True
        self._rows = [_Row()]
        self._main: tuple[list[_Row], int, int] | None = None  # Its rows and cursor, while the alternate is shown.
        self._x = self._y = self._top = self._bottom = self._width = 0
        self._saved = (0, 0)
        self.resize(rows, columns)

    @property
    def is_in_mid_line(self) -> bool:
        """Whether there is text on the main screen's current line."""
        rows, _, y = self._main or (self._rows, self._x, self._y)
        return rows[y].text() != "\n"

    def resize(self, rows: int, columns: int) -> None:
        rows, self._width = min(rows, _LARGEST), min(columns, _LARGEST)
        above = max(0, self._y + 1 - rows)
        self._keep(self._rows[:above])
        self._rows = self._rows[above : above + rows]
        self._rows += [_Row() for _ in range(rows - len(self._rows))]
        self._top, self._bottom = 0, rows - 1
        self._move(self._x, self._y - above)

    def add(self, piece: str) -> None:
        if not piece.startswith(ESC):
            for run in _RUN.findall(piece):
                self._add_run(run)
        elif piece in (ENTER_ALTERNATE, LEAVE_ALTERNATE):
            self._switch_screen()
        elif piece in ("\x1b7", "\x1b[s"):
            self._saved = (self._x, self._y)
        elif piece in ("\x1b8", "\x1b[u"):
            self._move(*self._saved)
        elif piece in ("\x1bD", "\x1bE"):
            self.add("\n" if piece == "\x1bD" else "\r\n")
        elif piece == "\x1bM" and self._y == self._top:
            self._scroll(self._top, -1)
        elif piece == "\x1bM":
            self._move(self._x, self._y - 1)
        elif piece[-1] != "m" and (found := _COMMAND.fullmatch(piece)):
            self._command(found[3], int(found[1] or 0), int(found[2] or 0))

    def finish(self) -> Output:
        if self._main:
            self._switch_screen()
        self._clear()
        return self._output

    def _add_run(self, run: str) -> None:
        if run == "\r":
            self._x = 0
        elif run in "\n\v\f":
            self._next_line()
        elif run == "\b":
            self._move(self._x - 1, self._y)
        elif run == "\t":
            self._move(self._x + _TAB - self._x % _TAB, self._y)
        elif run.isascii():
            self._write(list(run) if run >= " " else [])
        elif unicodedata.category(run) not in ("Mn", "Me", "Cf"):
            self._write([run, ""] if unicodedata.east_asian_width(run) in "WF" else [run])
        elif 0 < self._x <= len(cells := self._rows[self._y].cells):
            cells[self._x - 1] = (cells[self._x - 1] + run)[:_MAX_MARKS]

    def _write(self, cells: list[str]) -> None:
        written = 0
        while written < len(cells):
            if self._x >= self._width:
                self._rows[self._y].goes_on = True
                self._x = 0
                self._next_line()
            part = cells[written : written + self._width - self._x]
            self._rows[self._y].put(self._x, part)
            self._x += len(part)
            written += len(part)

    def _move(self, x: int, y: int) -> None:
        self._x, self._y = max(0, min(x, self._width - 1)), max(0, min(y, len(self._rows) - 1))

    def _next_line(self) -> None:
        if self._y == self._bottom:
            self._scroll(self._top, 1, keeps=self._top == 0)
        elif self._y < len(self._rows) - 1:
            self._y += 1

    def _scroll(self, top: int, up: int, keeps: bool = False) -> None:
        """Move the rows from `top` to the end of the scroll region up, or down if `up` is negative."""
        rows = self._rows[top : self._bottom + 1]
        new = [_Row() for _ in range(min(abs(up), len(rows)))]
        if keeps:
            self._keep(rows[:up])
        self._rows[top : self._bottom + 1] = rows[up:] + new if up > 0 else new + rows[:up]

    def _command(self, letter: str, first: int, second: int) -> None:
        x, y, count, row = self._x, self._y, first or 1, self._rows[self._y]
        match letter:
            case "A" | "F":
                self._move(x if letter == "A" else 0, y - count)
            case "B" | "e" | "E":
                self._move(0 if letter == "E" else x, y + count)
            case "C" | "a" | "D":
                self._move(x - count if letter == "D" else x + count, y)
            case "G" | "`":
                self._move(count - 1, y)
            case "d":
                self._move(x, count - 1)
            case "H" | "f":
                self._move(second - 1, count - 1)
            case "J":
                self._erase_screen(first)
            case "K":
                self._erase_line(first)
            case "X":
                row.put(x, [" "] * min(count, self._width - x))
            case "P":
                del row.cells[x : x + count]
            case "@":
                row.cells[x:] = ([" "] * count + row.cells[x:])[: self._width - x]
            case "b" if 0 < x <= len(row.cells):
                self._write([row.cells[x - 1]] * min(count, self._width))
            case "L" | "M":
                self._scroll(y, count if letter == "M" else -count)
            case "S" | "T":
                self._scroll(self._top, count if letter == "S" else -count, keeps=letter == "S" and self._top == 0)
            case "r" if count < (bottom := min(second or len(self._rows), len(self._rows))):
                self._top, self._bottom = count - 1, bottom - 1
                self._move(0, 0)

    def _erase_line(self, part: int) -> None:
        row = self._rows[self._y]
        if part == 1:
            row.put(0, [" "] * min(self._x + 1, self._width))
        else:
            del row.cells[self._x if part == 0 else 0 :]
            row.goes_on = False

    def _erase_screen(self, part: int) -> None:
        if part == 2 or (part, self._x, self._y) == (0, 0, 0):
            self._clear()
        elif part < 2:
            self._erase_line(part)
            for y in range(self._y) if part == 1 else range(self._y + 1, len(self._rows)):
                self._rows[y] = _Row()

    def _switch_screen(self) -> None:
        height = len(self._rows)
        if self._main is None:
            self._keep(self._rows[: self._y])  # So that the text stays in the order in which it was seen.
            self._main = (self._rows[self._y :], self._x, 0)
            self._rows = [_Row() for _ in range(height)]
        else:
            self._clear()
            (self._rows, self._x, self._y), self._main = self._main, None
            self.resize(height, self._width)

    def _clear(self) -> None:
        used = max((number + 1 for number, row in enumerate(self._rows) if row.text() != "\n"), default=0)
        self._keep(self._rows[:used])
        self._rows = [_Row() for _ in self._rows]

    def _keep(self, rows: list[_Row]) -> None:
        """Add rows to the text, with no two blank lines together."""
        for text in map(_Row.text, rows):
            if not (text == "\n" and self._follows_blank):
                self._output.add(text.encode())
            self._follows_blank = text == "\n"
