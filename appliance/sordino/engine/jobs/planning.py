"""A planning task: what its agent is told, and the tasks that its answer adds to the run."""

from collections.abc import Iterator

from sordino._verify.records import Record
from sordino._verify.text import decode_path
from sordino.agents import planning
from sordino.agents.roles import PLANNER
from sordino.config.plan import Task
from sordino.engine import impact
from sordino.engine.assignment import Part, cast
from sordino.engine.context import Run
from sordino.errors import SordinoError

README_BYTES = 1500


def is_planning(run: Run, task: Task, agent: str) -> bool:
    return task.kind == "plan" or run.agents[agent].adapter == PLANNER


def question(run: Run, task: Task, started: Record, inputs: str) -> str:
    config, store, status = run.project.config, run.store, run.status.tasks[task.id]
    paths = [path.decode(errors="replace") for path in store.paths(started["tree"])]
    hubs = impact.for_planner(run, started["tree"])
    context = f"The repository holds:\n\n{planning.repository_map(paths, config.planner.map_bytes)}"
    context += hubs and f"\n{hubs}"
    if readme := next((name for name in ("README.md", "README.rst", "README.txt", "README") if name in paths), None):
        start = (store.read_within(f"{started['tree']}:{readme}", 1 << 20) or b"")[:README_BYTES]
        context += f"\n{readme} begins:\n\n" + start.decode(errors="ignore").replace("\0", "")
    context += f"\nEarlier steps made these files:\n{inputs}" if inputs else ""
    context += f"\n{similar}\n" if (similar := run.memory.suggestions(started)) else ""
    if run.agents[started["agent"]].adapter != PLANNER:
        context += f"\nSave your answer as {planning.PLAN_FILE} in the current folder. The repository is $SORDINO_REPO."
    read, mistake = run.recorder.content.get, None
    if status.fault and status.fault.cause != "model_failed":
        mistake = planning.mistake(read(status.agent_finished["output"]), status.fault.summary(read))
    denied = run.conduct.policy.get("deny_paths", [])
    return planning.question(task.prompt, run.roles, config.gates, denied, context, mistake)


def read_plan(run: Run, files: list[Record]) -> list[Part]:
    """Raises SordinoError, in words that the model is shown."""
    blobs = (file["new"]["id"] for file in files if decode_path(file["path"]) == planning.PLAN_FILE.encode())
    data = next((run.shelf.store.read_within(blob, planning.MAX_ANSWER) for blob in blobs), None)
    plan, document = planning.read_answer(data)
    return cast(run.project, run.conduct.policy, plan, document, among=list(run.agents))


def additions(run: Run, planner: Task, files: list[Record]) -> Iterator[Part]:
    """Where the run has other tasks of its own, the new ones are named after the step that planned them."""
    prefix = f"{planner.id}." if run.status.started["tasks"] > 1 else ""
    taken = {name.lower() for name, task in list(run.status.tasks.items()) if task.plan["by"] != planner.id}
    for task, record in read_plan(run, files):
        if len(name := prefix + task.id) > 100 or name.lower() in taken:
            raise SordinoError(f"the id `{task.id}` is taken, or too long. Choose another.")
        record |= {"task": name, "by": planner.id, "needs": [planner.id, *(prefix + need for need in record["needs"])]}
        record["from_model"] = True
        record["when"] = [condition | {"task": prefix + condition["task"]} for condition in record["when"]]
        yield Part(task.model_copy(update={"id": name}), record)
