"""`sordino --help` against the peer's `--version`."""

import argparse
import sys
import tempfile
from pathlib import Path

from common import BIN, CONTAINED, Row, measure, report


def compare(peer: Path) -> list[Row]:
    commands: tuple[list[str | Path], ...] = (
        [BIN / "sordino", "--help"],
        [peer.resolve() / "bin/bernstein", "--version"],
    )
    with tempfile.TemporaryDirectory() as home:
        rounds = [[measure([*CONTAINED, *c], Path(home), {"HOME": home}).wall for c in commands] for _ in range(8)]
    ours, theirs = zip(*rounds[1:], strict=True)  # The first round only warms the caches.
    return [Row("Start-up", ours, theirs, 0.1)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="a virtual environment that holds bernstein 3.23.0")
    return 0 if report(*compare(parser.parse_args().peer)[0]) else 1


if __name__ == "__main__":
    sys.exit(main())
