"""Checks that a partial clone has the files that a run needs. Sordino never fetches them itself."""

import shlex

from sordino._verify.content.git_objects import object_id
from sordino.errors import SordinoError

from .checkout import Checkout


def _promisor(checkout: Checkout) -> str | None:
    """Return the remote from which git would fetch missing objects, or None if the clone is not partial."""
    for key in checkout.settings:
        if key.startswith("remote.") and key.endswith(".promisor") and checkout.is_on(key):
            return key.removeprefix("remote.").removesuffix(".promisor")
    return checkout.settings.get("extensions.partialclone")


def _lacks_objects(checkout: Checkout, *revisions: str) -> bool:
    return bool(checkout.git("rev-list", "--objects", "--quiet", "--missing=print", *revisions, "--"))


def require_files(checkout: Checkout) -> None:
    """Raise if this is a partial clone that lacks a file of HEAD, as after `git clone --filter=blob:none --sparse`."""
    if _promisor(checkout) and _lacks_objects(checkout, "--no-walk", "HEAD"):
        commit = checkout.head()[1]
        # A diff makes git fetch them all at once, and leaves a sparse checkout as it is.
        command = f"git diff --shortstat {object_id('tree', b'', len(commit))} HEAD"
        raise SordinoError(
            f"{checkout.root} is a partial clone that lacks some files of its current commit. Agents and gates need "
            f"them all, and Sordino fetches nothing. To have git fetch them, run: {command}"
        )


def require_history(checkout: Checkout) -> None:
    """Raise if this is a partial clone that lacks any file of its history, which a cluster's workers are sent."""
    remote = _promisor(checkout)
    if remote and _lacks_objects(checkout, "HEAD", "--branches", "--remotes", "--tags"):
        raise SordinoError(
            f"{checkout.root} is a partial clone, and workers need its whole history. Give --cluster none, or run: "
            f"git fetch --refetch --no-filter {shlex.quote(remote)}"
        )
