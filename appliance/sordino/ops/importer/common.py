"""What the converters share: ids, order, roles and agents."""

import re
import unicodedata
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from sordino._verify.records import Record
from sordino.agents.catalog import offered
from sordino.config.yamlfile import suggest

from .source import Entry

_ROLES = {"qa": "tester", "docs": "writer", "developer": "developer", "tester": "tester", "writer": "writer"}
# These mostly think and report, and a task on the repository fails unless it changes a file.
_REPORTING = dict.fromkeys(("analyst", "architect", "manager", "visionary", "vp"), "analyst")
_REPORTING |= dict.fromkeys(("reviewer", "adversary"), "reviewer")


class Names:
    """Makes ids that differ from each other, letter case aside."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, text: str) -> str:
        plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
        name = stem = re.sub(r"[^a-z0-9_]+", "-", plain)[:40].strip("-_") or "step"
        number = 1
        while name in self._taken:
            name = f"{stem}-{(number := number + 1)}"
        self._taken.add(name)
        return name


def in_order(entries: list[Entry], key: str) -> Iterator[tuple[str, Entry]]:
    """Each by its name, after all that it depends on, and otherwise as written."""
    named: dict[str, Entry] = {}
    for entry in entries:
        if named.setdefault(name := entry.required(key), entry) is not entry:
            raise entry.error(key, f"`{name[:80]}` is already used. Rename one of them.")
    graph = {name: entry.texts("depends_on") for name, entry in named.items()}
    for name, need in ((name, need) for name, needs in graph.items() for need in needs if need not in named):
        raise named[name].error("depends_on", f"there is no `{need[:80]}`. {suggest(need, list(named))}")
    sorter, position, ready = TopologicalSorter(graph), {name: at for at, name in enumerate(named)}, list[str]()
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise named[cycle[0]].error("depends_on", f"{', '.join(cycle[:20])} form a cycle. Break it.") from None
    while ready := sorted([*ready, *sorter.get_ready()], key=position.__getitem__, reverse=True):
        sorter.done(name := ready.pop())
        yield name, named[name]


def casting(entry: Entry, key: str, kind: str | None) -> Record:
    """Our role for theirs. Where the step's `kind` is not known, its role decides that too."""
    if not (theirs := entry.text(key).lower()):
        return {}
    reports = theirs in _REPORTING and kind != "code"
    ours = _REPORTING[theirs] if reports else _ROLES.get(theirs, "analyst" if kind == "artifact" else "developer")
    if reports and kind is None:
        entry.lose(key, f"became the role {ours}, and an artifact: remove `kind` if it is to change the repository")
        return {"role": ours, "kind": "artifact"}
    if ours != theirs:
        entry.lose(key, f"`{theirs[:80]}` became the role {ours}")
    return {"role": ours}


def adapter(entry: Entry) -> str | None:
    if (name := entry.text("cli").lower()) in ("", "auto"):
        return None
    if name not in offered():
        entry.lose("cli", f"there is no adapter `{name[:80]}`, so the default agent is used. See: sordino agents")
        return None
    return name
