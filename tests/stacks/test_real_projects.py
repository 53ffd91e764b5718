"""`sordino init`, with no edit, on real projects of every stack."""

import pytest

from developer import developer_of
from harness import ROOT
from parts.real_projects import PROJECTS


@pytest.mark.slow
@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.name)
def test_a_harmless_task_lands_and_a_breaking_one_fails(project, tmp_path):
    with developer_of(project, tmp_path) as developer:
        assert developer.init()
        developer.try_changes()


def test_the_manual_lists_every_project_with_what_was_changed_in_it():
    rows = (ROOT / "docs/stacks.md").read_text().splitlines()
    for project in PROJECTS:
        (row,) = (row for row in rows if row.startswith(f"| {project.name} {project.archive.version} |"))
        assert f"| {project.stack} | {project.archive.registry} |" in row
        assert project.departure in row
