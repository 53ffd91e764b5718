"""`sordino init`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from sordino.cli.options import Json, command_set
from sordino.cli.output import answer, confirm
from sordino.config.project import CONFIG_NAME
from sordino.config.remotes import Endpoint
from sordino.engine.project import Project, trust
from sordino.engine.project.propose import Proposal, propose
from sordino.errors import SordinoError
from sordino.log.writer import Log
from sordino.repo.checkout import in_a_repository

app = command_set()


_AGENTS = """\
# agents:                   # The first is the default. With none, the built-in agent is used.
#   coder: {adapter: aider}
#   shell: {command: [sh, -c, "{prompt}"]}
"""


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _config_text(proposal: Proposal, endpoint: Endpoint | None) -> str:
    """Return a first sordino.yaml. A part that has nothing to say is shown as a comment."""
    url, model = (endpoint.url, endpoint.model) if endpoint else ("http://127.0.0.1:8080/v1", "my-model")
    off = "" if endpoint else "# "
    text = f"{off}endpoints:\n{off}  local: {{url: {_quoted(url)}, model: {_quoted(model)}}}\n\n{_AGENTS}\n"
    text += "# A change lands only if every gate exits 0 on it, in a sandbox with no network.\n"
    off = "" if proposal.gates else "# "
    text += f"{off}gates:\n"
    for name, command in (proposal.gates or {"tests": "make test"}).items():
        text += f"{off}  - {{name: {name}, run: {_quoted(command)}}}\n"
    if proposal.mounts:
        text += f"\n# Folders that agents and gates may read.\nmounts: {_quoted(proposal.mounts)}\n"
    return text + (f"env: {_quoted(proposal.env)}\n" if proposal.env else "")


def _endpoint(url: str | None, model: str | None) -> Endpoint | None:
    if url is None and model is None:
        return None
    if url is None or model is None:
        raise SordinoError("give both --endpoint and --model, or neither.")
    try:
        return Endpoint(url=url, model=model)
    except ValidationError as error:
        first = error.errors()[0]
        option = "--endpoint" if first["loc"] == ("url",) else "--model"
        raise SordinoError(f"{option}: {first['msg'].removeprefix('Value error, ')}.") from None


@app.command()
def init(
    agreed: Annotated[bool, typer.Option("--trust", help="Allow the endpoints and mounts in the config.")] = False,
    url: Annotated[str | None, typer.Option("--endpoint", metavar="URL", help="An OpenAI-compatible server.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model to use on that server.")] = None,
    as_json: Json = False,
) -> None:
    """Create the keys, and write sordino.yaml if there is none."""
    plain = not in_a_repository() and Path(CONFIG_NAME).exists()  # For a run that only makes artifacts.
    project = Project(Path.cwd(), plain=plain)
    endpoint = _endpoint(url, model)
    path = project.folder / CONFIG_NAME
    new = not (path.exists() or path.is_symlink())
    lines = [f"using the existing {path}"]
    if new:
        proposal = propose(project.root)
        # What `init` writes is trusted, so nothing that came with the clone may become a mount.
        proposal.mounts = [
            path for path in proposal.mounts if path[0] == "/" or not project.checkout.tracks(project.root / path)
        ]
        with path.open("x", encoding="utf-8") as file:
            file.write(_config_text(proposal, endpoint))
        project = Project(project.root)
        lines = [f"wrote {path}", *proposal.notes]
    elif endpoint:
        raise SordinoError(f"{path} exists, and was left alone. Add the endpoint to it, then run: sordino init --trust")
    gates = {gate.name: gate.run for gate in project.config.gates}
    lines += [f"  gate {name}: {run}" for name, run in gates.items()] or ["  it has no gates: add your tests as one"]
    asked = project.requests()
    with Log(project.home) as log:
        trusted = trust.is_trusted(log, project.folder, asked)
        if not trusted and (new or agreed or confirm(trust.question(path, asked))):
            trust.grant(log, project.folder, asked)
            trusted = True
        key = str(log.signer.public)
    lines += [f"  it {'may' if trusted else 'asks to'} {request}" for request in asked]
    if not trusted:
        lines.append("If you agree, run: sordino init --trust")
    lines += [f"state folder: {project.home}", f"public key: {key}"]
    facts = {"config": str(path), "created": new, "gates": gates, "trusted": trusted, "home": str(project.home)}
    answer(as_json, facts | {"key": key}, lines)
