"""Saves the branches and tags that a run's sandboxes see, so that a resumed run and a replay see the same."""

import re
from hashlib import sha256
from pathlib import Path

from sordino._verify.records import RunStarted
from sordino._verify.text import decode_path
from sordino.errors import SordinoError
from sordino.home import store_file
from sordino.repo.checkout import Checkout
from sordino.repo.refs import Refs, read_refs

_FIRST_TAG = re.compile(rb"^\S+ refs/tags/", re.MULTILINE)
_MANY_BYTES = 1 << 14  # A list of tags of this size is stored once for all runs.


def refs_of_run(home: Path, checkout: Checkout, started: RunStarted) -> Refs:
    """Return a run's refs. The first call reads them from the repository, and keeps them in the state folder."""
    if checkout.bare:
        return Refs()
    path = home / "kept-refs" / started["run"]
    if path.exists():
        return _load(path).still_present(checkout.git)
    branch = decode_path(started["branch"]) if started["branch"] else None
    refs = read_refs(checkout.git).pinned(branch, started["base"])
    _save(path, refs)
    return refs


def _save(path: Path, refs: Refs) -> None:
    """Write the list of refs. The file's first line names a shared file of tags, or is empty."""
    first_tag = _FIRST_TAG.search(refs.listing)
    start = first_tag.start() if first_tag else len(refs.listing)
    branches, tags = refs.listing[:start], refs.listing[start:]
    if len(tags) < _MANY_BYTES:
        store_file(path, b"\n" + refs.listing)
        return
    shared = path.with_name(f"tags-{sha256(tags).hexdigest()}")
    if not shared.exists():
        store_file(shared, tags)
    store_file(path, shared.name.encode() + b"\n" + branches)


def _load(path: Path) -> Refs:
    shared, _, listing = path.read_bytes().partition(b"\n")
    try:
        if shared:
            listing += path.with_name(shared.decode()).read_bytes()
        return Refs.of(Refs(listing).values)
    except (FileNotFoundError, ValueError):
        remedy = "Restore that folder from a backup, or delete the file to use the repository's refs as they are now."
        raise SordinoError(f"the list of branches and tags in {path} is damaged. {remedy}") from None
