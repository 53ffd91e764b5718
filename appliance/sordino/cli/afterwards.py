"""The commands that stop, mend and repeat a run, and their options."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Jobs, Json, RunName

commands = typer.Typer()
Run = Annotated[str, typer.Argument(metavar="RUN")]


@commands.command()
def stop(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: the one under way.")] = None,
    now: Annotated[bool, typer.Option("--now", help="Also end the attempts under way.")] = False,
    as_json: Json = False,
) -> None:
    """Let a run finish what it has begun, and start nothing more."""
    from .recovery import stop

    stop(run, now, as_json)


@commands.command()
def retry(
    run: Run,
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="Default: all that did not land.")] = None,
    jobs: Jobs = 4,
    as_json: Json = False,
) -> None:
    """Run a failed task and its dependants again."""
    from .run import retry

    raise typer.Exit(retry(run, task, jobs, as_json))


@commands.command()
def inspect(
    run: Run,
    task: Annotated[str, typer.Argument(metavar="TASK")],
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: the last that failed.")] = None,
    as_json: Json = False,
) -> None:
    """Show what a failed attempt wrote."""
    from .recovery import inspect

    inspect(run, task, attempt, as_json)


@commands.command()
def gc(dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list.")] = False, as_json: Json = False) -> None:
    """Remove what ended runs have left behind, and never evidence."""
    from .recovery import gc

    gc(dry_run, as_json)


@commands.command()
def replay(
    run: RunName = None,
    pack: Annotated[Path | None, typer.Option(metavar="FILE", help="Read the run from this pack.")] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Run the agents on the recorded replies.")] = False,
    gates: Annotated[bool, typer.Option("--gates", help="Run the gates on the landed trees.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a request that differs, too.")] = False,
    as_json: Json = False,
) -> None:
    """Check that the scheduler makes every recorded decision again."""
    from .replay import replay

    raise typer.Exit(replay(run, pack, execute, gates, strict, as_json))


@commands.command()
def diff(
    first: Annotated[str, typer.Argument(metavar="RUN_A")],
    second: Annotated[str, typer.Argument(metavar="RUN_B")],
    as_json: Json = False,
) -> None:
    """Show where two runs part."""
    from .replay import diff

    raise typer.Exit(diff(first, second, as_json))


@commands.command()
def feed(
    names: Annotated[list[str] | None, typer.Argument(metavar="[FEED]...", help="Default: all in the profile.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as the log grows.")] = False,
    start: Annotated[int | None, typer.Option("--from", metavar="SEQ", min=0, help="Go on from this record.")] = None,
    as_json: Json = False,
) -> None:
    """Send traces and syslog messages to where the site's profile says."""
    from .feed import feed

    raise typer.Exit(feed(names or [], follow, start, as_json))


@commands.command()
def ship(
    names: Annotated[list[str] | None, typer.Argument(metavar="[SINK]...", help="Default: all in the profile.")] = None,
    as_json: Json = False,
) -> None:
    """Bring the site's sinks up to date, as after an outage."""
    from .sinks import ship

    raise typer.Exit(ship(names or [], as_json))


@commands.command()
def restore(
    sink: Annotated[str, typer.Argument(metavar="SINK")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FOLDER", help="A new folder.")],
    key: Annotated[str, typer.Option(metavar="KEY_OR_FILE", help="The log's public key, or its trust file.")],
    hmac_key: Annotated[str | None, typer.Option(metavar="FILE", help="Covers records past the checkpoint.")] = None,
    since: Annotated[str | None, typer.Option(metavar="OLD", help="A pack or checkpoint that it must extend.")] = None,
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="Hold it against this repository.")] = None,
    before: Annotated[int | None, typer.Option(metavar="N", min=1, help="Leave out segment N and later ones.")] = None,
    as_json: Json = False,
) -> None:
    """Rebuild the evidence from a sink, and verify it."""
    from .sinks import restore

    raise typer.Exit(restore(sink, output, key, hmac_key, since, repo, before, as_json))


@commands.command()
def backup(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FOLDER", help="New, or an earlier backup.")],
    as_json: Json = False,
) -> None:
    """Copy the state folder, and verify the copy. It is safe during runs, and to repeat."""
    from .backup import backup

    backup(output, as_json)


@commands.command()
def repair(
    backups: Annotated[list[Path] | None, typer.Option("--from", metavar="FOLDER", help="A backup to look in.")] = None,
    accept_loss: Annotated[bool, typer.Option("--accept-loss", help="Record what cannot be found as lost.")] = False,
    as_json: Json = False,
) -> None:
    """Put back content that is missing from the state folder, so that packs verify again."""
    from .backup import repair

    raise typer.Exit(repair(backups or [], accept_loss, as_json))
