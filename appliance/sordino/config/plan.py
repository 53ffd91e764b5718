"""A plan: tasks, and the dependencies between them."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from .commits import Message, Ticket
from .fields import Command, Line, Name, Pattern, Seconds, Text
from .yamlfile import Document, Model, read_yaml, suggest


class Signal(Model):
    """One item of a task's `done_when`."""

    exists: Pattern | None = None
    run: Command | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.exists is None) == (self.run is None):
            raise ValueError("give either `exists` or `run`")
        return self


class Condition(Model):
    """One item of a task's `when`: a test on the files of an artifact."""

    task: Name
    has: Pattern | None = None
    lacks: Pattern | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.has is None) == (self.lacks is None):
            raise ValueError("give either `has` or `lacks`")
        return self

    @property
    def path(self) -> str:
        """The pattern that the condition tests, whether for presence or for absence."""
        return self.has or self.lacks or ""


class SignOff(Model):
    role: Name | None = None
    count: Annotated[int, Field(ge=1, le=100)] = 1


def _patterns_or_all(value: object) -> object:
    if isinstance(value, str | bool):
        try:
            return ["**"] if TypeAdapter(bool).validate_python(value) else []
        except ValidationError:
            raise ValueError("write true, or a list of patterns such as [tests/test_rates.py]") from None
    return value


# The tests, test settings and scripts that a task is meant to change. `true` stands for all of them.
ChangesTests = Annotated[list[Pattern], Field(max_length=1000), BeforeValidator(_patterns_or_all)]


class Task(Model):
    id: Name
    prompt: Text
    title: Line | None = None
    message: Message | None = None
    ticket: Ticket | None = None
    agent: Name | None = None
    role: Name | None = None
    skills: Annotated[list[Name], Field(max_length=100)] = []
    needs: list[Name] = []
    when: Annotated[list[Condition], Field(max_length=100)] = []
    approval: SignOff | None = None
    owns: Annotated[list[Pattern], Field(min_length=1, max_length=1000)] | None = None
    attempts: Annotated[int, Field(ge=1, le=100)] = 2
    timeout: Seconds = 1800
    kind: Literal["code", "artifact", "plan"] = "code"
    done_when: Annotated[list[Signal], Field(max_length=30)] = []
    changes_tests: ChangesTests = []
    allow_no_change: bool = False
    next_attempt: Literal["continue", "fresh"] | None = None

    @model_validator(mode="after")
    def _only_code_may_be_unchanged(self) -> Self:
        if self.allow_no_change and self.kind != "code":
            raise ValueError("`allow_no_change` is for a task that changes code. Remove it, or remove `kind`")
        return self

    @property
    def after(self) -> list[str]:
        """The tasks that must end first: those in `needs`, and those that `when` names."""
        return list(dict.fromkeys([*self.needs, *(condition.task for condition in self.when)]))

    @property
    def checks(self) -> dict[str, str]:
        """The commands of `done_when`, under the names that they have as gates."""
        return {f"done_when.{index}": signal.run for index, signal in enumerate(self.done_when, 1) if signal.run}


class Plan(Model):
    tasks: Annotated[list[Task], Field(min_length=1)]


def read_plan(path: Path) -> tuple[Plan, Document]:
    document = read_yaml(path)
    return parse_plan(document), document


def parse_plan(document: Document) -> Plan:
    plan = document.parse(Plan)
    check_graph(plan.tasks, document)
    return plan


def check_graph(tasks: Sequence[Task], document: Document) -> None:
    """Raise unless ids are unique, every dependency exists, and there is no cycle."""
    # Ids name receipt files, and an auditor's disk may not tell `a` from `A`.
    first: dict[str, int] = {}
    for index, task in enumerate(tasks):
        earlier = first.setdefault(task.id.lower(), index)
        if earlier != index:
            line = document.lines.get(("tasks", earlier))
            where = f" on line {line}" if line else ""
            message = f"the id `{task.id}` is already used{where}, ignoring letter case. Rename one of them."
            raise document.error(("tasks", index, "id"), message)
    graph = {task.id: task.after for task in tasks}
    artifacts = {task.id for task in tasks if task.kind == "artifact"}
    for index, task in enumerate(tasks):
        for position, condition in enumerate(task.when):
            if condition.task not in artifacts:
                message = f"a condition is on the files of an artifact, and no task `{condition.task}` makes one."
                raise document.error(
                    ("tasks", index, "when", position), f"{message} Name a task with `kind: artifact`."
                )
        for position, need in enumerate(task.needs):
            if need not in graph:
                message = f"`{task.id}` needs `{need}`, which is not a task. {suggest(need, list(graph))}"
                raise document.error(("tasks", index, "needs", position), message)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"these tasks form a cycle: {' needs '.join(cycle[:20])}. Remove one of those `needs`."
        raise document.error(("tasks", first[cycle[0].lower()], "needs"), message) from None
