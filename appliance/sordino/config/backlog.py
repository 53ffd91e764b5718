"""A backlog: a folder with one file for each task."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sordino._verify.shapes import NAME_PATTERN
from sordino._verify.text import printable
from sordino.errors import SordinoError

from .plan import Plan, Task, check_graph
from .yamlfile import Document, Place, read_text, read_yaml

PREFIX = "backlog."  # It keeps the ids of backlog tasks apart from those of any plan.
PROPOSED = "proposed"
MAX_FILES = 10_000


@dataclass
class _Files(Document):
    """A plan whose tasks each have their own file. An error points into the file of the task that has it."""

    parts: list[Document] = field(default_factory=list)

    def describe(self, place: Place, message: str) -> str:
        message = message.replace(PREFIX, "")  # Users do not write the prefix.
        if len(place) < 2:
            return f"{self.name}: {message}"
        return self.parts[int(place[1])].describe(place[2:], message)


@dataclass(frozen=True)
class Item:
    task: Task
    document: Document


def read_item(path: Path) -> Item:
    if path.suffix.lower() in (".yaml", ".yml"):
        document = read_yaml(path)
    elif path.suffix.lower() in (".md", ".txt"):
        document = read_text(path)
        text = document.text.strip()
        if re.match(r"--- *\n\s*\w+ *:", text):
            raise document.error((), f"front matter is not read. Put its keys, and `prompt`, in {path.stem}.yaml.")
        title = " ".join(printable(word) for word in text.partition("\n")[0].lstrip("# ").split())
        document.data = {"prompt": text, "title": title[:100] or None}
    else:
        raise SordinoError(f"{path} is not a task file. End its name in .md or .yaml, or move it.")
    if not isinstance(document.data, dict) or "id" in document.data:
        raise document.error(("id",), "write one task's keys, such as `prompt`. The file's name is its id.")
    if not re.fullmatch(NAME_PATTERN, PREFIX + path.stem):
        remedy = f"Rename it, with up to {100 - len(PREFIX)} ASCII letters, digits, dots, dashes and underscores."
        raise SordinoError(f"{path} has a name that cannot be a task's id. {remedy}")
    document.data = document.data | {"id": PREFIX + path.stem}
    task = document.parse(Task)
    if task.kind != "code" or task.when:
        raise document.error(("kind" if task.kind != "code" else "when",), "a backlog's tasks change code. Use a plan.")
    return Item(task.model_copy(update={"needs": [PREFIX + need for need in task.needs]}), document)


def _is_task_file(path: Path) -> bool:
    return not (path.is_dir() or path.name.startswith(".") or path.stem.lower() == "readme")


def read_backlog(folder: Path) -> list[Item]:
    """Return the tasks in the order of their file names. Subfolders, a README and hidden files are skipped."""
    if not folder.is_dir():
        raise SordinoError(f"there is no folder {folder}. Make it, with a .md or .yaml file for each task.")
    paths = [path for path in sorted(folder.iterdir()) if _is_task_file(path)]
    if len(paths) > MAX_FILES:
        raise SordinoError(f"{folder} holds more than {MAX_FILES:,} tasks. Move some that are done.")
    items = list(map(read_item, paths))
    check_graph([item.task for item in items], _Files(str(folder), parts=[item.document for item in items]))
    return items


def plan_of(items: list[Item], states: Mapping[str, str], most: int) -> tuple[Plan, Document] | None:
    """Return a plan of up to `most` open tasks whose needs are done or are in the plan. None if there are none."""
    chosen: dict[str, Item] = {}

    def is_ready(task: Task) -> bool:
        is_open = states[task.id] == "open" and task.id not in chosen
        return is_open and all(states[need] == "done" or need in chosen for need in task.needs)

    while len(chosen) < most:
        ready = [item for item in items if is_ready(item.task)]
        if not ready:
            break
        chosen |= {item.task.id: item for item in ready[: most - len(chosen)]}
    if not chosen:
        return None
    tasks = []
    for item in chosen.values():
        needs = [need for need in item.task.needs if need in chosen]
        tasks.append(item.task.model_copy(update={"needs": needs}))
    return Plan(tasks=tasks), _Files("the backlog", parts=[item.document for item in chosen.values()])
