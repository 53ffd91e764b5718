"""Turns one step of a workflow into a task."""

from sordino._verify.core.lines import JsonObject
from sordino.agents.roles import SHELL
from sordino.config.spelling import write_pattern
from sordino.config.workflow import Step
from sordino.config.yamlfile import Place, Written

from . import scripts
from .inputs import Inputs

_AS_WRITTEN = {
    "agent",
    "role",
    "skills",
    "kind",
    "approval",
    "attempts",
    "timeout",
    "changes_tests",
    "allow_no_change",
    "next_attempt",
}


def _signals(step: Step, place: Place, inputs: Inputs) -> list[JsonObject]:
    """Return the step's `done_when`, with its inputs filled in."""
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


def as_task(step: Step, place: Place, inputs: Inputs, ends_a_loop: bool) -> JsonObject:
    """Return a step as a plan's task, without its `id`, `needs` and `when`."""
    task = step.model_dump(include=_AS_WRITTEN, exclude_unset=True, context=Written())
    where = (*place, step.action)
    if step.title:
        task["title"] = inputs.fill(step.title, (*place, "title"))
    if step.message:
        task["message"] = inputs.fill(step.message, (*place, "message"))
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
    task["prompt"] = text
    if step.plan:
        task["kind"] = "plan"
    return task
