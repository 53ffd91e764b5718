"""`sordino check`."""

from pathlib import Path

from sordino.cli.checking import run_check
from sordino.cli.options import Cluster, Json, command_set

app = command_set()


@app.command()
def check(cluster: Cluster = None, as_json: Json = False) -> int:
    """Run the set-up steps and the gates on your current commit, in the sandbox, with no model."""
    return run_check(Path.cwd(), as_json, cluster)
