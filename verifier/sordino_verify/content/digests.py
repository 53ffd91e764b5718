"""A run's stored content against its records: every digest, and every landing's diff."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import IO, NamedTuple

from ..core.keys import signed_by_any
from ..core.notes import VerifierKey
from ..errors import Failure, broken
from ..io.sources import CONTENT, Source
from ..policy import ssh_signatures
from ..records import Record
from .frames import SALT_LINE, Frame, TornFrame, read_frames
from .git_objects import SUBMODULE, changes, checkpoint_from_trailer, object_id, parse_commit, split_signature


class Landing(NamedTuple):
    record: Record
    parent_tree: str
    intent: tuple[str, int, bytes]  # The intent's time, and the log's size and root just after it.
    signed: bool  # Whether the policy asks for a signed commit.


def _until_torn(stream: IO[bytes]) -> Iterator[Frame]:
    """A live or killed run may end in half a frame. If a record refers to that one, it is reported as missing."""
    with suppress(TornFrame):
        yield from read_frames(stream)


class Sections:
    """Hands out each run's frames. A pack keeps them all in one member, in the order that runs end."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._stream: IO[bytes] | None = None
        self._next: Frame | None = None

    def _begin(self) -> None:
        if self._stream is None:
            self._stream = self._source.open(CONTENT, "content")
            self._frames = read_frames(self._stream)
            self._next = next(self._frames, None)

    def require_end(self) -> None:
        if self._source.is_pack:
            self._begin()
            if self._next:
                raise Failure("content", "the pack holds content of no run that it shows")

    def of(self, run: str, finished: bool) -> Iterator[Frame]:
        if self._source.is_pack:
            return self._section(run)
        self.close()
        self._stream = self._source.open(f"content/{run}", "content")
        return read_frames(self._stream) if finished else _until_torn(self._stream)

    def _section(self, run: str) -> Iterator[Frame]:
        self._begin()
        if self._next != ("run", run, b""):
            raise Failure("content", f"the content of run {run} is missing or out of place")
        while (frame := next(self._frames, None)) and frame[0] != "run":
            yield frame
        self._next = frame

    def close(self) -> None:
        if self._stream:
            self._stream.close()


def check_content(
    frames: Iterable[Frame], wanted: dict[str, int], landings: list[Landing], shown: set[str], keys: list[VerifierKey]
) -> tuple[dict[str, str], set[str], set[str], set[str]]:
    """Return the texts that are to be `shown`, those marked withheld, those marked erased, and the commits so marked.

    `wanted` maps each digest to the first record that names it, and is emptied as they are found.
    """
    texts: dict[str, str] = {}
    absent: dict[str, set[str]] = {"withheld": set(), "erased": set()}
    unproven: dict[str, Landing] = {}
    for landing in landings:
        if unproven.setdefault(landing.record["commit"], landing) is not landing:
            raise Failure("lineage", "its commit is that of an earlier landing", landing.record["seq"])
    carried: dict[str, bytes] = {}
    trees: dict[str, bytes] = {}
    new_hasher = sha256().copy  # Quicker than making one.
    for kind, name, body in frames:
        if kind == "text":
            hasher = new_hasher()
            hasher.update(body)
            if hasher.hexdigest() != name:
                raise Failure("content", f"content {name} was changed", wanted.get(name))
            wanted.pop(name, None)
            if name in shown:
                texts[name] = body[SALT_LINE:].decode(errors="replace")
        elif kind in absent and not body:
            wanted.pop(name, None)
            absent[kind].add(name)
        elif kind not in ("tree", "commit") or object_id(kind, body, len(name)) != name:
            raise Failure("content", f"the stored {kind} {name} was changed")
        elif kind == "tree":
            trees[name] = body
        elif name in unproven:
            carried = _check_landing(unproven.pop(name), body, carried | trees, keys)
            trees = {}
    for name, seq in wanted.items():
        raise Failure("content", f"content {name} is missing", seq)
    for name, landing in unproven.items():
        if name not in absent["erased"]:
            raise Failure("lineage", f"git commit {name} is missing", landing.record["seq"])
    return texts, absent["withheld"], absent["erased"] - unproven.keys(), set(unproven)


def _check_signed(body: bytes, keys: list[VerifierKey]) -> None:
    text, signature = split_signature(body)
    try:
        if ssh_signatures.verify(signature, text, "git") not in [key.public for key in keys]:
            raise ValueError("it is by another key than the log's")
    except ValueError as error:
        raise broken("sign_commits", f"the commit lacks the log's signature: {error}") from None


def _check_landing(landing: Landing, body: bytes, trees: dict[str, bytes], keys: list[VerifierKey]) -> dict[str, bytes]:
    """Return the trees that it read, which the next landing may use without storing them again."""
    record, used = landing.record, {}

    def read(name: str) -> bytes:
        if name not in trees:
            raise Failure("lineage", f"git tree {name} is missing")
        used[name] = trees[name]
        return used[name]

    try:
        commit = parse_commit(body)
        if (commit.tree, commit.parents) != (record["tree"], [record["parent"]] if record["parent"] else []):
            raise Failure("lineage", "the commit has another tree or parent than the record")
        named = checkpoint_from_trailer(commit.trailers.get("Checkpoint", ""))
        # --repo relies on the signature and the time, if this landing is ever dropped from the log.
        if (commit.trailers.get("Time"), named.size, named.root) != landing.intent or not signed_by_any(named, keys):
            raise Failure("lineage", "the checkpoint in the commit is not this log's, at its intent")
        for name in ("Agent", "Model"):
            if commit.trailers.get(name, record[name.lower()]) != record[name.lower()]:
                raise Failure("lineage", f"the commit names another {name.lower()} than the record")
        if landing.signed:
            _check_signed(body, keys)
        for file in record["files"]:
            if (file["sha256"] is None) != (file["new"] is None or file["new"]["mode"] == SUBMODULE):
                raise Failure("lineage", f"{file['path']} lacks its SHA-256, or has one and no bytes")
        if (commit.trailers.get("Run"), commit.trailers.get("Task")) != (record["run"], record["task"]):
            raise Failure("lineage", "the commit names another run or task")
        listed = [{"path": file["path"], "old": file["old"], "new": file["new"]} for file in record["files"]]
        if listed != changes(landing.parent_tree, commit.tree, read):
            raise Failure("lineage", "the files listed are not those that the commit changed")
    except Failure as failure:
        failure.seq = record["seq"]
        raise
    return used
