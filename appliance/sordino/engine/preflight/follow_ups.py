"""Checks what the tasks of a new run take over from earlier runs, and the task that a person steers."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import ValidationError

from sordino.agents.brief import NO_PROMPT
from sordino.agents.interactive import bring, require_chat_form
from sordino.config.plan import Plan, Task
from sordino.config.yamlfile import Document
from sordino.engine.follow_ups.earlier_work import continues_by_itself, review_with_no_reviewer, stored_work
from sordino.engine.follow_ups.takeover import Takeover
from sordino.engine.project import Project
from sordino.engine.project.assignment import Assignment, draft_setup
from sordino.engine.requests import Start
from sordino.errors import SordinoError

CHAT_TASK = "chat"
CHAT_LIMITS = {"attempts": 100, "timeout": 7 * 24 * 3600}  # The most that a task may have.


def chat_task(agent: str | None, message: str | None, title: str | None) -> tuple[Plan, Document]:
    """Return the plan of a new chat."""
    task = {"id": CHAT_TASK, "prompt": message or NO_PROMPT, "title": title, "agent": agent, **CHAT_LIMITS}
    return Plan(tasks=[checked_task(task)]), Document("the chat")


def checked_task(fields: Mapping[str, object]) -> Task:
    """Return a task that has values from the command line. Raises SordinoError, naming the option."""
    try:
        return Task.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        option = {"prompt": "message"}.get(str(problem["loc"][0]), problem["loc"][0])
        raise SordinoError(f"the {option} cannot be used: {problem['msg'].removeprefix('Value error, ')}.") from None


def with_chat_agent(project: Project, request: Start, plan: Plan) -> Plan:
    """Return the plan with the default agent on a chat that names none. A chat is never routed or escalated."""

    def settled(task: Task) -> Task:
        if task.agent or task.id not in request.takeovers or not request.takeovers[task.id].steered:
            return task
        return task.model_copy(update={"agent": project.roles.escalation_order(task.role)[0]})

    return plan.model_copy(update={"tasks": list(map(settled, plan.tasks))}) if request.takeovers else plan


def settle(project: Project, request: Start, assignments: list[Assignment]) -> tuple[dict[str, Takeover], list[str]]:
    """Return what each task does take over, and a note for each whose earlier work cannot be used."""
    settled, notes = {}, []
    for task, record in assignments:
        if task.id not in request.takeovers:
            continue
        takeover, agent = request.takeovers[task.id], record["agent"]
        if takeover.steered == "chat":
            require_chat_form(project.agent(agent))
            if request.bring or takeover.brought is None:
                takeover = replace(takeover, brought=bring(project.agent(agent), request.bring))
        if not (takeover.steered or continues_by_itself(draft_setup(project, [agent]), record, agent)):
            takeover = replace(takeover, earlier=[])
        if obstacle := _obstacle(project, takeover, agent):
            if takeover.steered:
                raise SordinoError(f"the work of task {task.id} cannot be continued, since {obstacle}.")
            notes.append(f"task {task.id} starts clean, since {obstacle}")
            takeover = replace(takeover, earlier=[])
        settled[task.id] = takeover
    return settled, notes


def _obstacle(project: Project, takeover: Takeover, agent: str) -> str | None:
    if not takeover.earlier:
        return None
    work = stored_work(takeover.earlier)
    # A hand edit has the files itself.
    if work and not takeover.edit and project.checkout.git.run("cat-file", "-e", work["tree"], ok=(0, 1))[0]:
        return "git gc has removed its files"
    if review := review_with_no_reviewer(draft_setup(project, [agent]), agent, takeover.earlier):
        return f"every model of the review `{review}` would have written a part of it"
    return None
