"""`sordino agents`: lists the adapters, and tests one on this machine."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from sordino.agents.listing import listing
from sordino.cli.options import Json, command_set
from sordino.cli.output import answer, say

app = command_set()
agents = typer.Typer(rich_markup_mode=None)
app.add_typer(agents, name="agents")


@agents.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: Json = False) -> None:
    """List the agents that Sordino supports, and show which are installed."""
    if context.invoked_subcommand:
        context.obj = as_json
        return

    found = listing()
    width = max(len(agent["name"]) for agent in found)
    lines = [f"{'agent':<{width}}  {'tier':<9}  {'protocol':<9}  chat  program"]
    for agent in sorted(found, key=lambda agent: not agent["installed"]):
        note = f" ({agent['reason']})" if agent["reason"] else ""
        place = agent["path"] or f"{agent['program']}: not on PATH"
        forms = f"{agent['protocol'] or '-':<9}  {'yes' if agent['chat'] else '-':<4}"
        lines.append(f"{agent['name']:<{width}}  {agent['tier']:<9}  {forms}  {place}{note}")
    answer(as_json, {"agents": found}, [*lines, "", "Try one on this machine with: sordino agents test NAME"])


@agents.command()
def test(
    context: typer.Context, names: Annotated[list[str], typer.Argument(metavar="NAME...")], as_json: Json = False
) -> None:
    """Test agents: each must land a file in a temporary repository, with a scripted model."""
    from sordino.ops.conformance import testable_adapter, try_agent

    as_json = as_json or context.obj
    for name in names:
        testable_adapter(name)
    results = []
    for name in dict.fromkeys(names):
        result = try_agent(name)
        results.append(result)
        usage = f"{result.calls} scripted replies, {result.tokens_in} tokens in and {result.tokens_out} out"
        verdict = result.problem or f"landed a file, with {usage} in its lineage"
        lines = [f"{'FAILED' if result.problem else 'ok':<6}  {name}, version {result.version}: {verdict}"]
        lines += [f"{'':8}refused: {target}" for target in result.refused]
        if result.problem:
            lines += [f"{'':8}| {line}" for line in result.output.strip().splitlines()[-20:]]
        say(lines, sys.stderr if as_json else None)
    passed = not any(result.problem for result in results)
    if as_json:
        shown = {result.agent: {"passed": not result.problem, **asdict(result)} for result in results}
        answer(True, {"ok": passed, "trials": shown}, [])
    raise typer.Exit(0 if passed else 1)
