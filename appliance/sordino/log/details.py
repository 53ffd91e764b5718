"""What a control record says about particular work, kept outside the log.

Every pack shows every control record, so a record holds only a salted digest of such fields. They are in a file of
that name: 32 hex digits of salt, a line end, and a JSON object.
"""

import json
import os
from hashlib import sha256
from pathlib import Path

from sordino._verify.content.frames import SALT_LINE
from sordino._verify.records import Record
from sordino.home import store_file

FOLDER = "details"
_PUBLIC = {"type", "user"}  # The verifier checks the user's rights.


def set_aside(home: Path, record: Record, *public: str) -> Record:
    """Store all but the `public` fields of a control record, and return the record to append."""
    kept = _PUBLIC.union(public)
    private = {name: value for name, value in record.items() if name not in kept}
    body = os.urandom(16).hex().encode() + b"\n" + json.dumps(private).encode()
    digest = sha256(body).hexdigest()
    store_file(home / FOLDER / digest, body)
    return {name: value for name, value in record.items() if name in kept} | {"details": digest}


def stored_details(home: Path, digest: str) -> bytes | None:
    """Return the file with this digest, or None if it is lost or was changed."""
    try:
        body = (home / FOLDER / digest).read_bytes()
    except FileNotFoundError:
        return None
    return body if sha256(body).hexdigest() == digest else None


def with_details(home: Path, record: Record) -> Record:
    """Return a control record with all its fields, as far as they can be had."""
    body = stored_details(home, record["details"]) if "details" in record else None
    return dict(json.loads(body[SALT_LINE:])) | record if body else record
