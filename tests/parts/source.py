"""Real code bases with their own tests, for agents to work on and for the code graph to be checked against."""

import shutil
import sys
import tarfile
from pathlib import Path

from .cache import cached, run
from .environments import CUTOFF, venv

NAME, VERSION = "inflection", "0.5.1"
SHA256 = "1a29730d366e996aaacffb2f1f1cb9593dc38e2ddd30c91250c6dde09ea9b417"


def source_archive(name=NAME, version=VERSION, sha256=SHA256):
    def build(directory):
        requirements = directory / "requirements.txt"
        requirements.write_text(f"{name}=={version} --hash=sha256:{sha256}\n")
        pip = (sys.executable, "-m", "pip", "download", "--no-cache-dir", "--no-deps", "--require-hashes")
        run(f"fetch {name}", *pip, "--no-binary", name, "--dest", directory, "-r", requirements)

    return cached(name, sha256, build) / f"{name}-{version}.tar.gz"


def package_source(dest, *release):
    """Unpack an sdist into `dest`, and return that. By default it then holds `inflection/` and `test_inflection.py`."""
    dest = Path(dest)
    with tarfile.open(source_archive(*release)) as archive:
        for member in archive:
            if member.isfile():
                target = dest.joinpath(*Path(member.name).parts[1:])
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(archive.extractfile(member).read())
    return dest


def package_tools():
    """Return a folder with the programs that the default package's developers check it with."""
    # Later versions of flake8 have a rule that this release of the package breaks.
    return venv("package-tools", ("pytest", "flake8==4.0.1", "mypy")) / "bin"


def npm_source(dest, name, version, *tools):
    """A package that ships its tests, in `dest`. What they need is in a node_modules beside it."""

    def build(directory):
        options = ("--prefix", directory, "--ignore-scripts", "--no-audit", "--no-fund", "--before", CUTOFF)
        run(f"fetch {name}", "npm", "install", *options, f"{name}@{version}", *tools)

    modules = cached(name, (version, tools, CUTOFF), build) / "node_modules"
    (dest.parent / "node_modules").symlink_to(modules)
    return shutil.copytree(modules / name, dest)
