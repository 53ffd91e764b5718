"""Checks and repairs a log that is not as its last writer left it: after a crash, a copy or an edit."""

import os
from hashlib import sha256
from pathlib import Path

from sordino._verify.core.lines import MAC_SUFFIX, MAX_LINE, NO_LEAF, Mac
from sordino._verify.core.notes import Checkpoint
from sordino._verify.core.tree import Frontier, leaf_hash
from sordino._verify.errors import Failure
from sordino._verify.records import LogRecoveredBody
from sordino.errors import SordinoError
from sordino.home import store_file

from .keys import Keyring
from .scan import KEYS, labels


class LogDamaged(SordinoError):
    def __init__(self, home: Path, what: str) -> None:
        super().__init__(
            f"the log in {home} is damaged: {what}. Sordino will not add to it. Keep a copy of the folder, "
            "run sordino-verify on it for the details, and restore it from a backup."
        )


def read_checkpoint(home: Path) -> Checkpoint:
    try:
        return Checkpoint.parse((home / "checkpoint").read_bytes())
    except FileNotFoundError:
        raise LogDamaged(home, "its checkpoint is missing") from None
    except Failure as failure:
        raise LogDamaged(home, failure.reason) from None


def _require_signed(home: Path, keys: Keyring, checkpoint: Checkpoint, root: bytes) -> None:
    try:
        keys.history.check(checkpoint)
    except Failure as failure:
        raise LogDamaged(home, failure.reason) from None
    if root != checkpoint.root:
        raise LogDamaged(home, "its records do not give the checkpoint's root")


def with_mac(mac: Mac, previous_leaf: bytes, body: bytes) -> bytes:
    """Return the whole line for a record's body."""
    return b'%s,"mac":"%s"}' % (body, mac.of(previous_leaf, body).encode())


def follows(mac: Mac, previous_leaf: bytes, line: bytes) -> bool:
    """Return whether a line has the MAC that it must have after this leaf."""
    return line == with_mac(mac, previous_leaf, line[:-MAC_SUFFIX])


def recover(home: Path, keys: Keyring) -> LogRecoveredBody | None:
    """Check every record. Move any damage after the checkpoint to a file, and return the record that says so."""
    checkpoint = read_checkpoint(home)
    tree = Frontier()
    leaf = NO_LEAF
    end = 0
    with (home / "log.jsonl").open("r+b") as log:
        while (line := log.readline(MAX_LINE + 1)).endswith(b"\n"):
            if not follows(keys.mac, leaf, line[:-1]):
                break
            leaf = leaf_hash(line[:-1])
            tree.push(leaf)
            end += len(line)
            if KEYS in labels(line):
                keys.follow(line[:-1])
            if tree.size == checkpoint.size:
                _require_signed(home, keys, checkpoint, tree.root())
        if tree.size < checkpoint.size or not checkpoint.size:
            fault = "was changed, or the HMAC key is not this log's" if line else "is missing"
            raise LogDamaged(home, f"record {tree.size} {fault}, and the checkpoint covers {checkpoint.size}")
        log.seek(end)
        if not (tail := log.read()):
            return None
        digest = sha256(tail).hexdigest()
        kept = home / "set-aside" / f"{tree.size}-{digest[:12]}"
        store_file(kept, tail)
        log.truncate(end)
        os.fdatasync(log.fileno())
    return {"type": "log.recovered", "bytes": len(tail), "sha256": digest, "file": f"set-aside/{kept.name}"}
