"""The commands and their options."""

import atexit
import gc
import json
import os
import sqlite3
import sys
from pathlib import Path
from typing import Annotated

import typer

from sordino import __version__
from sordino._verify.errors import UsageError
from sordino.errors import SordinoError

from . import afterwards, authoring, governed, groups, serving, watching
from .agents import agents
from .cluster import cluster
from .forge import forge
from .options import Cluster, Goal, Jobs, Json, Keep, Output, RunName
from .overview import Overview
from .wheelhouse import wheelhouse

PlanFile = Annotated[Path | None, typer.Argument(metavar="[PLAN]", help="A plan file.")]
app = typer.Typer(
    no_args_is_help=True,
    cls=Overview,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sordino {__version__}")
        raise typer.Exit


@app.callback()
def sordino(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run coding agents in sandboxes, land only what passes, and prove it offline.

    Start with `sordino init`, and then `sordino -g GOAL`.
    """
    try:
        os.getcwd()
    except FileNotFoundError:
        raise SordinoError("the current folder has been deleted. Change to another.") from None


@app.command()
def init(
    trust: Annotated[bool, typer.Option("--trust", help="Agree to the config's endpoints and mounts.")] = False,
    endpoint: Annotated[str | None, typer.Option(metavar="URL", help="An OpenAI-compatible server.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model to use on that server.")] = None,
    as_json: Json = False,
) -> None:
    """Make the keys, and write sordino.yaml unless there is one."""
    from .init import init

    init(trust, endpoint, model, as_json)


@app.command()
def run(
    plan: PlanFile = None,
    goal: Goal = None,
    jobs: Jobs = 4,
    keep: Keep = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Run a plan, or a goal, and land each task that passes."""
    from .run import run

    raise typer.Exit(run(plan, goal, jobs, keep, as_json))


@app.command()
def plan(
    file: PlanFile = None,
    goal: Goal = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Where to write it.")] = None,
    as_json: Json = False,
) -> None:
    """Have a model plan a goal, or check and draw a plan."""
    from .plan import plan

    raise typer.Exit(plan(file, goal, output, as_json))


@app.command()
def resume(
    run: RunName = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Go on with a run that waits for approval, was stopped or was killed."""
    from .run import resume

    raise typer.Exit(resume(run, as_json))


@app.command()
def status(
    run: RunName = None,
    as_json: Json = False,
) -> None:
    """Show how a run stands, and who wrote each landed file."""
    from .evidence import status

    status(run, as_json)


@app.command()
def export(
    output: Output,
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: the whole log.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first day, in UTC.")] = None,
    end: Annotated[str | None, typer.Option("--until", metavar="DATE", help="The last day.")] = None,
    withhold: Annotated[bool, typer.Option("--no-content", help="Withhold prompts, replies, code and output.")] = False,
    since: Annotated[str | None, typer.Option(metavar="OLD", help="The auditor's earlier checkpoint.")] = None,
    with_secrets: Annotated[bool, typer.Option("--with-secrets", help="Include texts with credentials.")] = False,
    as_json: Json = False,
) -> None:
    """Write an evidence pack for an auditor."""
    from .evidence import export

    raise typer.Exit(export(run, output, (start, end), withhold, since, with_secrets, as_json))


@app.command()
def erase(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    task: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this task's texts.")] = None,
    digest: Annotated[list[str] | None, typer.Option(metavar="HEX", help="Only the text with this digest.")] = None,
    reference: Annotated[str | None, typer.Option(metavar="ID", help="A ticket's id, for the record.")] = None,
    as_json: Json = False,
) -> None:
    """Remove a run's stored prompts, replies, diffs and output, for good."""
    from .evidence import erase

    erase(run, task or [], digest or [], reference, as_json)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check that this machine and repository can run a plan."""
    from .doctor import doctor

    raise typer.Exit(doctor(as_json))


app.add_typer(watching.commands)


@app.command()
def plugins(as_json: Json = False) -> None:
    """List the installed plugins, with their digests."""
    from .plugins import plugins

    plugins(as_json)


app.add_typer(afterwards.commands)
app.add_typer(governed.commands)
app.add_typer(authoring.commands)
app.add_typer(serving.commands)
for _name in ("keys", "witness", "profile", "audit", "verify", "artifact"):
    app.add_typer(getattr(groups, _name), name=_name)
app.add_typer(cluster, name="cluster")
app.add_typer(agents, name="agents")
app.add_typer(forge, name="forge")
app.add_typer(authoring.workflow, name="workflow")
app.add_typer(wheelhouse, name="wheelhouse")


def _refuse(message: str) -> None:
    if "--json" in sys.argv:
        print(json.dumps({"status": "error", "error": message}))
    sys.exit(2)


def main() -> None:
    gc.set_threshold(50_000)  # Importing makes many objects, and no garbage.
    atexit.register(gc.freeze)  # Nor need they be searched for any on the way out.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # It would look through every installed package for some.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed. Its number must not pass to one of our own files.
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    first, *_ = arguments = sys.argv[1:] or ["--help"]
    has_goal = first[:1] == "-" and any(word[:2] == "-g" or word.startswith("--goal") for word in arguments)
    try:
        app(["run", *arguments] if has_goal else None, prog_name="sordino")
    except (SordinoError, UsageError, OSError, sqlite3.Error) as error:
        from .output import complain

        _refuse(complain(error))
    except SystemExit as leaving:
        if hasattr(usage := leaving.__context__, "format_message"):  # Typer has explained it on standard error.
            _refuse(str(usage))
        raise
