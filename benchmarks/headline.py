"""Sordino and the peer side by side. With --write, the rows that were measured replace those in the docs."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import append
import install_size
import landing
import scoreboard
import startup
import verification
from common import Row, report
from landing import land, sordino


def tasks(peer: Path, name: str, count: int, bound: float | None = None, chain: bool = False) -> list[Row]:
    """Ours is timed to its exit, on both sides of the peer's turn. The peer is timed only to its last landing."""
    before = [land(sordino, count, chain).wall for _ in range(3)]
    theirs = land(partial(landing.bernstein, peer), count, chain, watch=1)
    ours = before + [land(sordino, count, chain).wall for _ in range(3)]
    print(f"{name}: the peer landed {theirs.landed} by {theirs.last} s, and ended at {theirs.wall:.0f} s")
    name += "" if theirs.landed == count else f" (the peer: {theirs.landed} in {theirs.last} s, scaled up)"
    rows = [Row(name, ours, [theirs.last * count / theirs.landed] * len(ours), bound)]
    if bound:
        rows += [
            Row(f"{count} tasks, to the peer's exit", ours, [theirs.wall * count / theirs.landed] * len(ours), bound)
        ]
        memory = land(sordino, count, chain, watch=0.005).megabytes  # A run of its own, since watching slows it.
        rows += [Row(f"Memory for {count} tasks", [memory], [theirs.megabytes], None, "MB")]
    return rows


def parts(peer: Path, logs: Path) -> dict[str, Callable[[], list[Row]]]:
    return {
        "1": partial(tasks, peer, "1 task", 1),
        "10": partial(tasks, peer, "10 tasks", 10, 1 / 50),
        "50": partial(tasks, peer, "50 tasks", 50),
        "chain": partial(tasks, peer, "A chain of five", 5, chain=True),
        "bare": lambda: [landing.against_bare(5)],
        "verification": partial(verification.compare, peer, logs),
        "appends": partial(append.compare, peer),
        "startup": partial(startup.compare, peer),
        "size": partial(install_size.compare, peer),
    }


def main() -> int:
    known = list(parts(Path(), Path()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="a virtual environment that holds bernstein 3.23.0, made by uv")
    parser.add_argument("--only", nargs="+", choices=known, default=known, help="all of them take half an hour")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the long logs here, and use those that are")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md and its plot")
    options, met = parser.parse_args(), True
    if not (options.peer / "bin/bernstein").exists():
        parser.error(f"there is no {options.peer}/bin/bernstein. Install bernstein==3.23.0 there.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            for row in parts(options.peer.absolute(), (options.keep or Path(scratch)).resolve())[name]():
                met &= report(*row)
                if options.write:
                    scoreboard.write(row)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
