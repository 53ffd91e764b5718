"""The build tools that `sordino init` knows, where the system's packages do not have them."""

import shutil
from pathlib import Path

from .cache import PartError, cached, run
from .environments import CUTOFF, conda_prefix, venv


def _npm_program(name, requirement):
    def build(directory):
        options = ("--prefix", directory, "--ignore-scripts", "--no-audit", "--no-fund", "--before", CUTOFF)
        run(f"install {name}", "npm", "install", *options, requirement)

    return cached(name, (requirement, CUTOFF), build) / "node_modules/.bin"


def python_tools():
    """Return the folder that holds Poetry, tox, pre-commit and uv. It has no pytest, so a gate cannot borrow one."""
    return venv("python-tools", ("poetry>=2,<3", "tox>=4,<5", "pre-commit>=4,<5", "uv")) / "bin"


def pnpm():
    return _npm_program("pnpm", "pnpm@10")


def pnpm_7():
    """For lock files of version 5, which later releases do not read."""
    return _npm_program("pnpm-7", "pnpm@7.33.7")


def yarn_classic():
    return _npm_program("yarn-classic", "yarn@1.22.22")


def yarn_modern():
    return _npm_program("yarn-modern", "@yarnpkg/cli-dist@4")


def gradle():
    return conda_prefix("gradle", "gradle 8.*") / "bin"


def dotnet():
    return conda_prefix("dotnet", "dotnet-sdk 8.*") / "lib/dotnet"


def cargo():
    """Return the folder that holds `cargo`, which may be rustup's."""
    if not (found := shutil.which("cargo")):
        raise PartError("cargo is missing: install the package cargo")
    return Path(found).parent
