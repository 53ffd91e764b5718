"""`sordino witness`."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from sordino._verify.core.notes import COSIGNATURE
from sordino._verify.io.trust_files import read_checkpoint, read_keys, read_text
from sordino.cli.options import Output, command_group, command_set
from sordino.cli.output import complain, say
from sordino.cli.state import existing_log, save
from sordino.errors import SordinoError
from sordino.home import state_folder
from sordino.log.witness import appliance
from sordino.log.witness.witness import Fork, Request, Witness

app = command_set()
witness = command_group(app, "witness", "Have another machine cosign the log, or cosign for another machine.")


@witness.command("key")
def print_key() -> None:
    """On the witness: print its public key."""
    with closing(Witness(state_folder())) as own:
        say([str(own.key)])


@witness.command()
def request(
    output: Output,
    old: Annotated[
        list[int] | None, typer.Option(min=1, metavar="SIZE", help="A log size that the witness has cosigned.")
    ] = None,
) -> None:
    """On the appliance: write a request to take to the witness."""
    with existing_log(signing=True) as log:
        data, size = appliance.request(log, old or [])
    save(output, data, lambda earlier: b'"first_key"' in earlier)
    say([f"wrote {output}, for {size:,} records. On the witness, run: sordino witness cosign"], sys.stderr)


@witness.command()
def cosign(
    source: Annotated[str, typer.Argument(metavar="REQUEST")],
    output: Output,
    key: Annotated[
        str | None, typer.Option(metavar="KEY_OR_FILE", help="The log's public key, for the first request.")
    ] = None,
) -> int:
    """On the witness: cosign a request, unless it conflicts with what it cosigned before."""
    asked = Request(read_text(source), source)
    with closing(Witness(state_folder())) as own:
        try:
            note = own.cosign(asked, read_keys(key)[0] if key else [])
        except Fork as fork:
            complain(fork)
            return 1
    save(output, bytes(note), lambda earlier: earlier.startswith(asked.checkpoint.origin.encode()))
    say(
        [f"wrote {output}, for {asked.checkpoint.size:,} records. On the appliance, run: sordino witness add"],
        sys.stderr,
    )
    return 0


@witness.command()
def add(
    source: Annotated[str, typer.Argument(metavar="REPLY")],
    witness: Annotated[str, typer.Option(metavar="KEY_OR_FILE", help="The witness's key.")],
) -> None:
    """On the appliance: store a cosignature, which later packs include."""
    cosigned, keys = read_checkpoint(source), read_keys(witness, COSIGNATURE)[0]
    if len(keys) != 1:
        raise SordinoError("give exactly one witness's key.")
    with existing_log() as log:
        appliance.add(log, cosigned, keys[0])
    say([f"Packs now carry the cosignature of {keys[0].name} on {cosigned.size:,} records."], sys.stderr)
