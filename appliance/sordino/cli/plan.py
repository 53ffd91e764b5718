"""`sordino plan`."""

import sys
from pathlib import Path

from sordino._verify.rules.lifecycle import GOAL
from sordino.agents.planning import PLAN_FILE, read_answer
from sordino.agents.roles import PLANNER
from sordino.config.goal import plan_for
from sordino.config.plan import Plan, read_plan
from sordino.config.yamlfile import Document, Written
from sordino.config.yamltext import as_yaml
from sordino.engine.assignment import cast
from sordino.engine.project import Project
from sordino.engine.scheduler.journal import graph_digest
from sordino.errors import SordinoError
from sordino.repo.checkout import in_a_repository

from .graph import draw
from .output import answer, say
from .run import drive, starter
from .state import save

_HEADING = b"# A model's plan. Edit it, then run it with: sordino run FILE\n"


def _show(plan: Plan, document: Document, as_json: bool, saved: list[str]) -> None:
    project = Project(Path.cwd(), plain=not in_a_repository())
    planned = [part.record for part in cast(project, project.policy().rules, plan, document)]
    answer(
        as_json, plan.model_dump(exclude_unset=True), [*draw(planned), f"task graph {graph_digest(planned)}", *saved]
    )


def plan(file: Path | None, goal: str | None, output: Path | None, as_json: bool) -> int:
    if (file is None) == (goal is None) or (file and output):
        raise SordinoError("give either a plan to draw, or -g GOAL with -o FILE to have one made.")
    if goal is None:
        _show(*read_plan(Path(str(file))), as_json, [])
        return 0
    if output and (output.exists() or output.is_symlink() or not output.parent.is_dir()):
        raise SordinoError(f"{output} exists, or its folder does not. Name a new file.")
    code, status = drive(
        starter(*plan_for(goal, kind="artifact", agent=PLANNER), 1, "never"), sys.stderr, as_json, True
    )
    if code:
        return code
    made, document = read_answer(Path(status.artifact(GOAL), PLAN_FILE).read_bytes())
    text = as_yaml(made.model_dump(exclude_unset=True, context=Written()))
    if output:
        save(output, _HEADING + text.encode(), lambda _: False)
    elif not as_json:
        say(text.splitlines())
    _show(made, document, as_json, [f"wrote {output}"] * bool(output))
    return 0
