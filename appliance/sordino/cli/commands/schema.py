"""`sordino schema`."""

from typing import Annotated

import typer

from sordino.cli.options import command_set
from sordino.cli.output import say
from sordino.config.schemas.generate import MODELS, schema_text
from sordino.config.yamlfile import suggest
from sordino.errors import SordinoError

app = command_set()


@app.command()
def schema(
    name: Annotated[str, typer.Argument(metavar="NAME", help="config, plan, group, workflow, policy or profile.")],
) -> None:
    """Print the JSON Schema of a kind of file, for an editor."""
    if name not in MODELS:
        raise SordinoError(f"there is no schema `{name}`. {suggest(name, list(MODELS))}")
    say(schema_text(name).splitlines())
