"""A small container image, made of this machine's own Debian programs, since no registry can be assumed."""

import re
import subprocess
import tarfile
from pathlib import Path

from .cache import cached

_TOOLS = ("sh", "python3", "git", "cat", "cp", "env", "head", "ln", "ls", "mkdir", "rm", "setsid", "sleep", "touch")


def image_archive():
    """Return a tar file for `podman import`."""
    python = Path("/usr/bin/python3").resolve()

    def build(directory):
        library, programs = Path("/usr/lib", python.name), [Path("/usr/bin", name) for name in _TOOLS]
        linked = subprocess.run(["ldd", *programs, *library.glob("lib-dynload/*.so")], capture_output=True, text=True)
        shared = {Path(name) for name in re.findall(r"(/\S+) \(0x", linked.stdout)}
        modules = (path for path in library.rglob("*.*") if path.is_file() and "config-" not in str(path))
        with tarfile.open(directory / "image.tar", "w", dereference=True) as archive:
            for path in sorted({*programs, *shared, *modules}):
                archive.add(path)
            archive.add("/bin/sh")

    return cached("image", (str(python), str(python.stat().st_mtime), *_TOOLS), build) / "image.tar"
