"""How the verifier starts git: to read objects only, as they are stored, and with no network."""

import os
import shutil
from pathlib import Path

from ..errors import UsageError


def git_command(folder: Path, option: str) -> list[str]:
    """Return the start of a git command in this repository. `option` is the one that needs git, for the error."""
    program = shutil.which("git")
    if program is None:
        raise UsageError(f"{option} needs git, which is not on PATH")
    return [program, "--no-replace-objects", "-C", str(folder)]


def git_environment() -> dict[str, str]:
    """Return the environment, without the variables that could lead git to another repository."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name}
    return kept | {"GIT_ALLOW_PROTOCOL": ""}  # A partial clone would otherwise fetch what it lacks.
