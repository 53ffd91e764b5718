"""The format of the files in `stacks/`. Each describes one kind of project."""

from functools import cache
from pathlib import Path
from typing import Literal

from sordino.config.yamlfile import Model, read_yaml

_FOLDER = Path(__file__).parent / "stacks"


class Condition(Model):
    """It holds if all of its keys do. One item of a list is enough. Paths are from the project's folder.

    What its first key found, in the order below, is its *match*: a file's name, a key's last word or a group of a
    regular expression.
    """

    text: str | None = None  # A regular expression, to be found in the `key`'s value or else in the `file`.
    key: list[str] = []  # Dotted paths in the `file`, which is JSON or TOML.
    file: list[str] = []  # Patterns of tracked files.
    installed: list[str] = []  # Patterns of paths on the disk, which may start with ~/. The match is the last name.
    module: str | None = None  # A module of the Python that the project's gates would run.
    program: str | None = None  # A program on PATH, in the project's virtual environment or in its node_modules.
    gate: list[str] = []  # Patterns of the gates that earlier stacks have proposed for this folder.
    # The site has a mirror. The gates get a virtual environment, or one that is this folder's own. pre-commit has
    # fetched its hooks.
    fact: Literal["mirror", "environment", "own environment", "hooks"] | None = None
    any: list["Condition"] = []
    all: list["Condition"] = []
    unless: "Condition | None" = None


class Option(Model):
    """One of several alternatives. The first whose condition holds is taken."""

    when: Condition = Condition()


class Value(Option):
    """The value of a variable. Other texts, and the values of later variables, use it as %{name}."""

    value: str = "%{match}"
    paths: bool = False  # The match is a list of paths. The value holds only if git tracks each of them.


class Step(Option):
    run: str
    inputs: list[str]  # Only the patterns that match a tracked file are written.
    outputs: list[str]


class Gate(Option):
    """The gates of one name are alternatives."""

    name: str
    run: str
    junit: str | None = None
    caches: list[str] = []
    needs: Condition = Condition()  # If this does not hold, the user is shown `lacking`.
    lacking: str = ""
    optional: bool = False  # If so, it is also written as a comment only.


class Note(Option):
    text: str


class Stack(Model):
    title: str
    family: str  # A folder has at most one stack of each family. It is also the prefix of a gate whose name is taken.
    rank: int  # The lowest is tried first.
    markers: list[str]  # A project's folder has a tracked file with such a name.
    when: Condition = Condition()
    extends: str | None = None  # The stack whose variables, gates and notes follow these.
    # Where a project may be. "outside tests" passes over folders of tests, and "outermost" also over other projects.
    place: Literal["anywhere", "outside tests", "outermost", "root"] = "outside tests"
    covers: Condition | None = None  # When the folders of its family below it are its parts, and no projects.
    standalone: Condition | None = None  # When it is a project even below one that covers it.
    variables: dict[str, list[Value]] = {}  # A variable with no value that holds is empty.
    setup: list[Step] = []
    generated: str = ""  # A Python module with the version number, which installing writes among the sources.
    gates: list[Gate] = []
    notes: list[Note] = []


def _with_base(stack: Stack, base: Stack) -> Stack:
    joined = {
        "variables": base.variables | stack.variables,
        "generated": base.generated,
        "gates": [*stack.gates, *base.gates],
        "notes": [*stack.notes, *base.notes],
    }
    return stack.model_copy(update=joined)


@cache
def stacks() -> list[Stack]:
    """Return every stack, in the order in which they are tried."""
    written = {path.stem: read_yaml(path).parse(Stack) for path in _FOLDER.glob("*.yaml")}
    whole = [_with_base(stack, written[stack.extends]) if stack.extends else stack for stack in written.values()]
    return sorted(whole, key=lambda stack: stack.rank)
