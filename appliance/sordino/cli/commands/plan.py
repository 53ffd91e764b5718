"""`sordino plan`."""

from pathlib import Path
from typing import Annotated

import typer

from sordino._verify.rules.lifecycle import GOAL
from sordino.agents.planning import PLAN_FILE, read_answer
from sordino.agents.roles import PLANNER
from sordino.cli.narrate import draw_plan
from sordino.cli.options import Goal, Json, PlanFile, command_set
from sordino.cli.output import answer, say
from sordino.cli.running import drive
from sordino.cli.state import save
from sordino.config.goal import plan_for
from sordino.config.plan import Plan, read_plan
from sordino.config.yamlfile import Document, Written
from sordino.config.yamltext import as_yaml
from sordino.engine.project import Project
from sordino.engine.project.assignment import assign_agents
from sordino.engine.requests import Start
from sordino.errors import SordinoError
from sordino.evidence.task_graph import graph_digest
from sordino.evidence.views.status import artifact_folder
from sordino.home import state_folder
from sordino.repo.checkout import in_a_repository

_HEADING = b"# A model's plan. Edit it, then run it with: sordino run FILE\n"
app = command_set()


@app.command()
def plan(
    file: PlanFile = None,
    goal: Goal = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Where to write it.")] = None,
    as_json: Json = False,
) -> int:
    """Ask a model to split a goal into tasks, or check and draw a plan."""
    if goal is not None and file is None:
        return _make(goal, output, as_json)
    if file is None or goal is not None or output:
        raise SordinoError("give either a plan to draw, or -g GOAL with -o FILE to have one made.")
    _draw(*read_plan(file), as_json, saved_to=None)
    return 0


def _make(goal: str, output: Path | None, as_json: bool) -> int:
    if output and (output.exists() or output.is_symlink() or not output.parent.is_dir()):
        raise SordinoError(f"{output} exists, or its folder does not. Name a new file.")
    request = Start(*plan_for(goal, kind="artifact", agent=PLANNER), Path.cwd(), 1, "never")
    code, status = drive(request, as_json, progress_to_stderr=True, json_only_on_failure=True)
    if code:
        return code
    made, document = read_answer((artifact_folder(state_folder(), status.name, GOAL) / PLAN_FILE).read_bytes())
    text = as_yaml(made.model_dump(exclude_unset=True, context=Written()))
    if output:
        save(output, _HEADING + text.encode(), lambda _: False)
    elif not as_json:
        say(text.splitlines())
    _draw(made, document, as_json, output)
    return 0


def _draw(tasks: Plan, document: Document, as_json: bool, saved_to: Path | None) -> None:
    project = Project(Path.cwd(), plain=not in_a_repository())
    planned = [part.record for part in assign_agents(project, project.policy().rules, tasks, document)]
    lines = [*draw_plan(planned), f"task graph {graph_digest(planned)}"]
    if saved_to:
        lines.append(f"wrote {saved_to}")
    answer(as_json, tasks.model_dump(exclude_unset=True), lines)
