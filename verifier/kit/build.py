"""Builds the offline kit: one zip with the verifier, its locked dependencies for each target, and a launcher."""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

VERIFIER = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(VERIFIER.parent / "wheelhouse"))

from fetch import Platform, download_command, linux, pins  # noqa: E402

LOCK = VERIFIER.parent / "wheelhouse/verifier.txt"
COPIED = ("LICENSE", "README.md", "SPEC.md", "verify.html", "kit/verify.py")
TOP = "sordino-verify-kit"


class BuildError(Exception):
    """The cause, then the remedy."""


PYTHONS = ("3.11", "3.12", "3.13", "3.14")
PLATFORMS = {
    "linux-x86_64": linux("x86_64", 28),
    "linux-aarch64": linux("aarch64", 28),
    "macos-arm64": Platform("darwin", "Darwin", "arm64", ["macosx_11_0_arm64"]),
    "macos-x86_64": Platform("darwin", "Darwin", "x86_64", ["macosx_11_0_x86_64"]),
    "windows-x86_64": Platform("win32", "Windows", "AMD64", ["win_amd64"]),
}
# The launcher's `this_target` makes the same names.
TARGETS = {
    f"{name}-cp{python.replace('.', '')}": (platform, python)
    for name, platform in PLATFORMS.items()
    for python in PYTHONS
}
# Any other target that lacks a wheel fails the build.
LEFT_OUT = dict.fromkeys(
    ("macos-x86_64-cp311", "macos-x86_64-cp312", "macos-x86_64-cp313", "macos-x86_64-cp314"),
    "cbor2 publishes no wheel for Intel Macs, or for an Intel build of Python on Apple silicon",
)


def choose(patterns: list[str]) -> list[str]:
    """A pattern is a target's name, or some of its parts: `windows`, `cp312`, `linux-x86_64`."""
    chosen = set()
    for pattern in patterns:
        named = [name for name in TARGETS if f"-{pattern}-" in f"-{name}-"]
        if not named:
            raise BuildError(f"no target matches {pattern}. Choose among: {', '.join(TARGETS)}.")
        if all(name in LEFT_OUT for name in named):
            raise BuildError(f"{pattern} cannot be built: {LEFT_OUT[named[0]]}. Choose another target.")
        chosen.update(named)
    return [name for name in TARGETS if name in chosen or not patterns]


def requirements(lock: str, target: str) -> str:
    return "".join(pins(lock, *TARGETS[target]))


def _run(purpose: str, *arguments: str | Path) -> None:
    done = subprocess.run([sys.executable, "-m", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise BuildError(f"cannot {purpose}:\n{done.stdout}{done.stderr}".rstrip())


def download(target: str, scratch: Path) -> list[Path]:
    wanted, folder = scratch / f"{target}.txt", scratch / target
    wanted.write_text(requirements(LOCK.read_text(encoding="utf-8"), target), encoding="utf-8")
    _run(f"download the locked wheels for {target}", *download_command(wanted, folder, *TARGETS[target]))
    return sorted(folder.glob("*.whl"))


def collect(targets: list[str], scratch: Path) -> dict[str, bytes]:
    """The kit's members, by name."""
    for name in COPIED:
        if not (VERIFIER / name).is_file():
            raise BuildError(f"{VERIFIER / name} is missing, and the kit must hold it. Restore it from git.")
    members = {Path(name).name: (VERIFIER / name).read_bytes() for name in COPIED}
    _run("build the verifier's wheel", "uv", "build", "--quiet", "--wheel", VERIFIER, "-o", scratch / "own")
    (own,) = (scratch / "own").glob("*.whl")
    built = [name for name in targets if name not in LEFT_OUT]
    with ThreadPoolExecutor(4) as pool:
        wheels = dict(zip(built, pool.map(lambda name: [own, *download(name, scratch)], built), strict=True))
    members |= {f"wheels/{path.name}": path.read_bytes() for paths in wheels.values() for path in paths}
    table = {"wheels": {name: [path.name for path in paths] for name, paths in wheels.items()}, "left_out": LEFT_OUT}
    members["targets.json"] = json.dumps(table, indent=2).encode() + b"\n"
    sums = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in sorted(members.items()))
    return members | {"SHA256SUMS": "".join(sums).encode()}


def write(members: dict[str, bytes], path: Path) -> None:
    """With no dates, so that the same members give the same zip."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in sorted(members.items()):
            info = zipfile.ZipInfo(f"{TOP}/{name}")
            info.external_attr = 0o100644 << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/kit", description=__doc__)
    parser.add_argument("-o", "--output", metavar="KIT.zip", type=Path, required=True)
    narrow = "only these targets, such as windows, cp312 or linux-x86_64-cp311; may be repeated"
    parser.add_argument("--target", metavar="NAME", action="append", default=[], help=narrow)
    options = parser.parse_args()
    output: Path = options.output.absolute()
    try:
        targets = choose(options.target)
        # Beside the output, so that the kit appears whole or not at all.
        with tempfile.TemporaryDirectory(prefix=".kit-", dir=output.parent) as scratch:
            draft = Path(scratch, "kit.zip")
            write(collect(targets, Path(scratch)), draft)
            draft.replace(output)
    except BuildError as error:
        print(f"scripts/kit: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"scripts/kit: cannot make {output}: {error}", file=sys.stderr)
        return 2
    for name in targets:
        print(f"{name:<22}", f"left out: {LEFT_OUT[name]}" if name in LEFT_OUT else "included")
    data = output.read_bytes()
    print(f"Wrote {output}, {len(data) / 1e6:.1f} MB. Give the auditor its SHA-256 by another route:")
    print(hashlib.sha256(data).hexdigest())
    return 0


if __name__ == "__main__":
    sys.exit(main())
