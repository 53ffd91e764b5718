"""Finds work for a backlog: gates that fail on the branch as it is, and notes in its code. No model is asked."""

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from hashlib import sha256

from sordino._verify.records import Record
from sordino._verify.text import printable
from sordino.engine.gates.interface import is_command
from sordino.engine.gates.run import gate_result
from sordino.engine.project import Project
from sordino.engine.project.sandboxes import mount_plan, open_sandboxes, run_plan
from sordino.log.writer import Log
from sordino.repo.refs import read_refs
from sordino.repo.run_directory import new_run_name, scratch_folder
from sordino.repo.workspace import Workspaces
from sordino.sandbox.launcher import Job
from sordino.sandbox.probe import require_isolation

_TAIL, _LONGEST = 3000, 300
# After a comment's mark, so that the word in a string or in prose is not taken for a note.
_NOTE = re.compile(r"(?:^|\s)(?:#|//|/\*|\*|--|<!--|;)\s*((?:TODO|FIXME)\b\W*\w.*)")


def _shown(data: bytes) -> str:
    return "\n".join(map(printable, data.decode(errors="replace").splitlines()))


def failing_gates(project: Project, log: Log) -> Iterator[tuple[str, Record]]:
    """Each gate runs in a sandbox on HEAD, with no door."""
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(log, new_run_name()))
        plan, mounts = run_plan(project, [], {}), mount_plan(project, [], [])
        sandboxes = open_sandboxes(stack, project, plan, mounts, scratch, scratch.name)
        require_isolation(sandboxes.launcher, scratch)
        _, commit, tree = project.checkout.head()
        workspaces = Workspaces(
            sandboxes.repositories.store, scratch, partial(read_refs, project.checkout.git)
        )  # No run keeps them.
        for gate in project.config.gates:
            if not is_command(gate.run):
                continue
            with workspaces.lease(tree, commit) as work:
                outcome = sandboxes.launcher.run(
                    Job(["/bin/sh", "-c", gate.run], work.path, gate.timeout, binds=work.binds())
                )
            if gate_result(outcome) != "passed":
                told = f"`{gate.run}` fails. Mend the cause, and do not weaken the check. Its output ends:"
                prompt = f"{told}\n\n{_shown(outcome.output.last(_TAIL))}\n"
                yield (
                    f"gate-{gate.name[:60]}-{commit[:7]}",
                    {"title": f"Make the gate {gate.name} pass", "prompt": prompt},
                )


def notes(project: Project, skipped: str | None) -> Iterator[tuple[str, Record]]:
    """A note keeps its id when it moves within its file."""
    outside = [f":(exclude,literal){skipped}"] if skipped else []
    found = project.checkout.git.run("grep", "-InzE", "TODO|FIXME", "HEAD", "--", ".", *outside, ok=(0, 1))[1]
    for path, line, text in re.findall(rb"HEAD:([^\0]*)\0(\d+)\0([^\n]*)\n", found):
        if note := _NOTE.search(printable(text[:2000].decode(errors="replace").expandtabs(1).strip())):
            words, name = note[1][:_LONGEST], printable(path.decode(errors="replace"))
            place = f"{shlex.quote(name)}, near line {int(line)}"
            prompt = f"Do what this note asks, and remove it. It is in {place}:\n\n{words}\n"
            yield f"todo-{sha256(path + words.encode()).hexdigest()[:8]}", {"title": words[:100], "prompt": prompt}
