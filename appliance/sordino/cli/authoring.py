"""The commands for writing Sordino's files, and for running workflows. Each imports its work on use."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Goal, Jobs, Json, Keep, Output, group

Wanted = Annotated[str, typer.Argument(metavar="NAME|FILE", help="A workflow's name, or its file.")]
Given = Annotated[list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="One input; repeat for more.")]
workflow = group("List, draw and run workflows.")
commands = typer.Typer()


@commands.command("import")
def import_file(file: Annotated[Path, typer.Argument(metavar="FILE")], output: Output, as_json: Json = False) -> None:
    """Convert a Bernstein plan, workflow or bernstein.yaml."""
    from .convert import import_file

    import_file(file, output, as_json)


@commands.command()
def schema(
    name: Annotated[str, typer.Argument(metavar="NAME", help="config, plan, group, workflow, policy or profile.")],
) -> None:
    """Print the JSON Schema of a kind of file, for an editor."""
    from ..errors import SordinoError
    from ..plan.yamlfile import suggest
    from ..schemas.generate import MODELS, schema_text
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
