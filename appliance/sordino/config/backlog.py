"""A backlog: a folder with one file for each task."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from sordino._verify.shapes import NAME_PATTERN
from sordino._verify.text import printable
from sordino.errors import SordinoError

from .plan import Plan, Task, check_graph
from .yamlfile import Document, Place, read_text, read_yaml

PREFIX, PROPOSED, MAX_FILES = "backlog.", "proposed", 10_000  # The prefix keeps its ids apart from any plan's.


@dataclass
class _Files(Document):
    """A plan's faults are told by the file of the task that has them."""

    parts: list[Document] = field(default_factory=list)

    def describe(self, place: Place, message: str) -> str:
        message = message.replace(PREFIX, "")  # Nobody writes that.
        return self.parts[int(place[1])].describe(place[2:], message) if len(place) > 1 else f"{self.name}: {message}"


@dataclass(frozen=True)
class Item:
    task: Task
    document: Document


def read_item(path: Path) -> Item:
    if path.suffix.lower() in (".yaml", ".yml"):
        document = read_yaml(path)
    elif path.suffix.lower() in (".md", ".txt"):
        document = read_text(path)
        text = document.text.replace("\r\n", "\n").strip()
        if re.match(r"--- *\n\s*\w+ *:", text):
            raise document.error((), f"front matter is not read. Put its keys, and `prompt`, in {path.stem}.yaml.")
        title = " ".join(printable(word) for word in text.partition("\n")[0].lstrip("# ").split())
        document.data = {"prompt": text, "title": title[:100] or None}
    else:
        raise SordinoError(f"{path} is no task file. End its name in .md or .yaml, or move it.")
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


def read_backlog(folder: Path) -> list[Item]:
    """In the order of their names. Folders inside it, a README and hidden files are left alone."""
    if not folder.is_dir():
        raise SordinoError(f"there is no folder {folder}. Make it, with a .md or .yaml file for each task.")
    paths = [p for p in sorted(folder.iterdir()) if not (p.is_dir() or p.name[0] == "." or p.stem.lower() == "readme")]
    if len(paths) > MAX_FILES:
        raise SordinoError(f"{folder} holds more than {MAX_FILES:,} tasks. Move some that are done.")
    items = list(map(read_item, paths))
    check_graph([item.task for item in items], _Files(str(folder), parts=[item.document for item in items]))
    return items


def plan_of(items: list[Item], states: dict[str, str], most: int) -> tuple[Plan, Document] | None:
    """The first open tasks whose needs are done, or are among them."""
    chosen: dict[str, Item] = {}
    left = [item for item in items if states[item.task.id] == "open"]
    while ready := [item for item in left if all(states[need] == "done" or need in chosen for need in item.task.needs)][
        : most - len(chosen)
    ]:
        chosen |= {item.task.id: item for item in ready}
        left = [item for item in left if item.task.id not in chosen]
    tasks = [
        item.task.model_copy(update={"needs": [n for n in item.task.needs if n in chosen]}) for item in chosen.values()
    ]
    return (
        (Plan(tasks=tasks), _Files("the backlog", parts=[item.document for item in chosen.values()])) if tasks else None
    )
