"""Downloads the wheels of hashed lock files for another machine. It needs pip and packaging.

fetch.py FOLDER PYTHON ARCH GLIBC_MINOR LOCK... prints each lock's wheels as JSON. The verifier's kit imports it too.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from packaging.markers import Marker
from packaging.utils import canonicalize_name

# rich asks for these, but only to draw Markdown and source code, which the core never does. Any extra brings them.
UNUSED = ("markdown-it-py", "mdurl", "pygments")


class Platform(NamedTuple):
    sys_platform: str
    system: str
    machine: str
    tags: list[str]


def linux(machine: str, glibc_minor: int) -> Platform:
    """Return the platform of Linux with this glibc or later. pip does not add the older manylinux tags by itself."""
    tags = [f"manylinux_2_{minor}_{machine}" for minor in range(glibc_minor, 16, -1)]
    return Platform("linux", "Linux", machine, [*tags, f"manylinux2014_{machine}"])


def environment(platform: Platform, python: str) -> dict[str, str]:
    return {
        "implementation_name": "cpython",
        "implementation_version": f"{python}.0",
        "os_name": "nt" if platform.system == "Windows" else "posix",
        "platform_machine": platform.machine,
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_system": platform.system,
        "platform_version": "",
        "python_full_version": f"{python}.0",
        "python_version": python,
        "sys_platform": platform.sys_platform,
    }


def pins(lock: str, platform: Platform, python: str) -> list[str]:
    """Return the lock's lines for a target, without their markers, which pip would evaluate for this machine."""
    lines = []
    for line in lock.replace("\\\n", " ").splitlines():
        requirement, option, hashes = line.partition("#")[0].partition("--hash")
        pin, _, marker = requirement.partition(";")
        if pin.strip() and (not marker or Marker(marker.strip()).evaluate(environment(platform, python))):
            lines.append(f"{pin.strip()} {option}{hashes}\n")
    return lines


def download_command(wanted: Path, folder: Path, platform: Platform, python: str) -> list[str]:
    """Return the arguments for `python -m`. pip refuses any wheel whose hash is not in the lock."""
    options = ["--quiet", "--disable-pip-version-check", "--require-hashes", "--no-deps", "--only-binary=:all:"]
    options += ["--implementation=cp", f"--python-version={python}", f"--abi=cp{python.replace('.', '')}"]
    options += [f"--platform={tag}" for tag in platform.tags]
    return ["pip", "download", *options, "-r", str(wanted), "-d", str(folder)]


def main(folder: str, python: str, arch: str, glibc_minor: str, *locks: str) -> int:
    platform = linux(arch, int(glibc_minor))
    wanted = [pins(Path(lock).read_text(encoding="utf-8"), platform, python) for lock in locks]
    for lock, lines in zip(locks, wanted, strict=True):
        if Path(lock).name == "runner.txt":
            lines[:] = [line for line in lines if line.split("==")[0] not in UNUSED]
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        file.writelines(sorted({line for lines in wanted for line in lines}))
        file.flush()
        command = download_command(Path(file.name), Path(folder), platform, python)
        if status := subprocess.run([sys.executable, "-I", "-m", *command], stdout=sys.stderr).returncode:
            return status
    wheels = {canonicalize_name(path.name.split("-")[0]): path.name for path in Path(folder).glob("*.whl")}
    print(json.dumps([[wheels[canonicalize_name(line.split("==")[0])] for line in lines] for lines in wanted]))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
