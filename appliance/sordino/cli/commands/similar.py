"""`sordino similar`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from sordino.agents.similar.index import SimilarWork, SimilarWorkIndex, outcome
from sordino.cli.options import Json, command_set
from sordino.cli.output import answer, confirm
from sordino.cli.state import existing_log
from sordino.config.remotes import path_from
from sordino.engine.project import Project
from sordino.engine.project.run_cache import previous_runs_of
from sordino.errors import SordinoError

app = command_set()


def _lines(works: list[SimilarWork]) -> Iterator[str]:
    for work in works:
        yield f"{work['score'] / 100:.2f}  {work['time'][:10]}  task {work['task']} of run {work['run']}"
        yield from (f"      | {work['prompt']}", f"      {outcome(work)}")
    if not works:
        yield "no earlier plan or landed change of this repository is as similar as `cache.least` asks"


@app.command()
def similar(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A goal, or a task's prompt.")],
    model: Annotated[str | None, typer.Option(metavar="FOLDER", help="Default: the config's cache.model.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many to list.")] = 5,
    as_json: Json = False,
) -> None:
    """Find earlier plans and landed changes in this repository that resemble a text."""
    project = Project(Path.cwd())
    if not text.strip():
        raise SordinoError("the text is empty. Give a goal, or a task's prompt.")
    with existing_log() as log:
        if model is None:
            if (model := project.config.cache.model) is None:
                raise SordinoError(
                    "no embedding model is named. Give --model FOLDER, or `cache.model` in sordino.yaml."
                )
            project.require_trust(log, confirm)
            model = str(path_from(project.folder, model))
        index = SimilarWorkIndex(Path(model), previous_runs_of(log, project))
        works = index.described(index.find(text, int(100 * project.config.cache.least), limit))
    answer(as_json, {"model": index.model, "found": works}, _lines(works))
