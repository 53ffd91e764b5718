"""The headline table in the docs, and the plot that is drawn from it. Run this to draw it after an edit by hand."""

import math
import re
from html import escape
from pathlib import Path
from statistics import median

from common import Row, ratios

PAGE = Path(__file__).resolve().parents[1] / "docs/benchmarks.md"
_TABLE = re.compile(r"(?<=\| Times better \| Target \|\n\|---\|---\|---\|---\|---\|\n)(\|.*\n)*")
_LEFT, _DECADE, _STEP = 250, 190, 26


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _name(line: str) -> str:
    return line.split("|")[1].partition(" (")[0].strip()


def _lines() -> list[str]:
    table = _TABLE.search(PAGE.read_text())
    assert table, f"{PAGE} has lost its headline table"
    return table[0].splitlines(keepends=True)


def write(row: Row) -> None:
    ratio = median(ratios(row.ours, row.theirs))
    target = (
        "" if row.bound is None else f"{1 / row.bound:g}" if ratio <= row.bound else f"**{1 / row.bound:g}: missed**"
    )
    sides = (f"{_figure(median(side))} {row.unit}" for side in (row.ours, row.theirs))
    line = f"| {' | '.join([row.name, *sides, _figure(1 / ratio), target])} |\n"
    lines = {_name(each): each for each in [*_lines(), line]}
    PAGE.write_text(_TABLE.sub(lambda _: "".join(lines.values()), PAGE.read_text(), count=1))
    draw()


def draw() -> None:
    """A dot for each row, on a logarithmic scale."""

    def x(times: str) -> int:
        return round(_LEFT + _DECADE * math.log10(float(times.replace(",", ""))))

    lines = _lines()
    bottom = 44 + _STEP * len(lines)
    shapes = ['<text x="12" y="22" font-weight="bold">How many times faster or smaller Sordino is</text>']
    shapes += ['<text x="868" y="22" text-anchor="end" fill="#555">A tick is a target. Red misses it.</text>']
    for times in ("1", "3", "10", "30", "100", "300"):
        shapes += [f'<path d="M{x(times)} 38V{bottom}" stroke="{"#555" if times == "1" else "#ddd"}"/>']
        shapes += [f'<text x="{x(times)}" y="{bottom + 18}" text-anchor="middle" fill="#555">{times}</text>']
    for number, line in enumerate(lines):
        _, name, ours, theirs, times, target, _ = (cell.strip() for cell in line.split("|"))
        theirs += ", scaled up" * ("scaled up" in name)
        y, colour = 54 + _STEP * number, "#c2402f" if "missed" in target else "#1f6f8b"
        shapes += [
            f'<text x="{_LEFT - 14}" y="{y + 4}" text-anchor="end">{escape(_name(line))}</text>',
            f'<path d="M{_LEFT} {y}H{x(times)}" stroke="{colour}" stroke-width="2"/>',
            f'<circle cx="{x(times)}" cy="{y}" r="5" fill="{colour}"/>',
        ]
        end = x(times)
        if aim := re.search(r"[\d.]+", target):
            shapes += [f'<path d="M{x(aim[0])} {y - 8}v16" stroke="#222" stroke-width="2"/>']
            end = max(end, x(aim[0]))
        words = f'<tspan font-weight="bold">{times}</tspan> <tspan dx="4" fill="#555">{ours} against {theirs}</tspan>'
        shapes += [
            f'<text x="{end + 12}" y="{y + 4}" stroke="#fff" stroke-width="4" paint-order="stroke">{words}</text>'
        ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {bottom + 30}"'
    page = [f'{head} font-family="sans-serif" font-size="13">', '<rect width="100%" height="100%" fill="#fff"/>']
    PAGE.with_name("headline.svg").write_text("\n".join([*page, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    draw()
