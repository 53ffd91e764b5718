"""The commands that only look, and their options."""

from typing import Annotated

import typer

from .options import Json, RunName

commands = typer.Typer()
File = Annotated[str, typer.Argument(metavar="FILE")]


@commands.command()
def live(run: RunName = None) -> None:
    """Watch a run in the terminal: its tasks, output, gates and spending."""
    from .live.command import live

    raise typer.Exit(live(run))


@commands.command()
def log(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: list the runs.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many runs to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List the runs, or show what happened in one."""
    from .show import events, runs

    events(run, follow, as_json) if run is not None or follow else runs(limit, as_json)


@commands.command()
def show(
    run: RunName = None,
    task: Annotated[str | None, typer.Argument(metavar="[TASK]")] = None,
    attempt: Annotated[int | None, typer.Option(min=1, help="Whose conversation. Default: the last.")] = None,
    as_json: Json = False,
) -> None:
    """Show a run's tasks, or one task with its output, gates, conversation and diff."""
    from .show import show

    show(run, task, attempt, as_json)


@commands.command()
def blame(
    file: File,
    committed: Annotated[bool, typer.Option("--committed", help="Leave out uncommitted edits.")] = False,
    as_json: Json = False,
) -> None:
    """Show which agent and model wrote each line."""
    from .provenance import blame

    blame(file, committed, as_json)


@commands.command()
def lineage(
    file: File,
    export: Annotated[str | None, typer.Option(metavar="FORMAT", help="agent-trace or in-toto.")] = None,
    as_json: Json = False,
) -> None:
    """Show a file's history, and the task behind each change."""
    from .provenance import lineage

    lineage(file, export, as_json)


@commands.command()
def similar(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A goal, or a task's prompt.")],
    model: Annotated[str | None, typer.Option(metavar="FOLDER", help="Default: the config's cache.model.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many to list.")] = 5,
    as_json: Json = False,
) -> None:
    """Find this repository's earlier plans and landed changes by meaning."""
    from .similar import similar

    similar(text, model, limit, as_json)


@commands.command()
def cost(
    by: Annotated[str, typer.Option(metavar="WHAT", help="model, agent, task, run, person or day.")] = "model",
    since: Annotated[str | None, typer.Option("--since", "--from", metavar="DAY", help="The first day, UTC.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DAY", help="The last day.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a table for a spreadsheet.")] = False,
    as_json: Json = False,
) -> None:
    """Sum the tokens and the cost of model calls."""
    from .provenance import cost

    cost(by, since, until, as_csv, as_json)
