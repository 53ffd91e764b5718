"""`sordino agents`: the adapters, and a trial of one on this machine."""

import sys
from typing import Annotated

import typer

from .options import Json

agents = typer.Typer(rich_markup_mode=None)


@agents.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: Json = False) -> None:
    """List the agents that Sordino can drive, and those found on PATH."""
    if context.invoked_subcommand:
        context.obj = as_json
        return
    from sordino.agents.listing import listing

    from .output import answer

    found = listing()
    width = max(len(agent["name"]) for agent in found)
    lines = [f"{'agent':<{width}}  {'tier':<9}  {'protocol':<9}  program"]
    for agent in sorted(found, key=lambda agent: not agent["installed"]):
        note = f" ({agent['reason']})" if agent["reason"] else ""
        place = agent["path"] or f"{agent['program']}: not on PATH"
        lines.append(f"{agent['name']:<{width}}  {agent['tier']:<9}  {agent['protocol'] or '-':<9}  {place}{note}")
    answer(as_json, {"agents": found}, [*lines, "", "Try one on this machine with: sordino agents test NAME"])


@agents.command()
def test(
    context: typer.Context, names: Annotated[list[str], typer.Argument(metavar="NAME...")], as_json: Json = False
) -> None:
    """Have each agent land a file in a throwaway repository, against a scripted endpoint."""
    from dataclasses import asdict

    from sordino.ops.conformance import triable, try_agent

    from .output import answer, say

    as_json = as_json or context.obj
    for name in names:
        triable(name)
    trials = []
    for name in dict.fromkeys(names):
        trials.append(trial := try_agent(name))
        usage = f"{trial.calls} scripted replies, {trial.tokens_in} tokens in and {trial.tokens_out} out"
        verdict = trial.problem or f"landed a file, with {usage} in its lineage"
        lines = [f"{'FAILED' if trial.problem else 'ok':<6}  {name}, version {trial.version}: {verdict}"]
        lines += [f"{'':8}refused: {target}" for target in trial.refused]
        lines += [f"{'':8}| {line}" for line in trial.output.strip().splitlines()[-20:] if trial.problem]
        say(lines, sys.stderr if as_json else None)
    passed = not any(trial.problem for trial in trials)
    if as_json:
        shown = {trial.agent: {"passed": not trial.problem, **asdict(trial)} for trial in trials}
        answer(True, {"ok": passed, "trials": shown}, [])
    raise typer.Exit(0 if passed else 1)
