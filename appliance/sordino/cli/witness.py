"""`sordino witness`."""

import sys
from contextlib import closing
from pathlib import Path

from sordino._verify.core.notes import COSIGNATURE
from sordino._verify.io.trust_files import read_checkpoint, read_keys, read_text
from sordino.errors import SordinoError
from sordino.home import state_folder
from sordino.log.witness import appliance
from sordino.log.witness.witness import Fork, Request, Witness

from .output import complain, say
from .state import existing_log, save


def key() -> None:
    with closing(Witness(state_folder())) as witness:
        say([str(witness.key)])


def request(path: Path, old: list[int]) -> None:
    with existing_log(signing=True) as log:
        data, size = appliance.request(log, old)
    save(path, data, lambda earlier: b'"first_key"' in earlier)
    say([f"wrote {path}, for {size:,} records. On the witness, run: sordino witness cosign"], sys.stderr)


def cosign(source: str, path: Path, pinned: str | None) -> int:
    asked = Request(read_text(source), source)
    with closing(Witness(state_folder())) as witness:
        try:
            note = witness.cosign(asked, read_keys(pinned)[0] if pinned else [])
        except Fork as fork:
            complain(fork)
            return 1
    save(path, bytes(note), lambda earlier: earlier.startswith(asked.checkpoint.origin.encode()))
    say(
        [f"wrote {path}, for {asked.checkpoint.size:,} records. On the appliance, run: sordino witness add"], sys.stderr
    )
    return 0


def add(source: str, witness: str) -> None:
    cosigned, keys = read_checkpoint(source), read_keys(witness, COSIGNATURE)[0]
    if len(keys) != 1:
        raise SordinoError("give exactly one witness's key.")
    with existing_log() as log:
        appliance.add(log, cosigned, keys[0])
    say([f"Packs now carry the cosignature of {keys[0].name} on {cosigned.size:,} records."], sys.stderr)
