"""`sordino serve`, `sordino mcp` and `sordino tokens`."""

import os
import sys
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sordino.config.fields import Duration, Line
from sordino.errors import SordinoError, needing_extra
from sordino.home import user_name
from sordino.ops import tokens
from sordino.repo.checkout import Checkout, in_a_repository

from .output import answer, say
from .state import existing_home, existing_log


def _repos(given: list[Path]) -> dict[str, Path]:
    """By their folders' names."""
    found: dict[str, Path] = {}
    for folder in given or [Path.cwd()] * in_a_repository():
        if not folder.is_dir():
            raise SordinoError(f"--repo {folder} is no folder. Name a repository.")
        root = Checkout(folder).root
        if found.setdefault(root.name, root) != root:
            raise SordinoError(f"{found[root.name]} and {root} have one name. Rename one of the folders.")
    return found


def serve(
    host: str,
    port: int,
    cert: Path | None,
    key: Path | None,
    url: str | None,
    repos: list[Path],
    a2a: bool,
    as_json: bool,
) -> None:
    with needing_extra("serve"):
        from sordino.server.serving import Place, serve

    def announce(found: str) -> None:
        answer(as_json, {"url": found}, [f"serving at {found}", "For a token, run: sordino tokens create"])

    # Runs have no terminal to ask at, so a passphrase that only a terminal could give is found wanting now.
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    serve(existing_home(), _repos(repos), Place(host, port, cert, key, url, a2a), announce)


def mcp() -> None:
    with needing_extra("mcp"):
        from sordino.server.mcp import server

    existing_home()
    server.run()


def create(account: str | None, expires: str, scope: str, as_json: bool) -> None:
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


def list_tokens(as_json: bool) -> None:
    with existing_log() as log:
        found = tokens.listed(log)
    lines = [
        f"{t['token']}  {t['state']:<7}  {t['scope']:<7}  until {t['expires'][:10]}  {t['account']}" for t in found
    ]
    rows = [{"id": each.pop("token"), **each} for each in found]
    answer(as_json, {"tokens": rows}, lines or ["no token has been issued"])


def revoke(wanted: str, as_json: bool) -> None:
    with existing_log(signing=True) as log:
        name = tokens.revoke(log, wanted)
    answer(as_json, {"id": name, "state": "revoked"}, [f"token {name} is revoked"])
