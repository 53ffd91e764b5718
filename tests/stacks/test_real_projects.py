"""`sordino init`, with no edit, on real projects of every stack."""

import pytest

from developer import HARMLESS, developer_of
from harness import ROOT, task
from parts.real_projects import PROJECTS

WORKING = [project for project in PROJECTS if not project.failing_gate]
FAILING = [project for project in PROJECTS if project.failing_gate]


@pytest.mark.slow
@pytest.mark.parametrize("project", WORKING, ids=lambda project: project.name)
def test_a_harmless_task_lands_and_a_breaking_one_fails(project, tmp_path):
    with developer_of(project, tmp_path) as developer:
        assert developer.init()
        developer.try_changes()


@pytest.mark.slow
@pytest.mark.parametrize("project", FAILING, ids=lambda project: project.name)
def test_a_known_failure_is_the_one_that_the_manual_reports(project, tmp_path):
    with developer_of(project, tmp_path) as developer:
        developer.init()
        ran = developer.run(task("harmless", HARMLESS, agent="sh"))
        assert (ran.states, ran.json["failing_on_base"]) == ({"harmless": "failed"}, [project.failing_gate]), ran


def test_the_manual_lists_every_project_with_what_was_changed_in_it():
    rows = (ROOT / "docs/stacks.md").read_text().splitlines()
    for project in PROJECTS:
        (row,) = (row for row in rows if row.startswith(f"| {project.name} {project.archive.version} |"))
        assert f"| {project.stack} | {project.archive.registry} |" in row
        assert project.departure in row
        assert ("| Landed | Failed |" in row) == (project in WORKING)
    assert len(PROJECTS) >= 20 and len(WORKING) >= 18
