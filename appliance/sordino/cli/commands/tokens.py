"""`sordino tokens`."""

import sys
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from sordino._verify.records import TokenScope
from sordino.cli.options import Json, command_group, command_set
from sordino.cli.output import answer, say
from sordino.cli.state import existing_log
from sordino.config.fields import Duration, Line
from sordino.errors import SordinoError
from sordino.home import user_name
from sordino.ops import tokens

app = command_set()
token_commands = command_group(app, "tokens", "Issue, list and revoke the server's bearer tokens.")


@token_commands.command()
def create(
    account: Annotated[
        str | None, typer.Argument(metavar="[ACCOUNT]", help="The token's account. Default: yours.")
    ] = None,
    expires: Annotated[str, typer.Option(metavar="TIME", help="Such as 30d, 12h or 30m; a year at most.")] = "30d",
    read_only: Annotated[bool, typer.Option("--read-only", help="It cannot start or change anything.")] = False,
    metrics_only: Annotated[bool, typer.Option("--metrics-only", help="It can read only /metrics.")] = False,
    as_json: Json = False,
) -> None:
    """Print a new token, once. Only its hash is kept."""
    scope: TokenScope = "read" if read_only else "write"
    if metrics_only:
        scope = "metrics"
    try:
        seconds = TypeAdapter(Duration).validate_python(expires)
        account = TypeAdapter(Line).validate_python(user_name() if account is None else account)
    except ValidationError:
        raise SordinoError("give an account on one line, and --expires as 30d, 12h or 30m, up to 366d.") from None
    with existing_log(signing=True) as log:
        secret, record = tokens.issue(log, account, scope, seconds)
    say([f"token {record['token']} for {account} may {scope} until {record['expires']}"], sys.stderr)
    facts = {"id": record["token"], "token": secret, "account": account, "scope": scope, "expires": record["expires"]}
    answer(as_json, facts, [secret])


@token_commands.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List every token that was issued."""
    with existing_log() as log:
        found = tokens.listed(log)
    lines = [
        f"{each['token']}  {each['state']:<7}  {each['scope']:<7}  until {each['expires'][:10]}  {each['account']}"
        for each in found
    ]
    rows = [{"id" if name == "token" else name: value for name, value in each.items()} for each in found]
    answer(as_json, {"tokens": rows}, lines or ["no token has been issued"])


@token_commands.command()
def revoke(token: Annotated[str, typer.Argument(metavar="ID|TOKEN")], as_json: Json = False) -> None:
    """Revoke a token at once, with its sessions and streams."""
    with existing_log(signing=True) as log:
        name = tokens.revoke(log, token)
    answer(as_json, {"id": name, "state": "revoked"}, [f"token {name} is revoked"])
