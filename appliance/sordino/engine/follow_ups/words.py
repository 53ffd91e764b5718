"""The texts that pass from one attempt to the next: why it failed, and what people have said."""

from sordino._verify.model import Fault, TaskStatus
from sordino.evidence.causes import ReadText, describe_fault, fault_output, requested_changes

# Nothing was wrong with the attempt, or what was wrong is in a person's own words.
_NO_FAILURE = ("changes_requested", "discarded", "reopened", "set_aside")


def failure_text(fault: Fault, read: ReadText) -> str | None:
    """Return what the next agent is told of a failure."""
    if fault.cause in _NO_FAILURE:
        return None
    return "\n".join([describe_fault(fault, read), *fault_output(fault, read)])


def peoples_words(task: TaskStatus, read: ReadText) -> str:
    """Return all that people have told a task's agents since its prompt, the oldest first."""
    said = [read(task.plan["follow_up"]).decode(errors="replace")] if "follow_up" in task.plan else []
    said += [requested_changes(each, read) for each in task.decisions() if each["decision"] == "revise"]
    return "\n\n".join(said)
