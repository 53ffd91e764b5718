"""`audit verify`, `verify receipt` and `artifact verify`: the auditor's verifier, with this appliance's own keys."""

from pathlib import Path

from .._verify.anchors import Trust
from .._verify.audit import Questions, verify
from .._verify.cli import report
from .._verify.trustfiles import read_keys
from ..actions.audit import audit
from ..errors import SordinoError
from ..log import rotation
from .state import existing_home, existing_log


def state(merkle_only: bool, file: Path | None, as_json: bool) -> int:
    return report(audit(existing_home(), Questions(file=file, merkle_only=merkle_only)), as_json)


def receipt(path: Path, key: str | None, as_json: bool) -> int:
    if key is not None:
        keys, revoked = read_keys(key)
    else:
        with existing_log() as log:
            keys, revoked = log.keys.history.keys, rotation.revocations(log)
    result = verify(path, Trust(keys, revoked=revoked))
    if result.facts.get("kind", "receipt") != "receipt":
        raise SordinoError(f"{path} is not a receipt. Check a pack or a folder with sordino-verify.")
    return report(result, as_json)
