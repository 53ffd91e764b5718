"""A run's project and tasks, as its records and its content give them."""

import os
from collections.abc import Callable
from pathlib import Path

from sordino._verify.content.frames import SALT_LINE
from sordino._verify.records import Record
from sordino._verify.text import decode_path
from sordino.agents.skills import SHIPPED, kept
from sordino.config.plan import Condition, Signal, Task
from sordino.errors import SordinoError
from sordino.log.content import whole_frames

from .project import Project

Text = Callable[[str], str]


def texts(home: Path, records: list[Record]) -> Text:
    """The config and the prompts."""
    run = records[0]["run"]
    wanted = {records[0]["config"], *(record["prompt"] for record in records if record["type"] == "task.planned")}
    frames = whole_frames(home, run, finished=False)
    found = {name: body[SALT_LINE:].decode() for kind, name, body in frames if kind == "text" and name in wanted}
    if wanted - found.keys():
        gone = "was erased, or was withheld from the sink that this folder came from"
        raise SordinoError(f"a prompt or the config of run {run} {gone}, so it cannot go on. Start a new run.")
    return found.__getitem__


def folder_of(started: Record) -> Path:
    if not (folder := Path(os.fsdecode(decode_path(started["repo"])))).is_dir():
        raise SordinoError(f"the repository {folder} is gone. Put it back.")
    return folder


def project_of(records: list[Record], text: Text) -> Project:
    started = records[0]
    project = Project(folder_of(started), text(started["config"]), started["plain"])
    project.add_gates(started["policy"])
    plans = (record for record in records if record["type"] == "task.planned")
    for name, digest in {skill["name"]: skill["digest"] for plan in plans for skill in plan["skills"]}.items():
        skill = kept(digest, project.home) or project.crew.skills.get(name)
        if skill is None or skill.digest != digest:
            raise SordinoError(
                f"the skill `{name}` has changed, and its copy is gone. Put it back, or start a new run."
            )
        project.crew.pinned[name] = skill
    return project


def task_of(planned: Record, text: Text) -> Task:
    checks, exists = {check["name"]: check["run"] for check in planned["checks"]}, iter(planned["exists"])
    commands = (checks.get(f"done_when.{at + 1}") for at in range(len(checks) + len(planned["exists"])))
    same = ("title", "kind", "role", "needs", "owns", "attempts", "timeout", "approval")
    return Task(
        id=planned["task"],
        prompt=text(planned["prompt"]),
        agent=None if planned["routed"] else planned["agent"],
        skills=[
            skill["name"] for skill in planned["skills"] if (SHIPPED / skill["name"]).is_dir()
        ],  # All get the rest.
        when=[Condition(task=c["task"], **{"has" if c["present"] else "lacks": c["path"]}) for c in planned["when"]],
        done_when=[Signal(run=command) if command else Signal(exists=next(exists)) for command in commands],
        changes_tests=planned.get("changes_tests", []),
        **{name: planned[name] for name in same},
    )
