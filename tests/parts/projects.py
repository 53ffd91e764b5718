"""Installs a project as its developer would, in a home folder of its own, and keeps it in the cache."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .archives import Archive
from .cache import PartError, cached
from .environments import CUTOFF

INSTALLED = "refs/installed"  # The commit that the project had when it was installed.
_GIT = "git -c user.name=Test -c user.email=test@sordino.invalid"
# What lets the installers reach the registries from this machine.
_NETWORK_VARIABLES = ("PIP_", "UV_", "NPM_CONFIG_", "SSL_", "NODE_EXTRA_", "REQUESTS_", "HTTP", "NO_PROXY")


@dataclass(frozen=True)
class Project:
    name: str
    stack: str
    install: str  # A script that installs it, and passes only if its tests do.
    breakage: str  # A script that breaks its code.
    archive: Archive | None = None
    folder: str = "."  # The part of the archive that is the repository.
    files: Mapping[str, str] = field(default_factory=dict)  # For a project that comes from no archive.
    tools: Sequence[Callable[[], Path]] = ()  # Each returns a folder for PATH.
    prepare: str = ""  # A script that runs before the first commit.
    departure: str = ""  # How that differs from what the project's README says.
    failing_gate: str = ""  # A gate that `init` proposes, and that is known to fail on the project as it is.

    def variables(self, directory):
        """Return the developer's environment."""
        path = [*(str(tool()) for tool in self.tools), "/usr/local/bin", "/usr/bin", "/bin"]
        rustup = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
        home = directory / "home"
        java = {"MAVEN_OPTS": f"-Duser.home={home}", "GRADLE_USER_HOME": f"{home}/.gradle"}  # Java ignores HOME.
        return {"PATH": ":".join(path), "HOME": str(home), "LANG": "C.UTF-8", "RUSTUP_HOME": rustup} | java

    def _build(self, directory):
        repo = directory / "repo"
        (directory / "home").mkdir()
        if self.archive:
            self.archive.unpack(repo, self.folder)
        for name, text in self.files.items():
            (repo / name).parent.mkdir(parents=True, exist_ok=True)
            (repo / name).write_text(text)
        commit = f"git add -A && {_GIT} commit -qm 'The project'"
        steps = ["git init -q -b main", self.prepare, commit, self.install, f"git update-ref {INSTALLED} HEAD"]
        env = {name: value for name, value in os.environ.items() if name.upper().startswith(_NETWORK_VARIABLES)}
        env |= self.variables(directory) | {"npm_config_before": CUTOFF, "POETRY_KEYRING_ENABLED": "false"}
        with (directory / "install.log").open("w") as log:
            command = ["sh", "-exc", "\n".join(steps)]
            done = subprocess.run(command, cwd=repo, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if done.returncode != 0:
            raise PartError(f"cannot install {self.name}:\n{(directory / 'install.log').read_text()[-3000:]}")

    def installed(self):
        """Return the folder that holds the project's `repo` and its developer's `home`."""
        tools = [str(tool()) for tool in self.tools]
        recipe = (self.archive, self.folder, self.files, tools, self.prepare, self.install)
        return cached(f"project-{self.name}", recipe, self._build)
