"""What a pull request says. It holds no prompt, reply or output."""

from collections.abc import Iterator

from sordino._verify.report.describe import signers
from sordino._verify.text import printable
from sordino.evidence.status import RunStatus, spend

_MAX_BODY = 60_000  # GitHub takes 65,536 characters.
_MAX_FILES = 20


def tally(status: RunStatus) -> str:
    landed = sum(task.state == "landed" for task in status.tasks.values())
    return f"run {status.started['run']} {status.state(live=False)}: {landed} of {len(status.tasks)} tasks landed"


def _facts(status: RunStatus) -> Iterator[str]:
    started = status.started
    yield f"{tally(status)}; {spend(status.usage)}"
    yield f"by {started['user']}, under the {started['profile']} profile and the policy {started['policy_digest'][:16]}"
    yield f"sandbox: {started['sandbox']['backend']}"
    for name, task in status.tasks.items():
        cause = f" ({task.fault.cause})" if task.fault else ""
        yield from ("", f"{name}: {task.state}{cause}; attempts: {task.attempts}; requests refused: {task.refused}")
        if (landed := task.landed) and landed["parent"]:
            model, files = landed["model"] or "no model", landed["files"]
            yield f"  commit {landed['commit'][:12]} by {landed['agent']} with {model}{signers(landed)}"
            yield f"  gates passed: {', '.join(landed['gates']) or 'none, so nothing checked it'}"
            yield from (f"  {file['path']}" for file in files[:_MAX_FILES])
            yield from [f"  and {len(files) - _MAX_FILES} more"] * (len(files) > _MAX_FILES)


def summary(status: RunStatus) -> str:
    """One indented block, in which no name can become a link, a mention or a command to the forge."""
    block, run = "".join(f"    {printable(line)}\n" for line in _facts(status)), status.started["run"]
    if len(block) > _MAX_BODY:
        block = block[: block.rindex("\n", 0, _MAX_BODY)] + "\n    (the rest is cut)\n"
    proof = f"This text proves nothing. The evidence is: `sordino export {run} -o pack.zip`"
    return f"From Sordino's log:\n\n{block}\n{proof}\n"
