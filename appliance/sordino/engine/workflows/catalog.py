"""Finds workflows by name: the shipped ones, and the repository's own."""

import os
from pathlib import Path

from sordino.config.workflow import Workflow
from sordino.config.yamlfile import Document, read_yaml, suggest
from sordino.errors import SordinoError

SHIPPED = Path(__file__).with_name("shipped")
OWN = ".sordino/workflows"


def workflow_files(root: Path) -> list[Path]:
    """Return the files of the shipped workflows, and then those of the repository."""
    own = (path for path in (root / OWN).glob("*") if path.suffix in (".yaml", ".yml"))
    return [*sorted(SHIPPED.glob("*.yaml")), *sorted(own)]


def find_workflow(wanted: str, root: Path) -> Path:
    """Return the file of the workflow with this name. Anything else is taken as a path."""
    files = workflow_files(root)
    named = [path for path in files if path.stem == wanted]
    if len(named) > 1:  # Otherwise a cloned repository could replace a workflow that the user trusts.
        raise SordinoError(f"{named[0]} and {named[1]} are both named `{wanted}`. Rename one, or give its path.")
    if not (named or os.path.lexists(wanted) or "/" in wanted or "." in wanted):
        raise SordinoError(f"there is no workflow `{wanted}`. {suggest(wanted, [path.stem for path in files])}")
    return named[0] if named else Path(wanted)


def read_workflow(path: Path) -> tuple[Workflow, Document]:
    document = read_yaml(path)
    return document.parse(Workflow), document
