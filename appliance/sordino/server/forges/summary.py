"""The text of a pull request. It holds no prompt, reply or output."""

from collections.abc import Iterator

from sordino._verify.model import RunStatus
from sordino._verify.records import Landed
from sordino._verify.report.authors import describe_earlier, describe_maker, maker_of
from sordino._verify.report.describe import signers
from sordino._verify.text import printable
from sordino.evidence.task_notes import describe_usage

_MAX_BODY = 60_000  # GitHub takes 65,536 characters.
_MAX_FILES = 20


def tally(status: RunStatus) -> str:
    """Return one line that says how the run ended."""
    landed = len([task for task in status.tasks.values() if task.landed])
    return f"run {status.name} {status.state(live=False)}: {landed} of {len(status.tasks)} tasks landed"


def _commit_lines(landed: Landed) -> Iterator[str]:
    by, files = describe_maker(maker_of(landed)), landed["files"]
    if not (landed["model"] or "steered" in landed):
        by += " with no model"
    yield f"  commit {landed['commit'][:12]} by {by}{signers(landed)}"
    yield from (f"  {words}" for words in describe_earlier(landed))
    yield f"  gates passed: {', '.join(landed['gates']) or 'none, so nothing checked it'}"
    for file in files[:_MAX_FILES]:
        yield f"  {file['path']}"
    if len(files) > _MAX_FILES:
        yield f"  and {len(files) - _MAX_FILES} more"


def _lines(status: RunStatus) -> Iterator[str]:
    started = status.started
    yield f"{tally(status)}; {describe_usage(status.usage)}"
    yield f"by {started['user']}, under the {started['profile']} profile and the policy {started['policy_digest'][:16]}"
    yield f"sandbox: {started['sandbox']['backend']}"
    for name, task in status.tasks.items():
        cause = f" ({task.fault.cause})" if task.fault else ""
        yield ""
        yield f"{name}: {task.ended_state}{cause}; attempts: {len(task.attempts)}; requests refused: {task.refused}"
        if task.landed and task.landed["parent"]:
            yield from _commit_lines(task.landed)


def summary(status: RunStatus) -> str:
    """Return the run's summary as one indented block, where no name can become a link, a mention or a command."""
    block = "".join(f"    {printable(line)}\n" for line in _lines(status))
    if len(block) > _MAX_BODY:
        block = block[: block.rindex("\n", 0, _MAX_BODY)] + "\n    (the rest is cut)\n"
    proof = f"This text proves nothing. The evidence is: `sordino export {status.name} -o pack.zip`"
    return f"From Sordino's log:\n\n{block}\n{proof}\n"
