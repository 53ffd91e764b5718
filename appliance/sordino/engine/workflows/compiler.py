"""Turns a workflow into a plan. Loops are unrolled, so the scheduler needs to know nothing of workflows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sordino._verify.core.lines import JsonObject
from sordino.agents.roles import SHELL
from sordino.config.plan import Plan, parse_plan
from sordino.config.workflow import TEST, Loop, OuterStep, Step, Workflow
from sordino.config.yamlfile import MAX_BYTES, Document, Place, suggest

from . import scripts
from .inputs import Inputs
from .steps import as_task

MAX_TASKS = 1000


@dataclass
class CompiledDocument(Document):
    """The compiled plan as a document. It reports an error at the line of the step that the task came from."""

    steps: list[tuple[Step, Place]] = field(default_factory=list)

    def describe(self, place: Place, message: str) -> str:
        if len(place) < 2:
            return super().describe(("steps",), message)
        step, origin = self.steps[int(place[1])]
        return super().describe((*origin, *(step.action if key == "prompt" else key for key in place[2:])), message)


@dataclass(frozen=True)
class Compiled:
    """A workflow as a plan."""

    plan: Plan
    document: CompiledDocument
    results: dict[str, str]  # For a task, the file of its artifact that the user is pointed to.
    filled: list[int]  # The tasks whose prompt holds an input's text as it was given.


@dataclass(frozen=True)
class _Scope:
    """Where steps are being added: the workflow itself, or one round of a loop."""

    seen: dict[str, tuple[Step, str]]  # The steps that can be named, each with its last task.
    start: list[str] = field(default_factory=list)
    when: list[JsonObject] = field(default_factory=list)
    suffix: str = ""
    until: str | None = None  # The command whose outcome ends the loop, and which may therefore fail.


def _walk(steps: Sequence[Step], place: Place = ("steps",)) -> Iterator[tuple[Step, Place]]:
    """Yield every step with its place in the file, including the steps inside loops."""
    for at, step in enumerate(steps):
        yield step, (*place, at)
        if isinstance(step, OuterStep) and step.loop:
            yield from _walk(step.loop.steps, (*place, at, "loop", "steps"))


def _opposite(condition: JsonObject) -> JsonObject:
    """Return the negation of a condition."""
    return {{"has": "lacks", "lacks": "has"}.get(key, key): value for key, value in condition.items()}


class _Compiler:
    def __init__(self, workflow: Workflow, source: Document, values: Mapping[str, str]) -> None:
        self._source = source
        self._inputs = Inputs(workflow.declared, values, source)
        self.tasks: list[JsonObject] = []
        self.origins = CompiledDocument(source.name, source.text, {"tasks": self.tasks}, source.lines)
        self.filled: list[int] = []
        self._size = 0
        self._places: dict[str, Place] = {}
        first: dict[str, Place] = {}
        for step, place in _walk(workflow.steps):
            self._places[step.id] = place
            earlier = first.setdefault(step.id.lower(), place)
            if earlier != place:
                where = f"on line {source.lines.get(earlier, 1)}, ignoring letter case"
                raise source.error((*place, "id"), f"the id `{step.id}` is already used {where}. Rename one of them.")

    def _find(self, name: str, scope: _Scope, place: Place) -> tuple[Step, str]:
        """Return the step with this name and its last task. Raises if it cannot be named from here."""
        if name in scope.seen:
            return scope.seen[name]
        if (other := self._places.get(name)) is None:
            raise self._source.error(place, f"there is no step `{name}`. {suggest(name, list(self._places))}")
        if "loop" in other and other[:3] != place[:3]:
            raise self._source.error(place, f"`{name}` is inside a loop. From outside, only the loop can be needed.")
        raise self._source.error(place, f"`{name}` does not end before this step. Name a step above this one.")

    def _condition(self, written: str, scope: _Scope, place: Place) -> JsonObject:
        """Return a step's `when` as a task's condition."""
        found = re.fullmatch(TEST, written)
        assert found
        name, outcome, verb, pattern = found.groups()
        step, task = self._find(name, scope, place)
        if outcome and not step.is_check:
            remedy = f"For `kind: artifact`, write `{name} has FILE`."
            raise self._source.error(place, f"only a `run` step with no `lands` passes or fails. {remedy}")
        if outcome == scripts.FAILED and not (step.allow_failure or name == scope.until):
            raise self._source.error(place, f"the run ends if `{name}` fails. Give it `allow_failure: true`.")
        if not step.makes_files:
            raise self._source.error(place, f"`{name}` makes no files to test. Name a step with `kind: artifact`.")
        return {"task": task, verb or "has": pattern or outcome}

    def _add(self, task: JsonObject, step: Step, place: Place) -> None:
        self._size += len(task["prompt"].encode())
        if len(self.tasks) == MAX_TASKS or self._size > MAX_BYTES:
            limits = f"{MAX_TASKS:,} tasks or {MAX_BYTES >> 20} MiB"
            raise self._source.error(
                place, f"with its loops expanded, the workflow exceeds {limits} here. Lower a loop's `max`."
            )
        if self._inputs.named_in(step.prompt or step.plan or ""):
            self.filled.append(len(self.tasks))
        self.tasks.append({key: value for key, value in task.items() if value != [] or key == "owns"})
        self.origins.steps.append((step, place))

    def _last_tasks(self) -> list[str]:
        """Return the tasks that no other task needs yet. A task that needs these comes after all tasks."""
        needed = {need for task in self.tasks for need in task.get("needs", ())}
        return [task["id"] for task in self.tasks if task["id"] not in needed]

    def step(self, step: Step, place: Place, scope: _Scope, previous: list[str]) -> str:
        """Add the tasks of a step, and return the name of its last task."""
        named = (self._find(name, scope, (*place, "needs", at))[1] for at, name in enumerate(step.needs or ()))
        needs = previous if step.needs is None else [*scope.start, *named]
        if step.approve:  # Otherwise a change that the approver never saw could land at the same time.
            needs = self._last_tasks()
        when = [self._condition(each, scope, (*place, "when", at)) for at, each in enumerate(step.when)] + scope.when
        if isinstance(step, OuterStep) and step.loop:
            name = self._loop(step, step.loop, place, _Scope(scope.seen, needs, when))
        else:
            name = step.id + scope.suffix
            task = as_task(step, place, self._inputs, step.id == scope.until)
            self._add({"id": name, "needs": list(dict.fromkeys(needs)), "when": when, **task}, step, place)
        scope.seen[step.id] = (step, name)
        return name

    def _loop(self, outer: Step, loop: Loop, place: Place, outer_scope: _Scope) -> str:
        """Add every round of a loop, and return the task that fails if the rounds run out.

        Each task runs only if `until` was false when it was last tested. No condition is true of an omitted task.
        """
        inside = (*place, "loop")
        tested, verb, *_ = loop.until.split()
        until = tested if verb in (scripts.PASSED, scripts.FAILED) else None
        names = [step.id for step in loop.steps]
        if tested not in names:
            message = f"`until` tests a step of this loop, and it has no `{tested}`. {suggest(tested, names)}"
            raise self._source.error((*inside, "until"), message)
        last = names.index(tested)
        if loop.steps[last].when:  # Omitted, it would end the loop as if all were well.
            raise self._source.error((*inside, "steps", last, "when"), f"`until` tests `{tested}`. Remove its `when`.")
        if loop.max == 1 and names[last + 1 :]:
            raise self._source.error((*inside, "max"), f"in one round, `{names[last + 1]}` never runs. Raise `max`.")
        start, when = outer_scope.start, outer_scope.when
        for number in range(1, loop.max + 1):
            seen = dict(outer_scope.seen)
            added: list[str] = []
            steps = loop.steps[: last + 1] if number == loop.max else loop.steps
            for at, step in enumerate(steps):
                scope = _Scope(seen, start, when, f".{number}", until)
                added.append(self.step(step, (*inside, "steps", at), scope, added[-1:] or start))
                if at == last:
                    when = [_opposite(self._condition(loop.until, scope, (*inside, "until")))]
            start = added
        name = f"{outer.id}.ran-out"
        rounds = "1 round" if loop.max == 1 else f"{loop.max} rounds"
        script = scripts.failure(f"The loop `{outer.id}` ran out: after {rounds}, `{loop.until}` does not hold.")
        task = {"id": name, "needs": start, "when": when, "agent": SHELL, "kind": "artifact", "attempts": 1}
        self._add(task | {"prompt": script}, outer, place)
        return name


def compile_workflow(workflow: Workflow, source: Document, values: Mapping[str, str]) -> Compiled:
    """Return the plan for a workflow with these input values."""
    compiler = _Compiler(workflow, source, values)
    scope = _Scope({})
    previous: list[str] = []
    for at, step in enumerate(workflow.steps):
        previous = [compiler.step(step, ("steps", at), scope, previous)]
    origins = compiler.origins
    made = zip(compiler.tasks, origins.steps, strict=True)
    results = {task["id"]: step.result for task, (step, _) in made if step.result}
    return Compiled(parse_plan(origins), origins, results, compiler.filled)
