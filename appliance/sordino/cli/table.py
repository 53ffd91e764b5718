"""Columns of text."""

from collections.abc import Container, Sequence

from rich.cells import cell_len

from sordino._verify.text import printable


def table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(at: int, cell: str) -> str:
        room = " " * (widths[at] - cell_len(cell))
        return room + cell if at in right else cell + room

    return ["  ".join(padded(at, cell) for at, cell in enumerate(row)).rstrip() for row in cells]
