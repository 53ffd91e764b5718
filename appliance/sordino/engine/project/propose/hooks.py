"""Finds a repository's git hooks, which Sordino never runs, and tells whether pre-commit's could run as a gate."""

import os
import re
import sqlite3
from collections.abc import Collection
from contextlib import closing

from sordino.config.yamlfile import Document, parse_yaml
from sordino.errors import SordinoError
from sordino.repo.checkout import Checkout
from sordino.sandbox.toolchains import PRE_COMMIT_CACHE

_OF_A_HOOK_MANAGER = re.compile(r"\.husky|\.githooks|\.pre-commit-config\.yaml|\.?lefthook\.\w+|\.huskyrc[.\w]*")


def hooks_note(checkout: Checkout, tracked: Collection[str]) -> list[str]:
    """Return a line that names the repository's hooks, if it has any."""
    places = sorted(filter(_OF_A_HOOK_MANAGER.fullmatch, {path.partition("/")[0] for path in tracked}))
    # Sordino's own git sets `core.hooksPath`, so the user's setting is the one before that.
    settings = checkout.git("config", "--get-all", "core.hooksPath", ok=(0, 1)).splitlines()
    written = settings[-2] if len(settings) > 1 else None
    folder = checkout.root / os.path.expanduser(written) if written else checkout.common / "hooks"
    hooks = (path for path in folder.glob("*") if path.suffix != ".sample")
    if any(os.path.isfile(path) and os.access(path, os.X_OK) for path in hooks):
        places.append(os.path.relpath(folder, checkout.root))
    if not places:
        return []
    remedy = "Make each check a gate, and use `commits` for a check of the message."
    return [f"Git hooks will not run on Sordino's commits ({', '.join(places)}). {remedy}"]


def has_installed_hooks(config: str) -> bool:
    """Return whether pre-commit has cloned every repository that its config names. A gate cannot fetch one."""
    try:
        repos = parse_yaml(Document(".pre-commit-config.yaml", config)).data["repos"]
        wanted = {(each["repo"], each["rev"]) for each in repos if each["repo"] not in ("local", "meta")}
        if not wanted:
            return True
        database = (PRE_COMMIT_CACHE.on_host() / "db.db").as_uri()
        with closing(sqlite3.connect(f"{database}?mode=ro", uri=True)) as connection:
            cloned = connection.execute("SELECT repo, ref FROM repos").fetchall()
    except (SordinoError, LookupError, TypeError, sqlite3.Error):
        return False
    # A hook's additional dependencies follow its repository's name, after a colon.
    return all(any(f"{name}:".startswith(f"{repo}:") and ref == rev for name, ref in cloned) for repo, rev in wanted)
