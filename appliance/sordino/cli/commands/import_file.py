"""`sordino import`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from sordino.cli.options import Json, Output, command_set
from sordino.cli.output import answer
from sordino.cli.state import save
from sordino.config.yamlfile import read_yaml
from sordino.ops.importer.convert import DIFFERENCES, convert

app = command_set()


@app.command("import")
def import_file(file: Annotated[Path, typer.Argument(metavar="FILE")], output: Output, as_json: Json = False) -> None:
    """Convert a Bernstein plan, workflow or bernstein.yaml."""
    converted = convert(read_yaml(file))
    save(output, converted.text.encode(), lambda _: False)
    lines = [f"wrote {output}, a {converted.kind}. {DIFFERENCES[converted.kind]}"]
    if converted.losses:
        lines.append(f"What {file} has that is changed or left out:")
    lines += [f"  line {loss.line}, {loss.key}: {loss.why}" for loss in converted.losses]
    facts = {"kind": converted.kind, "file": str(output), "not_carried": list(map(asdict, converted.losses))}
    answer(as_json, facts, lines)
