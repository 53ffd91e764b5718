"""`audit verify`, `verify receipt` and `artifact verify`: the auditor's verifier, with this appliance's own keys."""

from pathlib import Path

from sordino._verify.cli import report
from sordino._verify.io.trust_files import read_keys
from sordino._verify.trust import Trust
from sordino._verify.verify import Questions, verify
from sordino.errors import SordinoError
from sordino.log import rotation
from sordino.ops.verify import audit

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
