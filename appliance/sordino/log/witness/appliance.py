"""The appliance's side: ask for a cosignature, and keep it for the packs to carry."""

import json
from collections.abc import Iterable

from sordino._verify.core.notes import Checkpoint, VerifierKey, b64
from sordino._verify.core.tree import fold
from sordino._verify.errors import Failure
from sordino._verify.trust import cosigned_name
from sordino.errors import SordinoError
from sordino.home import store_file
from sordino.log.writer import Log

from .consistency import proof_ranges


def request(log: Log, more_sizes: Iterable[int]) -> tuple[bytes, int]:
    """Return a request to cosign, and its size. It has a proof from each size that a witness may hold."""
    with log.locked():
        checkpoint, index = log.checkpoint(), log.view()
        sizes = {*more_sizes, *(Checkpoint.parse(note).size for note in log.cosigned().values())}
        if beyond := [size for size in sizes if size > checkpoint.size]:
            raise SordinoError(
                f"the log has {checkpoint.size} records, not {beyond[0]}. If a witness saw more, it was cut."
            )
        proofs = {
            size: [b64(fold(index.peaks(*part))) for part in proof_ranges(size, checkpoint.size)] for size in sizes
        }
        body = {
            "checkpoint": bytes(checkpoint.note).decode(),
            "first_key": str(log.keys.history.keys[0]),
            "rotations": [line.decode() for line in log.keys.rotations],
            "proofs": proofs,
        }
    return json.dumps(body, indent=1).encode() + b"\n", checkpoint.size


def add(log: Log, cosigned: Checkpoint, witness: VerifierKey) -> None:
    """Check a witness's reply, and store it in the state folder."""
    with log.locked():
        index, name = log.view(), cosigned_name(witness)
        try:
            log.keys.history.check(cosigned)
            cosigned.note.cosigned_at(witness)
        except Failure as failure:
            raise SordinoError(f"{failure}. Give this log's reply, and the key of the witness that made it.") from None
        if cosigned.size > index.size or index.root(cosigned.size) != cosigned.root:
            raise SordinoError("the witness cosigned a history that this log does not have. Keep both, and report it.")
        if (held := log.cosigned().get(name)) and Checkpoint.parse(held).size > cosigned.size:
            raise SordinoError(f"{witness.name} has already cosigned a later checkpoint, which was kept.")
        store_file(log.home / name, bytes(cosigned.note))
