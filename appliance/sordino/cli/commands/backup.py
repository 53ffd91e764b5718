"""`sordino backup` and `sordino repair`."""

from pathlib import Path
from typing import Annotated

import typer

from sordino._verify.text import plural
from sordino.cli.options import Json, command_set
from sordino.cli.output import answer
from sordino.cli.state import existing_log
from sordino.errors import SordinoError
from sordino.evidence.damage import find_damage
from sordino.ops import repair as repairing
from sordino.ops.backup import back_up

app = command_set()


@app.command()
def backup(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FOLDER", help="A new folder, or an earlier backup to replace.")
    ],
    as_json: Json = False,
) -> None:
    """Copy the state folder, and verify the copy. You can do this during a run, and repeat it."""
    with existing_log() as log:
        records = back_up(log, output)
    lines = [f"wrote {output}: {plural(records, 'record')}, verified", "It holds the signing key and every prompt."]
    answer(as_json, {"backup": str(output), "records": records, "verified": True}, lines)


def _outcome(loss: repairing.Loss, accept_loss: bool) -> str:
    counts = {"text": len(loss.texts), "commit": len(loss.commits)}
    lost = " and ".join(plural(count, kind) for kind, count in counts.items() if count)
    if loss.in_content and not accept_loss:
        return f"{lost} could not be found, and nothing was changed"
    if loss.receipts:
        receipts = plural(len(loss.receipts), "receipt")
        return f"{receipts} by a retired key can come only from a backup. Packs have their own"
    return f"the loss of {lost} is now recorded" if loss.in_content else "all was put back"


@app.command()
def repair(
    backups: Annotated[list[Path] | None, typer.Option("--from", metavar="FOLDER", help="A backup to look in.")] = None,
    accept_loss: Annotated[bool, typer.Option("--accept-loss", help="Record what cannot be found as lost.")] = False,
    as_json: Json = False,
) -> int:
    """Put back content that is missing from the state folder, so that packs verify again."""
    backups = backups or []
    for folder in backups:
        if not (folder / "content").is_dir():
            raise SordinoError(f"{folder} is not a backup. Name what `sordino backup` or `sordino restore` wrote.")
    with existing_log(signing=True) as log:
        found = [(damage, repairing.repair(log, damage, backups, accept_loss)) for damage in list(find_damage(log))]
    lines = [f"{damage}: {_outcome(loss, accept_loss)}" for damage, loss in found] or ["nothing is missing"]
    undecided = not accept_loss and any(loss.in_content for _, loss in found)
    if undecided:
        lines.append(
            "Name a backup, or a folder restored from a sink, with --from. If there is none, add --accept-loss."
        )
    is_whole = not undecided and not any(loss.receipts for _, loss in found)
    answer(as_json, {"repaired": is_whole, "runs": {damage.run: vars(loss) for damage, loss in found}}, lines)
    return 0 if is_whole else 1
