"""A workflow of nodes, as one of steps."""

import re
from typing import Annotated

from pydantic import Field

from sordino._verify.records import Record
from sordino.config.fields import Line, Seconds
from sordino.config.workflow import MAX_ROUNDS, InputName
from sordino.engine.workflows.inputs import PLACEHOLDER, variable

from .common import Names, adapter, casting, in_order
from .source import Entry, fitting

_Rounds = Annotated[int, Field(ge=1, le=MAX_ROUNDS)]
_IN_A_COMMAND = re.compile(r"""\\.|['"]|(?<!\$)\{(\w+)\}""")


def _inputs(top: Entry) -> dict[str, Record]:
    inputs: dict[str, Record] = {"goal": {"default": ""}}
    for param in top.entries("params"):
        if (name := fitting(InputName, param.required("name"))) is None:
            raise param.error("name", "an input's name has lower-case letters, digits and underscores. Rename it.")
        inputs[name] = {"description": said} if (said := param.value("help", Line)) else {}
        if not param.flag("required", False):
            inputs[name]["default"] = param.text("default")
        if param.text("type") not in ("", "string"):
            param.lose("type", "not carried over: every input is text, as it is written")
    return inputs


def _prompt(text: str, inputs: dict[str, Record]) -> str:
    def respelt(found: re.Match[str]) -> str:
        if found[2]:
            return f"{found[1]}\\{found[2]}"
        return f"{{{found[0]}}}" if found[4] in inputs else found[0]

    return re.sub(PLACEHOLDER.pattern + r"|\{(\w+)\}", respelt, text)


def _command(text: str, inputs: dict[str, Record]) -> str:
    """Each placeholder becomes a quoted variable, whatever quotes it stood in."""
    if (name := text[1:-1]) in inputs and text == f"{{{name}}}":
        inputs[name]["kind"] = "command"
        return f'sh -c "${variable(name)}"'
    quote = ""

    def respelt(found: re.Match[str]) -> str:
        nonlocal quote
        if found[1] in inputs:
            used = f"${{{variable(found[1])}}}"
            return used if quote == '"' else f'{quote}"{used}"{quote}'
        if quote and found[0] == ("\\'" if quote == "'" else None):  # Between single quotes, nothing is escaped.
            quote = ""
        elif found[0] in "'\"" and quote in ("", found[0]):
            quote = "" if quote else found[0]
        return found[0]

    # A step stops at its first failing command, which a plain shell does not.
    return "set +e\n" * bool(re.search("[;\n]", text)) + _IN_A_COMMAND.sub(respelt, text)


def _action(node: Entry, inputs: dict[str, Record]) -> Record:
    node.whole_number("timeout_seconds")
    timeout = {"timeout": seconds} if (seconds := node.value("timeout_seconds", Seconds)) else {}
    if node.flag("fresh_context", True) is False:
        node.lose("fresh_context", "not carried over: every agent starts afresh")
    if node.data.get("command") is not None:
        return {"run": _command(node.required("command"), inputs)} | timeout
    agent = {"agent": name} if (name := adapter(node)) else {}
    return casting(node, "agent", None) | agent | {"prompt": _prompt(node.required("prompt"), inputs)} | timeout


def _looped(loop: Entry, action: Record, name: str, names: Names, inputs: dict[str, Record]) -> Record:
    steps, until = [{"id": names.new(f"{name}-round"), **action}], _command(loop.required("until"), inputs)
    if until != action.get("run"):
        steps.append({"id": names.new(f"{name}-until"), "run": until})
    if (rounds := fitting(_Rounds, loop.whole_number("max_iterations"))) is None:
        loop.lose("max_iterations", f"became {MAX_ROUNDS}: a loop has from 1 to {MAX_ROUNDS} rounds")
    return {"loop": {"max": rounds or MAX_ROUNDS, "until": f"{steps[-1]['id']} passed", "steps": steps}}


def convert_workflow(top: Entry) -> Record:
    if isinstance(top.data["nodes"], dict):
        raise top.error("nodes", "a workflow of phases, with its nodes keyed by id, is not converted. List the nodes.")
    inputs, names, ids, steps = _inputs(top), Names(), dict[str, str](), []
    for theirs, node in in_order(top.entries("nodes"), "id"):
        name = ids[theirs] = names.new(theirs)
        action, loop = _action(node, inputs), node.entry("loop")
        node.explain(dict.fromkeys(("when", "condition"), "the step ALWAYS RUNS. Give it a `when`"))
        node.explain({"interactive": "the step DOES NOT WAIT for anyone. Add an `approve` step"})
        needs = [ids[need] for need in node.texts("depends_on")]
        steps.append(
            {"id": name, "needs": needs} | (_looped(loop, action, name, names, inputs) if loop.data else action)
        )
    if not steps:
        raise top.error("nodes", "the workflow has no nodes. Add one.")
    top.explain({"name": "a workflow has the name of its file"})
    description = fitting(Line, " ".join(top.text("description").split()))
    if top.text("description") and not description:
        top.lose("description", "not carried over: it must fit on a line of 200 characters")
    return ({"description": description} if description else {}) | {"inputs": inputs, "steps": steps}
