"""A copy of a frozen site, to run commands in."""

import tarfile

from freeze import PLACE, at_place
from harness import BIN, ROOT, Site

FROZEN = ROOT / "tests/frozen/format-1-rules-1"


class Thawed(Site):
    """A copy of the frozen site. Its commands see it at the path, and under the account, that made it."""

    def __init__(self, folder):
        self.folder, self.bin, self.uid = folder, BIN, None
        self.repo, self.state, self.home = folder / "repo", folder / "state", folder / "home"
        with tarfile.open(f"{FROZEN}.tar.xz") as archive:
            archive.extractall(folder, filter="fully_trusted", numeric_owner=True, members=map(_ours, archive))
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": str(PLACE / "home")}
        self.env["SORDINO_HOME"] = str(PLACE / "state")

    def start(self, *command, cwd=None):
        return super().start(*at_place(self.folder), "--chdir", PLACE / "repo", *command)

    def verify(self, path, *more):
        return self.call(BIN / "sordino-verify", path, "--key", f"{FROZEN}.key", "--json", *more)


def _ours(member):
    return member.replace(uid=None, gid=None, uname=None, gname=None)
