"""`sordino workflow`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from sordino._verify.core.lines import JsonObject
from sordino._verify.records import Deliver, Policy, TaskPlannedBody
from sordino.agents.roles import SHELL
from sordino.cli.narrate import draw_plan
from sordino.cli.options import Goal, Jobs, Json, Keep, Ticket, command_group, command_set
from sordino.cli.output import Progress, answer, say
from sordino.cli.running import drive
from sordino.cli.state import save
from sordino.config.goal import read_goal
from sordino.config.workflow import Workflow
from sordino.config.yamlfile import Written
from sordino.config.yamltext import as_yaml
from sordino.engine.project import Project
from sordino.engine.project.assignment import agents_in_order, assign_agents
from sordino.engine.requests import Start
from sordino.engine.workflows.catalog import SHIPPED, find_workflow, read_workflow, workflow_files
from sordino.engine.workflows.compiler import Compiled, compile_workflow
from sordino.engine.workflows.inputs import bind
from sordino.errors import SordinoError
from sordino.evidence.views.status import artifact_folder
from sordino.home import state_folder
from sordino.repo.checkout import Checkout, in_a_repository

app = command_set()
workflows = command_group(app, "workflow", "List, draw and run workflows.")
Wanted = Annotated[str, typer.Argument(metavar="NAME|FILE", help="A workflow's name, or its file.")]
Given = Annotated[list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="One input; repeat for more.")]


_HEADING = "# Compiled from a workflow. `sordino run` gives your branch what has landed even if a later task fails\n"
_HEADING += "# or waits, so to hold the work back, run it with: sordino run FILE --keep\n"


def _given(goal: str | None, pairs: list[str]) -> dict[str, str]:
    """Return the inputs from the command line, by name."""
    given = {} if goal is None else {"goal": read_goal(goal)}
    for pair in pairs:
        try:
            name, equals, value = os.fsencode(pair).decode().partition("=")
        except UnicodeDecodeError:
            raise SordinoError("an --input is not UTF-8 text. Give it as UTF-8.") from None
        if not equals or name in given:
            raise SordinoError(f"give each input once, as --input NAME=VALUE. `{name[:80]}` is not.")
        given[name] = value
    return given


def _assign_agents(project: Project, policy: Policy, compiled: Compiled) -> list[TaskPlannedBody]:
    """Give each task its agents, and refuse an input in a prompt that would be run as a script."""
    if project.agent(SHELL).adapter != SHELL:
        raise project.document.error(("agents", SHELL), f"workflows run their commands with `{SHELL}`. Rename this.")
    planned = [part.record for part in assign_agents(project, policy, compiled.plan, compiled.document)]
    for at in compiled.filled:
        if any(project.agent(name).adapter == SHELL for name in agents_in_order(planned[at])):
            message = "this step's agent runs its prompt as a script, and no input is put into one. Use a `run` step."
            raise compiled.document.error(("tasks", at, "prompt"), message)
    return planned


def _compile(
    wanted: str, goal: str | None, pairs: list[str], draft: bool
) -> tuple[Workflow, Compiled, list[TaskPlannedBody]]:
    project = Project(Path.cwd(), plain=not in_a_repository())
    workflow, document = read_workflow(find_workflow(wanted, project.folder))
    policy = project.policy().rules
    project.add_gates(policy)
    gates = {gate.name: gate.run for gate in project.config.gates}
    values = bind(workflow, document, _given(goal, pairs), gates, project.repository, draft)
    compiled = compile_workflow(workflow, document, values)
    return workflow, compiled, _assign_agents(project, policy, compiled)


def _inputs(workflow: Workflow) -> Iterator[str]:
    for name, each in workflow.declared.items():
        defaults = [f"the gate {each.gate}"] if each.gate else []
        if each.default:
            defaults.append(str(each.default))
        need = "optional" if each.default == "" else "required"
        if defaults:
            need = f"default: {', or '.join(defaults)}"
        yield f"  input {name} ({need}) {each.description or ''}"


@workflows.command("list")
def list_workflows(as_json: Json = False) -> None:
    """List the shipped workflows, and this repository's own."""
    found: list[JsonObject] = []
    for path in workflow_files(Checkout(Path.cwd()).root if in_a_repository() else Path.cwd()):
        facts = {"name": path.stem, "file": str(path), "shipped": path.parent == SHIPPED}
        try:
            workflow = read_workflow(path)[0]
            inputs = {name: each.model_dump() for name, each in workflow.declared.items()}
            found.append(facts | {"description": workflow.description, "inputs": inputs, "error": None})
        except SordinoError as error:
            found.append(facts | {"description": None, "inputs": {}, "error": str(error).split("\n")[0]})
    width = max(len(each["name"]) for each in found)
    lines = (f"{each['name']:<{width}}  {each['error'] or each['description'] or ''}".rstrip() for each in found)
    answer(as_json, {"workflows": found}, lines)


@workflows.command()
def show(
    wanted: Wanted,
    goal: Goal = None,
    given: Given = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write its plan.")] = None,
    as_json: Json = False,
) -> None:
    """Check a workflow, and draw the plan that it compiles to."""
    workflow, compiled, planned = _compile(wanted, goal, given or [], draft=output is None)
    plan = compiled.plan.model_dump(exclude_unset=True, context=Written())
    lines = [compiled.document.name, *filter(None, [workflow.description]), *map(str.rstrip, _inputs(workflow)), ""]
    lines += draw_plan(planned)
    if output:
        save(output, (_HEADING + as_yaml(plan)).encode(), lambda _: False)
        lines.append(f"wrote {output}")
    answer(as_json, plan, lines)


@workflows.command()
def run(
    wanted: Wanted,
    goal: Goal = None,
    given: Given = None,
    jobs: Jobs = 4,
    keep: Keep = False,
    ticket: Ticket = None,
    as_json: Json = False,
) -> int:
    """Run a workflow. Your branch moves only if every step succeeds."""
    workflow, compiled, _ = _compile(wanted, goal, given or [], draft=False)
    deliver: Deliver = "never" if keep or workflow.keep else "done"
    request = Start(compiled.plan, compiled.document, Path.cwd(), jobs, deliver, ticket=ticket)
    code, status = drive(request, as_json)
    for task, file in compiled.results.items():
        if status.tasks[task].landed:
            path = artifact_folder(state_folder(), status.name, task) / file
            say([f"result: {path}"], Progress(sys.stderr if as_json else sys.stdout))
    return code
