"""The commands that open the appliance to other programs, and their options."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Json, group

commands = typer.Typer()
tokens = group("Issue, list and revoke the server's bearer tokens.")
commands.add_typer(tokens, name="tokens")


@commands.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 8737,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Anything but loopback needs TLS.")] = "127.0.0.1",
    cert: Annotated[Path | None, typer.Option(metavar="PEM", help="The certificate, for TLS.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="PEM", help="Its key, unless that is in the same file.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="Where browsers find the server.")] = None,
    repos: Annotated[list[Path] | None, typer.Option("--repo", metavar="DIR", help="Default: this one.")] = None,
    a2a: Annotated[bool, typer.Option("--a2a", help="Also take tasks from other agents.")] = False,
    as_json: Json = False,
) -> None:
    """Serve the API and the dashboard."""
    from .serve import serve

    serve(host, port, cert, key, url, repos or [], a2a, as_json)


@commands.command()
def mcp() -> None:
    """Offer plan, run, watch, blame and verify as MCP tools."""
    from .serve import mcp

    mcp()


@tokens.command()
def create(
    account: Annotated[str | None, typer.Argument(metavar="[ACCOUNT]", help="Whose it is. Default: yours.")] = None,
    expires: Annotated[str, typer.Option(metavar="TIME", help="As 30d, 12h or 30m; a year at most.")] = "30d",
    read_only: Annotated[bool, typer.Option("--read-only", help="It can have nothing done.")] = False,
    metrics_only: Annotated[bool, typer.Option("--metrics-only", help="It opens only /metrics.")] = False,
    as_json: Json = False,
) -> None:
    """Print a new token, once. Only its hash is kept."""
    from .serve import create

    create(account, expires, "metrics" if metrics_only else "read" if read_only else "write", as_json)


@tokens.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List every token that was issued."""
    from .serve import list_tokens

    list_tokens(as_json)


@tokens.command()
def revoke(token: Annotated[str, typer.Argument(metavar="ID|TOKEN")], as_json: Json = False) -> None:
    """End a token at once, with its sessions and streams."""
    from .serve import revoke

    revoke(token, as_json)
