"""The witness's side. For each log it keeps the latest checkpoint that it cosigned, and that log's key."""

import fcntl
import json
import os
import time
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import TypedDict

from sordino._verify.core.keys import KeyHistory
from sordino._verify.core.lines import parse_record, strict_object
from sordino._verify.core.notes import COSIGNATURE, Checkpoint, Note, VerifierKey, cosigned_text, unb64
from sordino._verify.errors import Failure
from sordino._verify.records import Text, check_shape
from sordino._verify.shapes import has_shape
from sordino.errors import SordinoError
from sordino.home import make_folder, store_file
from sordino.log.keyfile import KeyFile

from .consistency import is_consistent


class _RequestFile(TypedDict):
    checkpoint: Text
    first_key: Text
    rotations: list[Text]
    proofs: dict[str, list[Text]]  # By the earlier size that each starts from.


class Fork(SordinoError):
    """The log's own key has signed a history that does not continue the one that the witness saw."""


class Request:
    """A request to cosign, whose checkpoint is signed by the key that its own rotations lead to."""

    def __init__(self, text: str, name: str) -> None:
        self.text = text
        try:
            body: object = strict_object(text.encode())
            if not has_shape(body, _RequestFile):
                raise ValueError("a field is missing or malformed")
            self.checkpoint = Checkpoint.parse(body["checkpoint"].encode())
            self.history = KeyHistory(body["first_key"])
            for line in body["rotations"]:
                record = parse_record(line.encode()) | {"type": "key.rotated"}
                check_shape(record, None)
                self.history.rotate(record)
            self.history.check(self.checkpoint)
            self.proofs = {int(size): [*map(unb64, proof)] for size, proof in body["proofs"].items()}
        except (ValueError, Failure) as error:
            raise SordinoError(
                f"{name} is not a valid request: {error}. Make it with `sordino witness request`."
            ) from None


class Witness:
    """A witness's key and memory, locked while this is open."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "witness"
        make_folder(self._folder)
        self._lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)  # Or two requests at once could each get a branch of a fork signed.
        path = self._folder / "signing.key"
        if not path.exists():
            store_file(path, bytes(KeyFile.plain()))
        self._file = KeyFile.read(path)
        self.key = VerifierKey(f"witness/{sha256(self._file.public).hexdigest()[:16]}", self._file.public, COSIGNATURE)

    def cosign(self, request: Request, pinned: Sequence[VerifierKey]) -> Note:
        """Return the request's checkpoint with this witness's signature. `pinned` is used only for a log that is new to
        it.
        """
        new = request.checkpoint
        signer = request.history.at(new.size)
        keys = request.history.keys
        path = self._folder / f"{sha256(new.origin.encode()).hexdigest()}.json"
        held = json.loads(path.read_bytes()) if path.exists() else None
        trusted = [VerifierKey.parse(held["key"])] if held else pinned
        if not trusted:
            raise SordinoError(f"this witness has not seen the log {new.origin}. Give its public key with --key, once.")
        if not set(trusted).intersection(keys[: keys.index(signer) + 1]):
            raise SordinoError(
                f"the request is signed by {signer}, which the key that this witness holds does not lead to."
            )
        if held:
            self._require_growth(Checkpoint.parse(held["checkpoint"].encode()), request)
        # Remembered before it is signed. The other way round, a crash would let a fork through.
        store_file(path, json.dumps({"key": str(signer), "checkpoint": bytes(new.note).decode()}).encode())
        now = int(time.time())
        signature = self.key.id + now.to_bytes(8) + self._file.unlock()(cosigned_text(new.note.text, now))
        return Note(new.note.text, (*new.note.signatures, (self.key.name, signature)))

    def _require_growth(self, old: Checkpoint, request: Request) -> None:
        new = request.checkpoint
        if new.size > old.size and old.size not in request.proofs:
            remedy = f"On the appliance, run: sordino witness request --old {old.size}"
            raise SordinoError(f"the request has no proof from the {old.size} records that this witness saw. {remedy}")
        if not is_consistent(old.size, old.root, new.size, new.root, request.proofs.get(old.size, [])):
            kept = self._folder / "refused" / f"{sha256(request.text.encode()).hexdigest()[:16]}.json"
            store_file(kept, request.text.encode())
            raise Fork(
                f"refused: this checkpoint of {new.size} records does not extend the {old.size} that this witness "
                f"saw. The log was rewritten or rolled back, or the request is an old one. It is kept as {kept}."
            )

    def close(self) -> None:
        os.close(self._lock)
