"""Ties the evidence to a git repository. It only reads, through git's plumbing, and hashes what it reads."""

import os
import shutil
import subprocess
from hashlib import sha256
from pathlib import Path

from ..content.git_objects import SUBMODULE, changes, checkpoint_from_trailer, git_hasher, parse_commit
from ..core.chain import Chain
from ..core.keys import signed_by_any
from ..core.notes import Checkpoint
from ..core.seals import instant
from ..errors import Failure, UsageError
from ..policy.decisions import decide
from ..records import Record
from ..result import Result


class Repository:
    def __init__(self, folder: Path, span: str | None, chain: Chain) -> None:
        program = shutil.which("git")
        if program is None:
            raise UsageError("--repo needs git, which is not on PATH")
        self._folder, self._span, self._chain = folder, span, chain
        self._git = [program, "--no-replace-objects", "-C", str(folder)]
        self._env = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or "CONFIG" in name}
        self._env["GIT_ALLOW_PROTOCOL"] = ""  # A partial clone would fetch what it lacks.
        # Listed before the log is read, so that a run in progress cannot put the repository ahead of it.
        self._marked = self._commits(
            "--all", "--fixed-strings", f"--grep=Sordino-Checkpoint: {chain.checkpoint.origin} "
        )
        self._range = self._commits("--end-of-options", span, "--") if span else None
        self._reader = subprocess.Popen(
            [*self._git, "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._env
        )
        self._trailers: dict[str, tuple[Checkpoint, str]] = {}
        self._runs: dict[str, str] = {}  # Each run's repository, by the path that it had on the appliance.
        self._ours: set[str] = set()  # Those paths that this repository turns out to be.
        self._bases: list[str] = []
        self._missing: list[Record] = []
        self._covered: set[str] = set()
        self._judged: dict[str, tuple[Record, list[str], set[str]]] = {}  # By run: policy, own files, landed paths.

    def _commits(self, *arguments: str) -> list[str]:
        done = subprocess.run([*self._git, "rev-list", *arguments], capture_output=True, env=self._env, check=False)
        if done.returncode:
            raise UsageError(
                f"cannot read the repository {self._folder}: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout.decode().split()

    def _read(self, name: str, kind: str) -> tuple[bytes, str] | None:
        """An object, or a blob's last block, and the SHA-256 of the whole."""
        ask, answer = self._reader.stdin, self._reader.stdout
        assert ask and answer
        ask.write(name.encode() + b"\n")
        ask.flush()
        if len(head := answer.readline().split()) != 3:
            return None
        own, plain, block = git_hasher(kind, int(head[2]), len(name)), sha256(), b""
        for left in range(int(head[2]), 0, -(1 << 20)):
            part = answer.read(min(left, 1 << 20))
            own.update(part)
            plain.update(part)
            block = part if kind == "blob" else block + part
        if answer.read(1) != b"\n" or own.hexdigest() != name:
            raise Failure("repo", f"the repository's object {name} is not the {kind} that its name promises")
        return block, plain.hexdigest()

    def watch_trailers(self) -> None:
        for name in self._marked:
            trailers = parse_commit((self._read(name, "commit") or [b""])[0]).trailers
            try:
                checkpoint = checkpoint_from_trailer(trailers.get("Checkpoint", ""))
            except Failure:
                continue  # Anyone can write a trailer. Such a commit is listed among those with no receipt.
            self._trailers[name] = (checkpoint, trailers.get("Time", "9"))
            self._chain.watch(checkpoint.size)

    def _has(self, commit: str, record: Record) -> bool:
        if not (found := self._read(commit, "commit")):
            return False
        if parse_commit(found[0]).tree != record["tree"]:
            raise Failure("repo", f"commit {commit} has another tree than the record says")
        self._ours.add(self._runs[record["run"]])
        return True

    def feed(self, record: Record) -> None:
        kind = record["type"]
        if kind == "run.started":
            self._runs[record["run"]] = record["repo"]
            self._judged[record["run"]] = (record["policy"], record["own_files"], set())
            self._bases += [record["base"]] if self._has(record["base"], record) and not self._bases else []
        elif kind == "run.finished":
            del self._judged[record["run"]]
        elif (kind == "landed" and record["parent"]) or (
            kind == "delivery.finished" and record["outcome"] == "forwarded"
        ):
            if not self._has(str(record["commit"]), record):
                self._missing.append({name: record[name] for name in ("seq", "run", "commit")})
                return
            if kind == "landed":
                self._judged[record["run"]][2].update(file["path"] for file in record["files"])
            elif record["commit"] not in self._covered:
                self._check_merge(record)
            self._covered.add(record["commit"])
            for file in record["files"] if kind == "landed" else ():
                blob = file["new"] and file["new"]["mode"] != SUBMODULE and self._read(file["new"]["id"], "blob")
                if (blob[1] if blob else None) != file["sha256"]:
                    raise Failure("repo", f"the repository's {file['path']} is missing, or has another SHA-256")

    def _check_merge(self, delivered: Record) -> None:
        """A rename of the user's can carry an agent's edit to a path that no landing shows."""

        def read(name: str, kind: str = "tree") -> bytes:
            if not (found := self._read(name, kind)):
                raise Failure("repo", f"the {kind} {name} is not in the repository")
            return found[0]

        policy, own_files, landed = self._judged[delivered["run"]]
        for parent in parse_commit(read(delivered["commit"], "commit")).parents[:1]:
            files = changes(parse_commit(read(parent, "commit")).tree, delivered["tree"], read)
            found = decide(policy, own_files, [file for file in files if file["path"] not in landed], [], 0)
            if found.verdict != "allow":
                raise Failure("repo", f"the merge {delivered['commit']} changes a path under {found.rules[0]}")

    def check(self, is_pack: bool, result: Result) -> None:
        agreed, later = self._check_trailers(is_pack, result)
        if self._runs and not self._ours:
            raise Failure("repo", f"{self._folder} holds no commit of any run in this evidence")
        for record in self._missing:
            if self._runs[record["run"]] in self._ours:
                reason = f"commit {record['commit']} is not in the repository. It may be on sordino/{record['run']}"
                raise Failure("repo", reason, record["seq"])
        others = sum(path not in self._ours for path in self._runs.values())
        notes = f"; {others} runs are of other repositories" if others else ""
        notes += f"; {later} more name checkpoints that this evidence does not show" if later else ""
        found = f"{len(self._covered)} commits exist as recorded, and the checkpoints in {agreed} agree with this log"
        result.note("repo", True, found + notes)
        if self._range is None:
            self._span = "..".join([*self._bases, "HEAD"])
            self._range = self._commits(self._span, "--")
        bare = result.facts["uncovered"] = [commit for commit in self._range if commit not in self._covered]
        listed = f"{len(bare)} commits in {self._span} have no receipt here: {' '.join(c[:12] for c in bare[:20])}"
        result.note("commits", not bare, f"a run landed every commit in {self._span}", listed)

    def _check_trailers(self, is_pack: bool, result: Result) -> tuple[int, int]:
        chain, agreed, later = self._chain, 0, 0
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
                later += 1
        return agreed, later

    def close(self) -> None:
        self._reader.communicate()
