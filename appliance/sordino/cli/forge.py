"""`sordino forge`."""

from typing import Annotated

import typer

from .options import Json, RunName, group

forge = group("Hand a run to Gitea, Forgejo or GitHub.")


@forge.command()
def publish(
    run: RunName = None,
    base: Annotated[str | None, typer.Option(metavar="BRANCH", help="Default: where the run began.")] = None,
    as_json: Json = False,
) -> None:
    """Push a run's work and receipts, and open a pull request with a status."""
    from sordino.server.forges.publish import publish

    from .output import answer
    from .state import existing_log, find_run

    with existing_log() as log:
        facts = publish(log, find_run(log, run), base)
    answer(as_json, facts, [f"pull request {facts['pull']} of {facts['repo']}: {facts['url']}"])


@forge.command()
def receipts(run: RunName = None, as_json: Json = False) -> None:
    """Put a run's receipts in its repository, and print the ref to push."""
    from sordino.evidence.status import RunStatus
    from sordino.server.forges.receipts import carry_receipts

    from .output import answer
    from .state import existing_log, find_run

    with existing_log() as log:
        ref, commit = carry_receipts(log, RunStatus.of(log.view().records_of(find_run(log, run))))
    answer(as_json, {"ref": ref, "commit": commit}, [ref])
