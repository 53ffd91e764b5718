"""Verifying a long log with its HMAC key: CPU time against the peer's for as many records, and memory."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from common import BIN, CONTAINED, Cost, Row, make_log, measure, peer_appends, report

RECORDS = 1_000_000


def ours(state: Path) -> Cost:
    key = subprocess.check_output([BIN / "sordino", "keys", "public"], env={"SORDINO_HOME": str(state)}, text=True)
    return measure([BIN / "sordino-verify", state, "--key", key, "--hmac-key", state / "keys/hmac.key"])


def warm(folder: Path) -> None:
    """Both sides read from the page cache, so that the disk is not what gets measured."""
    # In another process: a child's peak memory is reported as at least its parent's, so this one must stay small.
    subprocess.run(["find", folder, "-type", "f", "-exec", "cat", "{}", "+"], stdout=subprocess.DEVNULL, check=True)


def compare(peer: Path, folder: Path, records: int = RECORDS, rounds: int = 1) -> list[Row]:
    """Logs that are in the folder already are used again."""
    state, theirs = folder / f"ours-{records}", folder / f"peer-{records}"
    audit: list[str | Path] = [*CONTAINED, peer.absolute() / "bin/bernstein", "audit"]
    if not state.exists():
        make_log(records, state)
    if not theirs.exists():
        peer_appends(peer, records, theirs)
        measure([*audit, "seal"], theirs, {"HOME": str(theirs)})
    warm(state)
    warm(theirs)
    # Ours runs on both sides of the peer's long turn, so that drift in the machine's speed cancels.
    took = [
        (ours(state), measure([*audit, "verify"], theirs, {"HOME": str(theirs)}), ours(state)) for _ in range(rounds)
    ]
    print(f"wall time: {took[0][0].wall:.3g} s against {took[0][1].wall:.3g} s")
    cpu, memory = [(a.cpu + b.cpu) / 2 for a, _, b in took], [max(a.megabytes, b.megabytes) for a, _, b in took]
    return [
        Row("Verification, CPU time", cpu, [cost.cpu for _, cost, _ in took], 1 / 12),
        Row("Verification, memory", memory, [cost.megabytes for _, cost, _ in took], None, "MB"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="a virtual environment that holds bernstein 3.23.0")
    parser.add_argument("--records", type=int, default=RECORDS)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--tenfold", action="store_true", help="also verify ten times as many (16 GB of disk)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the logs here, and use those that are")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = (options.keep or Path(name)).resolve()
        state, large = (folder / f"{kind}-{options.records}" for kind in ("ours", "tenfold"))
        cpu, memory = compare(options.peer, folder, options.records, options.rounds)
        met = [report(*cpu), report(*memory)]
        met += [report("memory, against the bound", memory.ours, [64] * options.rounds, 1, "MB")]
        if options.tenfold:
            if not large.exists():
                make_log(10 * options.records, large)
            warm(large)
            warm(state)
            before, long, after = ours(state), ours(large), ours(state)
            met += [report("ten times the records", [long.cpu], [(before.cpu + after.cpu) / 2], 11)]
            met += [report("their memory, against the bound", [long.megabytes], [64], 1, "MB")]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
