"""A user's repository and state folder, driven through the real commands."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import warm

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
SHELL = {"command": ["sh", "-c", "{prompt}"]}
NOBODY = 65534
_WARM = {(BIN / "sordino",): "sordino.cli.main", (BIN / "python", "-m", "sordino._verify"): "sordino._verify.cli"}
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and so would its children.


def vectors(name):
    path = ROOT.parent / "shared/vectors" / name
    if not (ROOT.parent / "shared/vectors").is_dir():
        pytest.skip("the public test vectors are not beside this checkout, in ../shared/vectors")
    return json.loads(path.read_text())


def task(name, prompt, **more):
    return {"id": name, "prompt": prompt, "attempts": 1, **more}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] if word.encode() in path.read_bytes() else []
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


class Ran:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err
        assert "Traceback (most recent call last):\n  File" not in err, err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def states(self):
        return {name: shown["status"] for name, shown in self.json["tasks"].items()}

    def task(self, name):
        return self.json["tasks"][name]

    def __repr__(self):
        return f"exit {self.code}\n{self.out}\n{self.err}"


class Site:
    def __init__(self, folder, bin=BIN, uid=None, init=("-b", "main")):
        self.folder, self.bin, self.uid = folder, bin, uid
        self.repo, self.state, self.home = folder / "repo", folder / "state", folder / "home"
        self.signals = folder / "signals"  # Mount it, and a test can tell a sandbox when to go on.
        for path in (self.repo, self.home, self.signals):
            path.mkdir(parents=True)
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "SORDINO_HOME": str(self.state),
            "LANG": "C.UTF-8",
            # Or whether two sites share their first commit would depend on the second in which each was made.
            "GIT_AUTHOR_DATE": "2026-01-01T00:00:00Z",
            "GIT_COMMITTER_DATE": "2026-01-01T00:00:00Z",
        }
        self.git("init", "-q", *init)
        self.commit({"README": "start\n"})
        self.configure()

    def start(self, *command, cwd=None, **more):
        if self.uid is not None:
            subprocess.run(["chown", "-R", f"{self.uid}:{self.uid}", self.folder], check=True)
            more |= {"user": self.uid, "group": self.uid, "extra_groups": []}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        for words, module in _WARM.items():
            if command[: len(words)] == words and not more and warm.serves(command, self.env):
                return warm.Process([module, *command[len(words) :]], cwd=cwd or self.repo, env=self.env, **pipes)
        return subprocess.Popen(command, cwd=cwd or self.repo, env=self.env, **(pipes | more))

    def finish(self, process):
        try:
            out, err = process.communicate(timeout=200)
        finally:
            process.kill()
        return Ran(process.returncode, os.fsdecode(out), os.fsdecode(err))

    def call(self, *command, cwd=None):
        return self.finish(self.start(*command, cwd=cwd))

    def git(self, *arguments, cwd=None):
        ran = self.call("git", "-c", "user.name=Test", "-c", "user.email=test@sordino.invalid", *arguments, cwd=cwd)
        assert ran.code == 0, ran
        return ran.out.removesuffix("\n")

    def write(self, files):
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_bytes(text.encode() if isinstance(text, str) else text)

    def read(self, name):
        return (self.repo / name).read_text()

    def commit(self, files):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "by the user")

    def tracked(self, revision="HEAD"):
        return set(self.git("ls-tree", "-rz", "--name-only", revision).split("\0")[:-1])

    def sordino(self, *arguments, cwd=None):
        return self.call(self.bin / "sordino", *arguments, cwd=cwd)

    def configure(self, gates=(), trust=True, **config):
        listed = [{"name": name, "run": run} for name, run in gates.items()] if isinstance(gates, dict) else list(gates)
        self.write({"sordino.yaml": json.dumps({"agents": {"shell": SHELL}, "gates": listed, **config}, indent=1)})
        if trust and (config.get("endpoints") or config.get("mounts")):
            ran = self.sordino("init", "--trust")
            assert ran.code == 0, ran

    def profile(self, **settings):
        self.state.mkdir(exist_ok=True)
        (self.state / "profile.yaml").write_text(json.dumps(settings, indent=1))

    def launch(self, *tasks, jobs=4, cwd=None):
        plan = self.folder / f"plan-{os.urandom(4).hex()}.yaml"
        plan.write_text(json.dumps({"tasks": tasks}, indent=1, ensure_ascii=False))
        return self.start(self.bin / "sordino", "run", plan, "--json", "--jobs", str(jobs), cwd=cwd)

    def run(self, *tasks, **options):
        return self.checked(self.launch(*tasks, **options))

    def run_elsewhere(self, *tasks):
        """In a repository that shows nothing of the log's past, as whoever means to fork the log would."""
        other = Site(self.folder / "elsewhere")
        assert self.run(*tasks, cwd=other.repo).code == 0

    def checked(self, process):
        """Whatever a run did, its evidence must verify."""
        ran = self.finish(process)
        if ran.code != 2:
            verdict = self.verify(self.state)
            assert verdict.code == 0, (ran, verdict)
        return ran

    def copy_evidence(self, other):
        """Take a copy of another site's state folder, and of its sink in `vault`."""
        for name in ("state", "vault"):
            shutil.copytree(other.folder / name, self.folder / name)

    def until(self, name):
        """A shell command that waits for `signal`."""
        return f"until [ -e '{self.signals}/{name}' ]; do sleep 0.02; done"

    def signal(self, name):
        (self.signals / name).touch()

    @property
    def key(self):
        return self.records("genesis")[0]["key"]

    def verify(self, path, *more):
        return self.call(self.bin / "python", "-m", "sordino._verify", path, "--key", self.key, "--json", *more)

    def records(self, kind=None, **fields):
        log = self.state / "log.jsonl"
        records = [json.loads(line) for line in log.read_bytes().split(b"\n")[:-1]] if log.exists() else []
        return [r for r in records if kind in (None, r["type"]) and fields.items() <= r.items()]

    def detailed(self, kind, **fields):
        """Control records with the fields that their `details` hold."""
        found = self.records(kind, **fields)
        return [r | json.loads((self.state / "details" / r["details"]).read_bytes()[33:]) for r in found]

    def content(self, record, field):
        """Read by the format's description, not by the product's reader."""
        data = (self.state / "content" / record["run"]).read_bytes()
        start = data.index(b"text %s " % record[field].encode())
        head, _, rest = data[start:].partition(b"\n")
        return rest[33 : int(head.split()[2])]
