"""A run's uses of the code graph. Each only advises, so a tree that has no graph says so, and the run goes on."""

import os
import shlex

from sordino._verify.records import Record
from sordino._verify.text import decode_path
from sordino.repo.imports import words
from sordino.repo.imports.graph import Graph, language_of
from sordino.repo.imports.reader import Unmapped

from .context import Built, Run


def _graph(run: Run, built: Built, tree: str) -> tuple[Graph, list[str]]:
    assert run.project.code
    changed = [os.fsdecode(decode_path(file["path"])) for file in built.files]
    return run.project.code.graph(tree, changed), changed


def for_planner(run: Run, tree: str) -> str:
    try:
        return (
            words.hubs(run.project.code.graph(tree), run.project.config.planner.map_bytes // 4)
            if run.project.code
            else ""
        )
    except Unmapped as error:
        return f"There is no code graph: {error}\n"


def for_reviewer(run: Run, built: Built, tree: str) -> str:
    try:
        return words.reach(*_graph(run, built, tree)) if run.project.code else ""
    except Unmapped as error:
        return f"There is no code graph: {error}\n"


def likeliest(run: Run, built: Built, started: Record) -> tuple[list[str] | None, str]:
    """The command to try before a gate's own, and what the gate's output says of that."""
    settings = run.project.config.impact
    if not (settings and built.task and (first := settings.first.get(started["gate"]))):
        return None, ""
    try:
        graph, changed = _graph(run, built, started["tree"])
    except Unmapped as error:
        return None, f"No tests were tried first: {error}\n"
    tests = [path for path in graph.impact(changed).tests if language_of(path) == first.language]
    # Go tests a folder at a time. The dot keeps a name from being taken for an option.
    targets = dict.fromkeys("./" + (os.path.dirname(path) if first.language == "go" else path) for path in tests)
    if not (chosen := list(targets)[: first.most]):
        return None, ""
    return ["/bin/sh", "-c", first.run, "sh", *chosen], f"The likeliest tests first: {shlex.join(chosen)}\n"
