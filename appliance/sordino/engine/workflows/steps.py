"""One step as a task, but for its id and its place in the graph."""

from sordino._verify.records import Record
from sordino.agents.roles import SHELL
from sordino.config.spelling import write_pattern
from sordino.config.workflow import Step
from sordino.config.yamlfile import Place, Written

from . import scripts
from .inputs import Inputs

_AS_WRITTEN = {"agent", "role", "skills", "kind", "approval", "attempts", "timeout", "changes_tests"}


def _signals(step: Step, place: Place, inputs: Inputs) -> list[Record]:
    signals = []
    for at, signal in enumerate(step.done_when):
        where = (*place, "done_when", at)
        if signal.run:
            signals.append({"run": inputs.assignments(signal.run, where) + signal.run})
        else:
            signals.append({"exists": inputs.fill(write_pattern(str(signal.exists)), where)})
    if step.result:
        signals.append({"exists": write_pattern(step.result)})
    return signals


def as_task(step: Step, place: Place, inputs: Inputs, ends_a_loop: bool) -> Record:
    task, where = step.model_dump(include=_AS_WRITTEN, exclude_unset=True, context=Written()), (*place, step.action)
    if step.title:
        task["title"] = inputs.fill(step.title, (*place, "title"))
    if step.owns is not None:
        task["owns"] = [inputs.fill(write_pattern(pattern), (*place, "owns")) for pattern in step.owns]
    if signals := _signals(step, place, inputs):
        task["done_when"] = signals
    scripted = {"agent": SHELL, "kind": "code" if step.lands else "artifact", "attempts": 1} | task
    if step.run:
        assignments = inputs.assignments(step.run, where)
        if step.lands:
            return scripted | {"prompt": scripts.change(step.run, assignments)}
        return scripted | {"prompt": scripts.check(step.run, assignments, step.allow_failure or ends_a_loop)}
    text = inputs.fill(getattr(step, step.action), where)
    if step.approve:
        return {"approval": {}} | scripted | {"prompt": scripts.approval(text)}
    return task | {"prompt": text} | ({"kind": "plan"} if step.plan else {})
