"""The host's own git directory. It shares the repository's objects, and none of its config or hooks."""

import hashlib
import os
import subprocess
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .._verify.errors import Failure
from .._verify.gitobjects import SUBMODULE, SYMLINK, TooManyChanges, changes, object_id
from .._verify.text import decode_path
from ..home import write_all
from .checkout import DURABLE, Checkout
from .git import Git, GitError

DROPPINGS = ("__pycache__/", "*.py[co]", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".DS_Store")
# These decide how files become blobs and who may read them, and none of them names a program.
_INHERITED = ("autocrlf", "eol", "sharedrepository")
_NOBODY = "Sordino <sordino@sordino.invalid>"
_WRITE_COMMITS = ("hash-object", "-t", "commit", "-w", "--no-filters", "--stdin-paths")
ABSENT = "000000"
_MODES = (ABSENT, "100644", "100755", SYMLINK, SUBMODULE)
_FEW_BYTES = 50_000  # Of trees, which are compared here sooner than git starts.
Entries = dict[str, tuple[str, str]]  # For each path: its mode and its object.


def feed(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\0" for word in words))


def names(out: bytes) -> list[str]:
    return os.fsdecode(out).split("\0")[:-1]


def entries(git: Git, tree: str) -> Entries:
    lines = (line.partition("\t") for line in names(git.run("ls-tree", "-r", "-z", tree)[1]))
    return {path: (facts[:6], facts.rpartition(" ")[2]) for facts, _, path in lines}


def commit_body(tree: str, parents: Iterable[str], message: str, when: int = 0, author: str = _NOBODY) -> bytes:
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    lines += [f"author {author} {when} +0000", f"committer {_NOBODY} {when} +0000", "", message]
    return "\n".join(lines).encode() + b"\n"


def with_signature(body: bytes, signature: bytes) -> bytes:
    head, _, message = body.partition(b"\n\n")
    name = b"gpgsig" if body.index(b"\n") == len("tree ") + 40 else b"gpgsig-sha256"
    return b"%s\n%s %s\n\n%s" % (head, name, signature.strip().replace(b"\n", b"\n "), message)


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    for inside in {os.path.dirname(name) for name in files}:
        os.makedirs(f"{folder}/{inside}".removesuffix("/"), exist_ok=True)
    for name, data in files.items():
        descriptor = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        try:
            write_all(descriptor, data)
        finally:
            os.close(descriptor)


def loose_commit(body: bytes, digits: int) -> tuple[str, dict[str, bytes]]:
    """A commit's id and its file. For scaffolding that must not reach the user's repository."""
    name = object_id("commit", body, digits)
    return name, {f"objects/{name[:2]}/{name[2:]}": zlib.compress(b"commit %d\0%s" % (len(body), body))}


class Store:
    def __init__(self, checkout: Checkout, folder: Path, droppings: Iterable[str]) -> None:
        self.checkout, self._folder = checkout, folder
        self.objects = checkout.common / "objects"
        self.borrowed = _alternates(self.objects)
        settings = checkout.settings
        config = "[core]\nrepositoryformatversion = 1\nfilemode = true\n"
        config += "".join(
            f"{key} = {value}\n" for key in _INHERITED if (value := settings.get(f"core.{key}", "")).isalnum()
        )
        config += f"[extensions]\nobjectformat = {settings.get('extensions.objectformat', 'sha1')}\n"
        # What every git directory that borrows these objects needs.
        self.skeleton = {"config": config.encode()}
        if (checkout.common / "shallow").exists():
            self.skeleton["shallow"] = (checkout.common / "shallow").read_bytes()
        self.droppings = list(droppings)
        litter = "\n".join([*DROPPINGS, *self.droppings, ""]).encode()
        self.skeleton["info/exclude"] = litter + checkout.ignore_rules()
        own = {
            "HEAD": b"ref: refs/heads/none\n",
            "config": f"{config}[core]\nbare = true\nsafecrlf = false\nfsync = {DURABLE}\n".encode(),
            # This file outranks every .gitattributes, so no agent chooses a driver or hides its diff.
            "info/attributes": b"* !filter !merge !diff"
            + b" -text -ident !working-tree-encoding" * checkout.bare
            + b"\n",
            "objects/info/.keep": b"",
            "refs/.keep": b"",
        }
        write_files(folder, self.skeleton | own)
        # The same without that file, to ask what a tree's attributes say. It defines no driver either.
        self.unguarded = folder / "unguarded"
        write_files(self.unguarded, {name: own[name] for name in ("HEAD", "config", "refs/.keep")})
        write_files(self.unguarded, {"info/exclude": litter})
        env = {"GIT_DIR": str(folder), "GIT_OBJECT_DIRECTORY": str(self.objects), "LC_ALL": "C"}
        quoted = str(folder / "objects").replace("\\", "\\\\").replace('"', '\\"')
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = f'"{quoted}"'
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_ATTR_NOSYSTEM": "1"}
        self.git = Git(checkout.git.program, folder, env)
        # A git whose only ignore rules are the droppings: it sees no .gitignore, and none of the user's rules.
        empty = folder / "refs"
        self.droppings_only = self.git.using(empty, GIT_DIR=str(self.unguarded), GIT_WORK_TREE=str(empty))
        self._reader = self.git.start("cat-file", "--batch")
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._writer: subprocess.Popen[bytes] | None = None
        self._links: tuple[str, dict[bytes, bytes]] | None = None  # Of the last tree that was asked about.

    def chunks(self, name: str) -> Iterator[bytes]:
        ask, answer = self._reader.stdin, self._reader.stdout
        assert ask and answer
        with self._reading:
            ask.write(name.encode() + b"\n")
            ask.flush()
            head = answer.readline().split()
            if len(head) != 3:
                raise GitError("cat-file", f"object {name} is missing. Run `git fsck`.".encode())
            for left in range(int(head[2]), 0, -(1 << 20)):
                yield answer.read(min(left, 1 << 20))
            if answer.read(1) != b"\n":
                raise GitError("cat-file", f"object {name} is damaged. Run `git fsck`.".encode())

    def read(self, name: str) -> bytes:
        return b"".join(self.chunks(name))

    def has(self, tree: str) -> bool:
        return self.git.run("rev-list", "--objects", "--quiet", tree, ok=(0, 128))[0] == 0

    def read_within(self, name: str, limit: int) -> bytes | None:
        data, size = bytearray(), 0
        for chunk in self.chunks(name):
            size += len(chunk)
            data += chunk if size <= limit else b""
        return bytes(data) if size <= limit else None

    def updates(self, old: str, new: str) -> Entries:
        """What turns one tree into the other. Only folders that differ are read."""
        left = _FEW_BYTES

        def read(name: str) -> bytes:
            nonlocal left
            if (tree := self.read_within(name, left)) is None:
                raise TooManyChanges
            left -= len(tree) + 1000
            return tree

        with suppress(TooManyChanges, Failure):  # Git then serves, as it does for a mode of long ago.
            absent = {"mode": ABSENT, "id": "0" * len(new)}
            files = {file["path"]: file["new"] or absent for file in (changes(old, new, read) if old != new else ())}
            if all(entry["mode"] in _MODES for entry in files.values()):
                return {os.fsdecode(decode_path(path)): (entry["mode"], entry["id"]) for path, entry in files.items()}
        words = names(self.git.run("diff-tree", "-r", "-z", "--no-renames", old, new)[1])
        return {path: (facts[8:14], facts.split()[3]) for facts, path in zip(words[::2], words[1::2], strict=True)}

    def links(self, tree: str) -> dict[bytes, bytes]:
        """Each symbolic link's path and target."""
        last = self._links
        found = dict(last[1]) if last else {}
        for path, (mode, name) in (self.updates(last[0], tree) if last else entries(self.git, tree)).items():
            if mode == SYMLINK:
                found[os.fsencode(path)] = self.read(name)
            else:
                found.pop(os.fsencode(path), None)
        found = dict(sorted(found.items()))
        self._links = tree, found
        return found

    def changed_lines(self, old: str, new: str) -> int:
        """Added and removed. Every file counts as text, since one NUL byte would make git skip it."""
        marks = ("--output-indicator-new=>", "--output-indicator-old=<")
        with self.git.start("diff-tree", "-r", "-p", "--text", "--no-renames", "-U0", *marks, old, new) as process:
            assert process.stdout and process.stderr
            count, last = 0, b""
            while block := process.stdout.read(1 << 16):
                count, last = count + sum(map((last + block).count, (b"\n>", b"\n<"))), block[-1:]
            if process.wait():
                raise GitError("diff-tree", process.stderr.read())
        return count

    def sha256(self, blob: str) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks(blob):
            digest.update(chunk)
        return digest.hexdigest()

    def write_commit(self, body: bytes) -> str:
        """One git serves the whole run. It answers once the object is synced."""
        with self._writing:
            self._writer = writer = self._writer or self.git.start(*_WRITE_COMMITS)
            assert writer.stdin and writer.stdout
            (self._folder / "commit").write_bytes(body)
            with suppress(BrokenPipeError):  # It then gives no answer either.
                os.write(writer.stdin.fileno(), b"commit\n")
            if name := writer.stdout.readline().strip():
                return name.decode()
            self._writer = None
            raise GitError("hash-object", writer.communicate()[1])

    def merge(self, base: str, ours: str, theirs: str) -> tuple[str | None, list[bytes]]:
        """Merge three trees. Returns the result, or None and the paths that conflict."""
        if ours == base:
            return theirs, []
        # Before 2.40, merge-tree takes its base from history alone, so give it a history of three commits.
        tag = f"scaffold {os.urandom(8).hex()}"
        commits: list[str] = []
        for side, tree in enumerate((base, ours, theirs)):
            name, file = loose_commit(commit_body(tree, commits[:1], f"{tag} {side}"), len(tree))
            write_files(self._folder, file)
            commits.append(name)
        status, out = self.git.run(
            "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", *commits[1:], ok=(0, 1)
        )
        merged, *conflicts = out.rstrip(b"\0").split(b"\0")
        if not merged:
            raise GitError("merge-tree", b"it gave no result. Run `git fsck`.")
        return (None, conflicts) if status else (merged.decode(), [])

    def diff(self, old: str, new: str, limit: int) -> bytes:
        notice = b"\n[the rest of the diff was cut]\n"
        with self.git.start("diff-tree", "-r", "-p", "-M", "--full-index", old, new) as process:
            assert process.stdout and process.stderr
            patch = bytearray()
            while len(patch) <= limit and (block := process.stdout.read(1 << 16)):
                patch += block
            if len(patch) > limit:
                process.kill()
                return bytes(patch[: limit - len(notice)]) + notice
            if process.wait():
                raise GitError("diff-tree", process.stderr.read())
        return bytes(patch)

    def paths(self, tree: str) -> list[bytes]:
        return self.git.run("ls-tree", "-r", "-z", "--name-only", tree)[1].split(b"\0")[:-1]

    def close(self) -> None:
        for process in filter(None, (self._reader, self._writer)):
            process.communicate()


def _alternates(objects: Path) -> list[Path]:
    """The other object folders that this one borrows from, as `git clone --shared` arranges."""
    found = [objects]
    for folder in found:
        listing = folder / "info/alternates"
        for line in os.fsdecode(listing.read_bytes()).splitlines() if listing.exists() else ():
            if line and line[0] != "#" and (other := (folder / line).resolve()) not in found and other.is_dir():
                found.append(other)
    return found[1:]
