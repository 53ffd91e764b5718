"""The core wheelhouse, installed, against the peer's packages. Both are for the peer's Python, and hold no pip."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import BIN, Row, report

BOUND = 0.25


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()


def megabytes(folder: Path, bytecode: bool) -> float:
    """The files' bytes. One with two names counts once, as it does for du."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sum({(s := p.stat()).st_ino: s.st_size for p in files if bytecode or p.suffix != ".pyc"}.values()) / 1e6


def compare(peer: Path) -> list[Row]:
    python = (peer / "bin/python").resolve()
    version = run(python, "-c", "import sys; print(*sys.version_info[:2], sep='.')")
    with tempfile.TemporaryDirectory() as scratch:
        key, bundle, ours, theirs = (Path(scratch, name) for name in ("key", "bundle", "ours", "theirs"))
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        run(BIN / "sordino", "wheelhouse", "build", "-o", bundle, "--key", key, "--python", version, "--no-audit")
        run("sh", bundle / "install.sh", "--key", f"{key}.pub", "--prefix", ours, "--python", python)
        shutil.copytree(peer / f"lib/python{version}/site-packages", theirs)
        print(f"the bundle: {megabytes(bundle, True):.1f} MB")
        rows = [Row("Install, as it is left", [megabytes(ours, True)], [megabytes(theirs, False)], BOUND, "MB")]
        rows += [Row("Install, no bytecode", [megabytes(ours, False)], [megabytes(theirs, False)], BOUND, "MB")]
        run(python, "-m", "compileall", "-qq", ours / "releases", theirs)
        return [*rows, Row("Install, all bytecode", [megabytes(ours, True)], [megabytes(theirs, True)], BOUND, "MB")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="a virtual environment that holds bernstein 3.23.0, made by uv")
    met = [report(*row) for row in compare(parser.parse_args().peer.absolute())]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
