"""The commands for writing Sordino's files, and for running workflows. Each imports its work on use."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Goal, Jobs, Json, Keep, Output, group

Wanted = Annotated[str, typer.Argument(metavar="NAME|FILE", help="A workflow's name, or its file.")]
Given = Annotated[list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="One input; repeat for more.")]
workflow = group("List, draw and run workflows.")
backlog = group("Work through a folder of tasks, within a budget.")
Folder = Annotated[Path | None, typer.Option("--folder", metavar="DIR", help="Default: backlog, in the repository.")]
Most = Annotated[int, typer.Option("--max", min=1, metavar="N", help="No more tasks than this.")]
commands = typer.Typer()
commands.add_typer(backlog, name="backlog")


@commands.command("import")
def import_file(file: Annotated[Path, typer.Argument(metavar="FILE")], output: Output, as_json: Json = False) -> None:
    """Convert a Bernstein plan, workflow or bernstein.yaml."""
    from .convert import import_file

    import_file(file, output, as_json)


@commands.command()
def impact(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Committed files or folders.")],
    revision: Annotated[str, typer.Option("--at", metavar="COMMIT", help="The commit to read.")] = "HEAD",
    only_tests: Annotated[bool, typer.Option("--tests", help="Only the tests' paths, the likeliest first.")] = False,
    as_json: Json = False,
) -> None:
    """List the modules and tests that a change to a file may break."""
    from .impact import impact

    impact(files, revision, only_tests, as_json)


@commands.command()
def schema(
    name: Annotated[str, typer.Argument(metavar="NAME", help="config, plan, group, workflow, policy or profile.")],
) -> None:
    """Print the JSON Schema of a kind of file, for an editor."""
    from sordino.config.schemas.generate import MODELS, schema_text
    from sordino.config.yamlfile import suggest
    from sordino.errors import SordinoError

    from .output import say

    if name not in MODELS:
        raise SordinoError(f"there is no schema `{name}`. {suggest(name, list(MODELS))}")
    say(schema_text(name).splitlines())


@workflow.command("list")
def list_workflows(as_json: Json = False) -> None:
    """List the shipped workflows, and this repository's own."""
    from .workflow import list_workflows

    list_workflows(as_json)


@workflow.command()
def show(
    wanted: Wanted,
    goal: Goal = None,
    given: Given = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write its plan.")] = None,
    as_json: Json = False,
) -> None:
    """Check a workflow, and draw the plan that it compiles to."""
    from .workflow import show

    show(wanted, goal, given or [], output, as_json)


@workflow.command()
def run(
    wanted: Wanted, goal: Goal = None, given: Given = None, jobs: Jobs = 4, keep: Keep = False, as_json: Json = False
) -> None:
    """Run a workflow. Your branch moves only if every step ends well."""
    from .workflow import run

    raise typer.Exit(run(wanted, goal, given or [], jobs, keep, as_json))


@backlog.command("list")
def list_backlog(folder: Folder = None, as_json: Json = False) -> None:
    """Show which tasks are open, done or proposed."""
    from .backlog import show

    show(folder, as_json)


@backlog.command("run")
def run_backlog(
    tokens: Annotated[int | None, typer.Option(min=1, max=1 << 50, metavar="N", help="The budget in tokens.")] = None,
    cost: Annotated[str | None, typer.Option(metavar="AMOUNT", help="The budget in money.")] = None,
    most: Most = 100,
    folder: Folder = None,
    jobs: Jobs = 4,
    keep: Keep = False,
    as_json: Json = False,
) -> None:
    """Run the open tasks, in the order of their names."""
    from .backlog import run

    raise typer.Exit(run(folder, tokens, cost, most, jobs, keep, as_json))


@backlog.command()
def propose(most: Most = 20, folder: Folder = None, as_json: Json = False) -> None:
    """Propose tasks for failing gates, and for TODO and FIXME comments."""
    from .backlog import propose

    propose(folder, most, as_json)


@backlog.command()
def accept(
    names: Annotated[list[str], typer.Argument(metavar="ID...")], folder: Folder = None, as_json: Json = False
) -> None:
    """Move proposed tasks into the backlog."""
    from .backlog import accept

    accept(folder, names, as_json)
