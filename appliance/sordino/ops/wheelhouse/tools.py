"""A temporary environment with the locked build tools, so that a bundle does not depend on the builder's packages."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from sordino.errors import SordinoError


def call(*command: str | Path, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run a command without the variables that could change a wheel's bytes, or shadow the locked tools."""
    unwanted = ("PYTHON", "HATCH_", "SOURCE_DATE_EPOCH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return subprocess.run(
        command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )


def run(purpose: str, remedy: str, *command: str | Path, cwd: Path | None = None) -> str:
    """Run a command and return its output. If it fails, raise an error with the purpose and the remedy."""
    done = call(*command, cwd=cwd)
    if done.returncode != 0:
        raise SordinoError(f"cannot {purpose}:\n{(done.stdout + done.stderr).strip()[-3000:]}\n{remedy}".rstrip())
    return done.stdout


def install(source: Path, folder: Path) -> Path:
    """Create the environment in `folder`, and return its Python. pip uses its usual index settings."""
    python = folder / "bin/python"
    has_pip = find_spec("pip") is not None
    remedy = "Install pip beside Sordino, or your system's python3-venv package."
    bare = ["--without-pip"] if has_pip else []
    run("make an environment for the build tools", remedy, sys.executable, "-I", "-m", "venv", *bare, folder)
    pip: list[str | Path] = (
        [sys.executable, "-P", "-m", "pip", "--python", python] if has_pip else [python, "-Im", "pip"]
    )
    options = ("--quiet", "--disable-pip-version-check", "--no-compile", "--require-hashes", "--only-binary=:all:")
    remedy = "Build on a machine where pip reaches PyPI or a mirror of it."
    run("fetch the build tools", remedy, *pip, "install", *options, "-r", source / "wheelhouse/tools.txt")
    return python
