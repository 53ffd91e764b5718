"""Source archives from PyPI, npm and Debian, each fetched by its registry's own client and checked by its digest."""

import hashlib
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

from .cache import PartError, cached, run
from .source import source_archive

_DEBIAN_SUITE = "trixie"


def _apt_options():
    """Return the options that give apt a list of Debian's source packages. The system's own lists are not touched."""

    def options(directory):
        places = {"Etc::sourcelist": "sources.list", "Etc::sourceparts": "none", "State::lists": "lists", "Cache": "."}
        return [f"-oDir::{key}={directory / name}" for key, name in places.items()]

    def build(directory):
        asked = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
        mirrors = subprocess.run(asked, capture_output=True, text=True).stdout.split()
        if not mirrors:
            raise PartError("apt knows no Debian mirror. Run apt-get update, on Debian")
        keyring = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
        (directory / "sources.list").write_text(f"deb-src {keyring} {mirrors[0]} {_DEBIAN_SUITE} main\n")
        (directory / "lists/partial").mkdir(parents=True)
        (directory / "none").mkdir()
        run("list Debian's source packages", "apt-get", *options(directory), "update")

    return options(cached("debian-sources", _DEBIAN_SUITE, build))


@dataclass(frozen=True)
class Archive:
    registry: str  # PyPI, npm or Debian.
    name: str
    version: str  # For Debian, that of the upstream archive.
    sha256: str

    def _fetch(self, directory):
        if self.registry == "npm":
            command = ["npm", "pack", "--pack-destination", directory, f"{self.name}@{self.version}"]
        else:
            command = ["env", "-C", directory, "apt-get", *_apt_options(), "source", "--tar-only", "--download-only"]
            command += ["--only-source", self.name]
        run(f"fetch {self.name}", *command)
        for path in list(directory.iterdir()):
            if hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256:
                path.rename(directory / "archive")
                return
        raise PartError(f"{self.registry} has no {self.name} {self.version} with the digest {self.sha256}")

    def path(self):
        if self.registry == "PyPI":
            return source_archive(self.name, self.version, self.sha256)
        return cached(f"archive-{Path(self.name).name}", self.sha256, self._fetch) / "archive"

    def unpack(self, destination, folder="."):
        """Unpack the archive's top folder, or a folder inside that one, as `destination`."""
        unpacked = destination.with_name("unpacked")
        with tarfile.open(self.path()) as archive:
            archive.extractall(unpacked, filter="data")
        (top,) = unpacked.iterdir()
        (top / folder).rename(destination)
        shutil.rmtree(unpacked)
