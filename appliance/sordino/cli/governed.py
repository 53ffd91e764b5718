"""The commands about policy and approvals, and their options."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Json, group

commands = typer.Typer()
policy = group("Check a policy, or ask it about a change.")
commands.add_typer(policy, name="policy")

Subject = Annotated[str, typer.Argument(metavar="RUN|FILE", help="A run, or a file that was carried across.")]
Task = Annotated[str | None, typer.Argument(metavar="[TASK]")]
Key = Annotated[Path | None, typer.Option(metavar="SSH_KEY", help="Your private key, or its .pub if an agent has it.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="It is signed, and can never be erased.")]
Change = Annotated[str | None, typer.Option(metavar="DIGEST", help="Decide only if this is still the change.")]
Carried = Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write a file to carry across.")]


@commands.command()
def review(subject: Subject, task: Task = None, output: Carried = None, as_json: Json = False) -> None:
    """Show a change that waits: its diff, gates and lineage."""
    from .approvals import review

    review(subject, task, output, as_json)


@commands.command()
def approve(
    subject: Subject,
    task: Task = None,
    key: Key = None,
    override: Annotated[bool, typer.Option("--override", help="In an emergency, stand in for the approvers.")] = False,
    reason: Reason = None,
    change: Change = None,
    output: Carried = None,
    as_json: Json = False,
) -> None:
    """Approve a pending change by signing it with your SSH key."""
    from .approvals import decide

    decide("override" if override else "approve", subject, task, key, reason, change, output, as_json)


@commands.command()
def confirm(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    task: Annotated[str, typer.Argument(metavar="TASK")],
    change: Change = None,
    as_json: Json = False,
) -> None:
    """Accept a task's changes to the tests, with no key. Only where the policy lists no people."""
    from .approvals import confirm

    confirm("confirm", run, task, change, as_json)


@commands.command()
def reject(
    subject: Subject,
    task: Task = None,
    key: Key = None,
    reason: Reason = None,
    change: Change = None,
    output: Carried = None,
    as_json: Json = False,
) -> None:
    """Reject a pending change, so that its task fails. It takes your SSH key if the policy lists people."""
    from .approvals import decide

    decide("reject", subject, task, key, reason, change, output, as_json)


@commands.command()
def governance(as_json: Json = False) -> None:
    """Print roles, budgets and seats, with what is used."""
    from .policy import governance

    governance(as_json)


@commands.command()
def cards(
    agents: Annotated[list[str] | None, typer.Argument(metavar="[AGENT]...")] = None, as_json: Json = False
) -> None:
    """Print the digests of the agents' cards, for a policy to pin."""
    from .policy import cards

    cards(agents or [], as_json)


@policy.command()
def check(
    written: Annotated[str | None, typer.Argument(metavar="[FILE|NAME]", help="Default: the one in force.")] = None,
    as_json: Json = False,
) -> None:
    """Validate a policy, and print the digest that an auditor pins."""
    from .policy import check

    check(written, as_json)


@policy.command()
def explain(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...")] = None,
    commit: Annotated[str | None, typer.Option(metavar="REV|A..B", help="The change that these commits made.")] = None,
    written: Annotated[str | None, typer.Option("--policy", metavar="FILE|NAME", help="Another policy.")] = None,
    as_json: Json = False,
) -> None:
    """Say which rule decides a change."""
    from .policy import explain

    explain(paths or [], commit, written, as_json)


@policy.command()
def adopt(as_json: Json = False) -> None:
    """Put a change of the site's policy on the record."""
    from .policy import adopt

    adopt(as_json)
