"""Finds work for a backlog: gates that fail on the current branch, and TODO notes in its code. No model is asked."""

import re
import shlex
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from hashlib import sha256
from typing import TypedDict

from sordino._verify.text import printable
from sordino.engine.context.outcomes import gate_result
from sordino.engine.environments.steps import SetupFailed
from sordino.engine.gates.interface import is_command
from sordino.engine.project import Project
from sordino.engine.project.sandboxes import mount_plan, open_sandboxes, run_plan
from sordino.errors import SordinoError
from sordino.log.colours import without_colours
from sordino.log.writer import Log
from sordino.repo.run_directory import locked_run_directory, new_run_name
from sordino.sandbox.probe import require_isolation

_OUTPUT_BYTES = 3000
_MAX_NOTE = 300
# Only after a comment marker, so that the word in a string or in prose is not taken for a note.
_NOTE = re.compile(r"(?:^|\s)(?:#|//|/\*|\*|--|<!--|;)\s*((?:TODO|FIXME)\b\W*\w.*)")


class Proposal(TypedDict):
    """The keys of a proposed task's file."""

    title: str
    prompt: str


def _printable_lines(data: bytes) -> str:
    return "\n".join(map(printable, without_colours(data).decode(errors="replace").splitlines()))


def failing_gates(project: Project, log: Log) -> Iterator[tuple[str, Proposal]]:
    """Run each gate on HEAD, in a sandbox with no gateway. Yield a task's id and keys for each one that fails."""
    with ExitStack() as stack:
        directory = stack.enter_context(locked_run_directory(log, new_run_name()))
        plan = run_plan(project, [], {})
        mounts = mount_plan(project, [], [])
        sandboxes = open_sandboxes(stack, project, plan, mounts, directory, directory.name)
        require_isolation(sandboxes.launcher, directory)
        _, commit, tree = project.checkout.head()
        for gate in project.config.gates:
            if not is_command(gate.run):
                continue
            try:
                with sandboxes.for_gate(None, gate.name, tree, threading.Event()) as (workspace, job):
                    outcome = workspace.launcher.run(job)
            except SetupFailed:
                raise SordinoError("the gates' environment is not built yet. Run: sordino check") from None
            if gate_result(outcome) != "passed":
                instruction = f"`{gate.run}` fails. Fix the cause, and do not weaken the check. Its output ends:"
                prompt = f"{instruction}\n\n{_printable_lines(outcome.output.last(_OUTPUT_BYTES))}\n"
                name = f"gate-{gate.name[:60]}-{commit[:7]}"
                yield name, {"title": f"Make the gate {gate.name} pass", "prompt": prompt}


def notes(project: Project, skipped: str | None) -> Iterator[tuple[str, Proposal]]:
    """Yield a task's id and keys for each TODO or FIXME comment outside the folder `skipped`.

    A note keeps its id when it moves within its file.
    """
    outside = [f":(exclude,literal){skipped}"] if skipped else []
    found = project.checkout.git.run("grep", "-InzE", "TODO|FIXME", "HEAD", "--", ".", *outside, ok=(0, 1))[1]
    for path, line, text in re.findall(rb"HEAD:([^\0]*)\0(\d+)\0([^\n]*)\n", found):
        if note := _NOTE.search(printable(text[:2000].decode(errors="replace").expandtabs(1).strip())):
            words = note[1][:_MAX_NOTE]
            name = printable(path.decode(errors="replace"))
            place = f"{shlex.quote(name)}, near line {int(line)}"
            prompt = f"Do what this note asks, and remove it. It is in {place}:\n\n{words}\n"
            yield f"todo-{sha256(path + words.encode()).hexdigest()[:8]}", {"title": words[:100], "prompt": prompt}
