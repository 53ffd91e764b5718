"""`sordino workflow`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from sordino._verify.records import Record
from sordino.agents.roles import SHELL
from sordino.config.goal import read_goal
from sordino.config.workflow import Workflow
from sordino.config.yamlfile import Written
from sordino.config.yamltext import as_yaml
from sordino.engine.assignment import cast, ladder_of
from sordino.engine.project import Project
from sordino.engine.workflows.catalog import SHIPPED, find_workflow, read_workflow, workflow_files
from sordino.engine.workflows.compiler import Compiled, compile_workflow
from sordino.engine.workflows.inputs import bind
from sordino.errors import SordinoError
from sordino.repo.checkout import Checkout, in_a_repository

from .graph import draw
from .output import Progress, answer, say
from .run import drive, starter
from .state import save

_HEADING = "# Compiled from a workflow. `sordino run` gives your branch what has landed even if a later task fails\n"
_HEADING += "# or waits, so to hold the work back, run it with: sordino run FILE --keep\n"


def _given(goal: str | None, pairs: list[str]) -> dict[str, str]:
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


def _cast(project: Project, policy: Record, compiled: Compiled) -> list[Record]:
    """Only now is it known which agents take their prompt for a script."""
    if project.agent(SHELL).adapter != SHELL:
        raise project.document.error(("agents", SHELL), f"workflows run their commands with `{SHELL}`. Rename this.")
    planned = [part.record for part in cast(project, policy, compiled.plan, compiled.document)]
    for at in compiled.filled:
        if any(project.agent(name).adapter == SHELL for name in ladder_of(planned[at])):
            message = "this step's agent runs its prompt as a script, and no input is put into one. Use a `run` step."
            raise compiled.document.error(("tasks", at, "prompt"), message)
    return planned


def _compile(wanted: str, goal: str | None, pairs: list[str], draft: bool) -> tuple[Workflow, Compiled, list[Record]]:
    project = Project(Path.cwd(), plain=not in_a_repository())
    workflow, document = read_workflow(find_workflow(wanted, project.folder))
    policy = project.policy().rules
    project.add_gates(policy)
    gates = {gate.name: gate.run for gate in project.config.gates}
    values = bind(workflow, document, _given(goal, pairs), gates, project.repository, draft)
    compiled = compile_workflow(workflow, document, values)
    return workflow, compiled, _cast(project, policy, compiled)


def _inputs(workflow: Workflow) -> Iterator[str]:
    for name, each in workflow.declared.items():
        defaults = [f"the gate {each.gate}"] * bool(each.gate) + [each.default] * bool(each.default)
        need = f"default: {', or '.join(map(str, defaults))}" if defaults else "required"
        yield f"  input {name} ({'optional' if each.default == '' and not defaults else need}) {each.description or ''}"


def list_workflows(as_json: bool) -> None:
    found: list[Record] = []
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


def show(wanted: str, goal: str | None, pairs: list[str], output: Path | None, as_json: bool) -> None:
    workflow, compiled, planned = _compile(wanted, goal, pairs, draft=output is None)
    plan = compiled.plan.model_dump(exclude_unset=True, context=Written())
    lines = [compiled.document.name, *filter(None, [workflow.description]), *map(str.rstrip, _inputs(workflow)), ""]
    if output:
        save(output, (_HEADING + as_yaml(plan)).encode(), lambda _: False)
    answer(as_json, plan, [*lines, *draw(planned), *[f"wrote {output}"] * bool(output)])


def run(wanted: str, goal: str | None, pairs: list[str], jobs: int, keep: bool, as_json: bool) -> int:
    workflow, compiled, _ = _compile(wanted, goal, pairs, draft=False)
    stream, deliver = sys.stderr if as_json else sys.stdout, "never" if keep or workflow.keep else "done"
    code, status = drive(starter(compiled.plan, compiled.document, jobs, deliver), stream, as_json)
    made = (Path(status.artifact(task), file) for task, file in compiled.results.items() if status.tasks[task].landed)
    say([f"result: {path}" for path in made], Progress(stream))
    return code
