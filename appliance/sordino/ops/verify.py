"""The auditor's verifier, on this appliance's own state folder and with its own keys."""

from pathlib import Path

from sordino._verify.core.notes import VerifierKey
from sordino._verify.result import Result
from sordino._verify.trust import Trust
from sordino._verify.verify import Questions, verify
from sordino.log.keyfile import KeyFile
from sordino.log.keys import NEXT_SIGNING, SIGNING, read_hmac_keys


def audit(home: Path, questions: Questions) -> Result:
    """Verify the state folder. The log is not opened for writing, which would refuse damage or set its tail aside."""
    checkpoint = home / "checkpoint"
    origin = checkpoint.read_bytes().partition(b"\n")[0].decode(errors="replace") if checkpoint.exists() else ""
    keys = [VerifierKey(origin, KeyFile.read(path).public) for path in (home / SIGNING, *home.glob(NEXT_SIGNING))]
    return verify(home, Trust(keys, () if questions.merkle_only else read_hmac_keys(home)), questions)
