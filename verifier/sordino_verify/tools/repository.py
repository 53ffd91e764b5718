"""Compares the evidence with a git repository. It only reads, through git's plumbing, and hashes what it reads."""

import subprocess
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ..content.git_objects import SUBMODULE, changes, checkpoint_from_trailer, git_hasher, parse_commit
from ..core.chain import Chain
from ..core.keys import signed_by_any
from ..core.notes import Checkpoint
from ..core.seals import instant
from ..errors import Failure, UsageError
from ..policy.decisions import decide
from ..records import DeliveryFinished, Landed, Policy, Record, RunStarted
from ..result import Result
from ..text import plural
from .git import git_command, git_environment

_BLOCK = 1 << 20


class _GitObject(NamedTuple):
    body: bytes  # Empty for a blob, which may be large.
    sha256: str


class _MissingCommit(NamedTuple):
    seq: int
    run: str
    commit: str | None


@dataclass
class _OpenRun:
    policy: Policy
    own_files: list[str]
    landed_paths: set[str] = field(default_factory=set)


class Repository:
    """Answers --repo."""

    def __init__(self, folder: Path, span: str | None, chain: Chain[Record]) -> None:
        self._git = git_command(folder, "--repo")
        self._env = git_environment()
        self._folder = folder
        self._span = span
        self._chain = chain
        # They are listed before the log is read, so that a run in progress cannot put the repository ahead of it.
        mark = f"Sordino-Checkpoint: {chain.checkpoint.origin} "
        self._marked = self._commits("--all", "--fixed-strings", f"--grep={mark}")
        self._range = self._commits("--end-of-options", span, "--") if span else None
        self._reader = subprocess.Popen(
            [*self._git, "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._env
        )
        self._trailers: dict[str, tuple[Checkpoint, str]] = {}  # Each marked commit's checkpoint and time.
        self._repo_of: dict[str, str] = {}  # Each run's repository, by the path that it had on the appliance.
        self._own_paths: set[str] = set()  # Those paths that this repository turns out to be.
        self._first_base: str | None = None
        self._missing: list[_MissingCommit] = []
        self._covered: set[str] = set()  # The commits that runs landed or delivered.
        self._open: dict[str, _OpenRun] = {}

    def _commits(self, *arguments: str) -> list[str]:
        done = subprocess.run([*self._git, "rev-list", *arguments], capture_output=True, env=self._env, check=False)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise UsageError(f"cannot read the repository {self._folder}: {said}")
        return done.stdout.decode().split()

    def _read(self, name: str, kind: str) -> _GitObject | None:
        """Return an object, after checking that it has this name, or None if the repository lacks it."""
        ask, answer = self._reader.stdin, self._reader.stdout
        assert ask and answer
        ask.write(name.encode() + b"\n")
        ask.flush()
        head = answer.readline().split()
        if len(head) != 3:
            return None
        size = int(head[2])
        git_id = git_hasher(kind, size, len(name))
        plain = sha256()
        body = b""
        for left in range(size, 0, -_BLOCK):
            block = answer.read(min(left, _BLOCK))
            git_id.update(block)
            plain.update(block)
            if kind != "blob":
                body += block
        if answer.read(1) != b"\n" or git_id.hexdigest() != name:
            raise Failure("repo", f"the repository's object {name} is not a {kind} with that id")
        return _GitObject(body, plain.hexdigest())

    def _body(self, name: str, kind: str = "tree") -> bytes:
        found = self._read(name, kind)
        if found is None:
            raise Failure("repo", f"the {kind} {name} is not in the repository")
        return found.body

    def watch_trailers(self) -> None:
        """Have the chain keep its root at each size that a commit names. Call it before the log is read."""
        for name in self._marked:
            trailers = parse_commit(self._body(name, "commit")).trailers
            try:
                checkpoint = checkpoint_from_trailer(trailers.get("Checkpoint", ""))
            except Failure:
                continue  # Anyone can write a trailer. Such a commit is listed among those with no receipt.
            self._trailers[name] = (checkpoint, trailers.get("Time", "9"))  # With no time, it sorts as the latest.
            self._chain.watch(checkpoint.size)

    def feed(self, record: Record) -> None:
        match record["type"]:
            case "run.started":
                self._repo_of[record["run"]] = record["repo"]
                self._open[record["run"]] = _OpenRun(record["policy"], record["own_files"])
                if self._has(record["base"], record) and self._first_base is None:
                    self._first_base = record["base"]
            case "landed":
                if record["parent"]:
                    self._landed(record)
            case "delivery.finished":
                if record["outcome"] == "forwarded":
                    self._delivered(record)
            case "run.finished":
                del self._open[record["run"]]

    def _has(self, commit: str, record: RunStarted | Landed | DeliveryFinished) -> bool:
        """Return whether the repository has this commit, which must then have the record's tree."""
        found = self._read(commit, "commit")
        if found is None:
            return False
        if parse_commit(found.body).tree != record["tree"]:
            raise Failure("repo", f"commit {commit} has another tree than the record says")
        self._own_paths.add(self._repo_of[record["run"]])
        return True

    def _landed(self, record: Landed) -> None:
        if not self._has(record["commit"], record):
            self._missing.append(_MissingCommit(record["seq"], record["run"], record["commit"]))
            return
        self._covered.add(record["commit"])
        for file in record["files"]:
            self._open[record["run"]].landed_paths.add(file["path"])
            blob = None
            if file["new"] and file["new"]["mode"] != SUBMODULE:
                blob = self._read(file["new"]["id"], "blob")
            if (blob.sha256 if blob else None) != file["sha256"]:
                raise Failure("repo", f"the repository's {file['path']} is missing, or has another SHA-256")

    def _delivered(self, record: DeliveryFinished) -> None:
        commit = record["commit"]
        if commit is None or not self._has(commit, record):
            self._missing.append(_MissingCommit(record["seq"], record["run"], commit))
        elif commit not in self._covered:
            self._check_merge(commit, self._open[record["run"]])
            self._covered.add(commit)

    def _check_merge(self, name: str, run: _OpenRun) -> None:
        """Check what a merge changes beyond the run's landings. A user's rename can carry an edit to another path."""
        merge = parse_commit(self._body(name, "commit"))
        if not merge.parents:
            return
        files = changes(parse_commit(self._body(merge.parents[0], "commit")).tree, merge.tree, self._body)
        others = [file for file in files if file["path"] not in run.landed_paths]
        decision = decide(run.policy, run.own_files, others, [], 0)
        if decision.verdict != "allow":
            raise Failure("repo", f"the merge {name} changes a path under {decision.rules[0]}")

    def check(self, is_pack: bool, result: Result) -> None:
        """Add the checks `repo` and `commits`."""
        agreed, not_shown = self._check_trailers(is_pack, result)
        if self._repo_of and not self._own_paths:
            raise Failure("repo", f"{self._folder} holds no commit of any run in this evidence")
        for seq, run, commit in self._missing:
            if self._repo_of[run] in self._own_paths:
                raise Failure("repo", f"commit {commit} is not in the repository. It may be on sordino/{run}", seq)
        detail = (
            f"The repository has {plural(len(self._covered), 'commit')} as recorded, and the checkpoints in "
            f"{plural(agreed, 'commit')} agree with this log."
        )
        if elsewhere := [path for path in self._repo_of.values() if path not in self._own_paths]:
            detail += f" Not compared: {plural(len(elsewhere), 'run')} of other repositories."
        if not_shown:
            detail += (
                f" Not compared: {plural(not_shown, 'commit')} with a checkpoint that this evidence does not show."
            )
        result.proven("repo", detail)
        self._check_range(result)

    def _check_range(self, result: Result) -> None:
        if self._range is None:
            self._span = f"{self._first_base}..HEAD" if self._first_base else "HEAD"
            self._range = self._commits(self._span, "--")
        uncovered = result.facts["uncovered"] = [commit for commit in self._range if commit not in self._covered]
        if uncovered:
            names = " ".join(commit[:12] for commit in uncovered[:20])
            count = plural(len(uncovered), "commit")
            result.not_checkable("commits", f"This evidence has no receipt for {count} in {self._span}: {names}")
        else:
            result.proven("commits", f"Every commit in {self._span} was landed by a run.")

    def _check_trailers(self, is_pack: bool, result: Result) -> tuple[int, int]:
        """Return how many commits name a root of this log, and how many name one that the evidence does not show."""
        chain = self._chain
        agreed = not_shown = 0
        for name, (checkpoint, time) in reversed(self._trailers.items()):
            root = chain.roots.get(checkpoint.size)
            if root == checkpoint.root:
                agreed += 1
                result.anchored["repo"] = max(result.anchored.get("repo", 0), checkpoint.size)
            elif not signed_by_any(checkpoint, chain.keys.keys):
                continue
            elif root:
                reason = f"commit {name} names a checkpoint with another root: history was rewritten here or before"
                raise Failure("repo", reason, checkpoint.size - 1)
            elif checkpoint.size > chain.tree.size and (not is_pack or instant(time) < instant(chain.last_time)):
                reason = (
                    f"commit {name} names {checkpoint.size} records, and the log ends here: it was rolled back or cut"
                )
                raise Failure("repo", reason, chain.tree.size)
            else:
                not_shown += 1
        return agreed, not_shown

    def close(self) -> None:
        self._reader.communicate()
