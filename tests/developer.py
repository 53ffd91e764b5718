"""A developer who has installed a project, and now tries Sordino on it."""

import fcntl
import os
import subprocess
from contextlib import contextmanager

from harness import BIN, Ran, Site, task
from parts.projects import INSTALLED

HARMLESS = "echo 'A note.' > NOTES.txt"


class Developer(Site):
    def __init__(self, project, installed, folder):
        self.project, self.folder, self.bin, self.uid = project, folder, BIN, None
        self.repo, self.home, self.state = installed / "repo", installed / "home", folder / "state"
        self.env = project.variables(installed) | {"SORDINO_HOME": str(self.state)}

    def finish(self, process):
        """Wait longer than for other commands, since a real project's gates may take minutes."""
        try:
            out, err = process.communicate(timeout=1500)
        finally:
            process.kill()
        return Ran(process.returncode, os.fsdecode(out), os.fsdecode(err))

    def forget_sordino(self):
        """Put the repository back as it was installed. It cannot be copied, since environments hold their path."""
        self.git("reset", "-q", "--hard", INSTALLED)
        (self.repo / "sordino.yaml").unlink(missing_ok=True)
        refs = self.git("for-each-ref", "--format=delete %(refname)", "refs/sordino", "refs/receipts", "refs/notes")
        subprocess.run(
            ["git", "update-ref", "--stdin"], cwd=self.repo, input=refs and f"{refs}\n", text=True, check=True
        )

    def init(self):
        """Run `sordino init`, and return the gates that it proposed."""
        ran = self.sordino("init", "--json")
        assert ran.code == 0, ran
        return ran.json["gates"]

    def try_changes(self, **more):
        """Run a harmless task, which must land, then the breaking one, which must fail, and any others."""
        later = {"breaking": self.project.breakage, **more}
        tasks = [task(name, prompt, agent="sh", needs=["harmless"]) for name, prompt in later.items()]
        ran = self.run(task("harmless", HARMLESS, agent="sh"), *tasks, jobs=1)
        assert ran.code != 2, ran
        shown = ran if ran.states["harmless"] == "landed" else self.sordino("inspect", "latest", "harmless")
        assert (ran.states["harmless"], ran.states["breaking"]) == ("landed", "failed"), shown
        assert ran.task("breaking")["reason"].startswith("gate "), ran
        assert ran.json["failing_on_base"] == [], ran
        return ran


@contextmanager
def developer_of(project, folder):
    installed = project.installed()
    with open(installed / "in-use", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        developer = Developer(project, installed, folder)
        developer.forget_sordino()
        yield developer
