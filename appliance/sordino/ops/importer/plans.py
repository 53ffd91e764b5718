"""A plan of stages and steps, as a plan of tasks."""

import shlex

from sordino._verify.records import Record
from sordino.config.fields import Command, Line

from .common import Names, adapter, casting, in_order
from .source import Entry, fitting

_MODEL = {"model": "an endpoint has one model. Give a role its endpoint under `roles` in sordino.yaml"}
_ELSEWHERE = {"max_agents": "use --jobs", "budget": "set `budgets` in a policy"}


def _signal(entry: Entry) -> Record | None:
    kind = entry.text("type")
    if kind in ("path_exists", "glob_exists"):
        pattern = entry.pattern(entry.text("path") or entry.text("value"), "path")
        return {"exists": pattern} if pattern else None
    command = (entry.text("command") or entry.text("value")) if kind == "test_passes" else None
    if kind == "file_contains":
        path, text = entry.text("path"), entry.text("contains")
        if not (path and text):
            path, _, text = entry.text("value").partition(" :: ")
        # grep would take each line of a longer text as enough by itself.
        command = shlex.join(["grep", "-qF", "-e", text, "--", path]) if text and "\n" not in text else None
    return fitting(Command, command) and {"run": command}


def _signals(step: Entry) -> list[Record]:
    signals = []
    for entry in step.entries("completion_signals"):
        if signal := _signal(entry):
            signals.append(signal)
        else:
            entry.lose(None, f"this `{entry.text('type')[:80]}` check is NOT MADE. Write it under `done_when`")
    return signals


def _owns(step: Entry) -> list[str]:
    patterns = [step.pattern(path, "files", at) for at, path in enumerate(step.texts("files"))]
    if None in patterns:
        step.lose("files", "not carried over: one is not a path from the repository's root")
    return [] if None in patterns else list(filter(None, patterns))


def _task(step: Entry, title: str, context: list[str]) -> Record:
    spec, signals = step.entry("artifact_spec"), _signals(step)
    parts, task = [title, step.text("description")], dict[str, object]()
    if spec.data and spec.text("kind") != "code_diff":
        task["kind"] = kind = "artifact"
        step.source.noted.append(step.source.loss(spec.place, "it is made and checked outside the repository"))
        if path := spec.pattern(written := spec.text("output_path"), "output_path"):
            signals.append({"exists": path})
        elif written:
            spec.lose("output_path", "not carried over: Sordino does not take this value")
    elif owns := _owns(step):
        task["owns"], kind = owns, "code"
    else:
        kind = "code" if signals or spec.data else ""
    step.explain(_MODEL)
    task = casting(step, "role", kind or None) | task | {"prompt": "\n\n".join(filter(None, [*parts, *context]))}
    return task | ({"done_when": signals} if signals else {})


def _listed(heading: str, items: list[str]) -> str:
    return heading + "".join(f"\n- {item}" for item in items) if items else ""


def _about(entry: Entry, noun: str) -> str:
    told = ": ".join(filter(None, [entry.text("name"), entry.text("description")]))
    return told and f"This task is one part of the {noun} {told}"


def convert_plan(top: Entry) -> Record:
    rules = [_listed("Constraints:", top.texts("constraints")), _listed("Read first:", top.texts("context_files"))]
    names, tasks, ends, last, default = Names(), [], dict[str, list[str]](), list[str](), adapter(top)
    top.explain(_MODEL | _ELSEWHERE)
    for name, stage in in_order(top.entries("stages"), "name"):
        needs = [task for need in stage.texts("depends_on") for task in ends[need]]
        needs, ids = last if stage.data.get("depends_on") is None else list(dict.fromkeys(needs)), []
        context = [_about(top, "plan"), _about(stage, "stage") if stage.text("description") else "", *rules]
        for step in stage.entries("steps"):
            title = step.text("title") or step.text("goal") or step.required("title")
            task = {"id": names.new(title), "title": fitting(Line, " ".join(title.split())[:200]), "needs": needs}
            task |= {"agent": adapter(step) or default} | _task(step, title, context)
            tasks.append({key: value for key, value in task.items() if value})
            ids.append(task["id"])
        last = ends[name] = ids or needs
    if not tasks:
        raise top.error("stages", "the plan has no steps. Add one.")
    return {"tasks": tasks}
