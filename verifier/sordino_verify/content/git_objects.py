"""Raw git commits and trees, read with nothing but a hash function."""

import hashlib
import re
from collections.abc import Callable
from typing import NamedTuple

from ..core.lines import JsonObject as Record
from ..core.notes import Checkpoint, Note, b64, checkpoint_text, unb64
from ..errors import Failure
from ..text import encode_path

MAX_CHANGES = 10_000
SUBMODULE, SYMLINK = "160000", "120000"
_FOLDER = b"40000"
# An entry, or else all that is left, which then shows as an empty last match.
_ENTRY = {size: re.compile(rb"([0-7]{5,6}+ [^\0/]++\0.{%d})|.+" % size, re.DOTALL) for size in (20, 32)}
_HEAD = re.compile(r"tree (\w+)\n((?:parent \w+\n)*)")
_TRAILER = re.compile(r"\nSordino-(\w+): (.*)")


class TooManyChanges(Failure):
    def __init__(self) -> None:
        super().__init__("lineage", f"the change touches more than {MAX_CHANGES} paths")


def git_hasher(kind: str, size: int, digits: int) -> "hashlib._Hash":
    """Given an object's bytes, this yields its name in a repository whose ids have that many digits."""
    return (hashlib.sha1 if digits == 40 else hashlib.sha256)(b"%s %d\0" % (kind.encode(), size))


def object_id(kind: str, body: bytes, digits: int) -> str:
    hasher = git_hasher(kind, len(body), digits)
    hasher.update(body)
    return hasher.hexdigest()


def _entries(tree: str | None, read: Callable[[str], bytes]) -> set[bytes]:
    if tree is None:
        return set()
    body, pattern = read(tree), _ENTRY[len(tree) // 2]
    entries = pattern.findall(body)
    if entries and not entries[-1]:
        raise Failure("lineage", f"git tree {tree} is malformed")
    return set(entries)


def changes(old: str, new: str, read: Callable[[str], bytes]) -> list[Record]:
    """Each path that differs between two trees, sorted. Only trees that differ are read."""
    files: dict[bytes, Record] = {}
    pending: list[tuple[bytes, str | None, str | None]] = [(b"", old, new)]
    for prefix, before, after in pending:
        sides = {"old": _entries(before, read), "new": _entries(after, read)}
        folders: dict[bytes, Record] = {}
        for side, other in (("old", "new"), ("new", "old")):
            for entry in sides[side] - sides[other]:
                label, _, digest = entry.partition(b"\0")
                mode, _, name = label.partition(b" ")
                table = folders if mode.lstrip(b"0") == _FOLDER else files
                pair = table.setdefault(prefix + name, {"old": None, "new": None})
                if pair[side]:
                    raise Failure("lineage", f"a git tree lists {encode_path(prefix + name)} twice")
                pair[side] = {"mode": mode.decode(), "id": digest.hex()}
        for path, pair in folders.items():
            pending.append((path + b"/", pair["old"] and pair["old"]["id"], pair["new"] and pair["new"]["id"]))
        # Folders count too: a few small trees can describe billions of paths.
        if len(files) > MAX_CHANGES or len(pending) > MAX_CHANGES or len(prefix) > 4096:
            raise TooManyChanges
    return [{"path": encode_path(path), **files[path]} for path in sorted(files)]


class Commit(NamedTuple):
    tree: str
    parents: list[str]
    trailers: dict[str, str]


def parse_commit(body: bytes) -> Commit:
    head, _, message = body.decode("utf-8", "replace").partition("\n\n")
    found = _HEAD.match(head)
    if not found:
        raise Failure("lineage", "a git commit is malformed")
    trailers = _TRAILER.findall("\n" + message.rpartition("\n\n")[2])
    return Commit(found[1], found[2].split()[1::2], dict(trailers))


def split_signature(body: bytes) -> tuple[bytes, bytes]:
    """What a commit's signature covers, and that signature."""
    head, blank, message = body.partition(b"\n\n")
    signed, signature = [*re.split(rb"\ngpgsig(?:-sha256)? ", head, maxsplit=1), b""][:2]
    return signed + blank + message, signature.replace(b"\n ", b"\n")


def checkpoint_trailer(checkpoint: Checkpoint) -> str:
    """A whole checkpoint on one line: origin, size, root and the log's signature."""
    signature = checkpoint.note.signatures[0][1]
    return f"{checkpoint.origin} {checkpoint.size} {b64(checkpoint.root)} {b64(signature)}"


def checkpoint_from_trailer(value: str) -> Checkpoint:
    try:
        origin, size, root, signature = value.split(" ")
        signed = origin, int(size), unb64(root)
        return Checkpoint(*signed, Note(checkpoint_text(*signed), ((origin, unb64(signature)),)))
    except ValueError:
        raise Failure("lineage", "a commit's Sordino-Checkpoint trailer is missing or malformed") from None
