"""What the command groups share."""

import os
from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; progress goes to standard error.")]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")]
Goal = Annotated[str | None, typer.Option("--goal", "-g", metavar="TEXT", help="What you want done; - reads it in.")]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, max=1024, help="Agents at work at once.")]
Keep = Annotated[bool, typer.Option("--keep", help="Leave the work on the run's own branch.")]
RunName = Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: the latest.")]


def group(summary: str) -> typer.Typer:
    return typer.Typer(no_args_is_help=True, help=summary, rich_markup_mode=None)


def _use_cluster(address: str | None) -> None:
    if address is not None:
        os.environ["SORDINO_CLUSTER"] = address


Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", callback=_use_cluster, help="A cluster's scheduler, or `none`.")
]
