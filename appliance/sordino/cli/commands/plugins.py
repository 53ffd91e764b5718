"""`sordino plugins`."""

from sordino.cli.options import Json, command_set
from sordino.cli.output import answer
from sordino.config import hooks

app = command_set()


@app.command()
def plugins(as_json: Json = False) -> None:
    """List the installed plugins, with their digests."""
    # One that the profile does not list is described from its files, and is not run.
    listed = hooks.plugins()
    points = (point for points in hooks.installed().values() for point in points)
    found = [{"name": point.name, "loaded": point.name in listed, **hooks.facts(point)} for point in points]
    lines = [
        f"{each['name']}@sha256:{each['digest']}  {each['package']} {each['version']}, "
        + ("loaded" if each["loaded"] else "not listed in the site's profile")
        for each in found
    ]
    answer(as_json, {"plugins": found}, lines or ["no plugin is installed"])
