"""`sordino keys`."""

import os
import sys
from pathlib import Path

from sordino._verify.core.notes import b64
from sordino._verify.io.trust_files import read_keys
from sordino._verify.policy.ssh_signatures import public_key_line
from sordino.errors import SordinoError
from sordino.home import state_folder
from sordino.log import rotation
from sordino.log.keyfile import KeyFile
from sordino.log.keys import hmac_text
from sordino.log.ledger_reader import require
from sordino.log.writer import Log

from .output import answer, say
from .state import existing_log, save

_TELL_AUDITORS = "Give every auditor the new trust file, apart from any pack: sordino keys public --all"


def public(everything: bool, ssh: bool, as_json: bool) -> None:
    with Log(state_folder()) as log:
        history, revoked = log.keys.history, rotation.revocations(log)
    lines = [f"revoked {k} {revoked[k][0]} {b64(revoked[k][1])}" if k in revoked else str(k) for k in history.keys]
    if ssh:  # A revoked key's commits are left to fail: git has no way to tell a thief's from the rest.
        signers = (f'sordino@sordino.invalid namespaces="git" {public_key_line(key.public)}' for key in history.keys)
        lines, everything = [line for key, line in zip(history.keys, signers, strict=True) if key not in revoked], True
    facts = {"key": str(history.current), "origin": history.origin, "trust": lines}
    answer(as_json, facts, lines if everything else lines[-1:])


def hmac(path: Path, as_json: bool) -> None:
    with Log(state_folder()) as log:
        require(log, "administer")
        text = hmac_text(log.keys.hmac_keys)
    save(path, text, text.startswith)
    answer(as_json, {"file": str(path)}, [f"wrote {path}. Keep it secret: whoever holds it can forge MACs."])


def _chosen_key(plain: bool, passphrase: bool, module: str | None, token: str | None) -> KeyFile | None:
    if (module is None) != (token is None) or plain + passphrase + (module is not None) > 1:
        raise SordinoError("choose one of --plain, --passphrase, and --pkcs11 MODULE with --token LABEL.")
    if module is not None and token is not None:
        return KeyFile.in_token(os.path.abspath(module) if "/" in module else module, token)
    return KeyFile.under_passphrase() if passphrase else KeyFile.plain() if plain else None


def create(passphrase: bool, module: str | None, token: str | None) -> None:
    home = state_folder()
    if (home / "log.jsonl").exists():
        raise SordinoError(f"{home} already has its keys. Replace the signing key with: sordino keys rotate")
    with Log(home, _chosen_key(False, passphrase, module, token)) as log:
        say([str(log.signer.public)])


def rotate(hmac: bool, revoke: bool, plain: bool, passphrase: bool, module: str | None, token: str | None) -> None:
    if hmac and (revoke or plain or passphrase or module or token):
        raise SordinoError("--hmac takes no other option.")
    with existing_log(signing=True, administering=True) as log:
        if hmac:
            rotation.rotate_hmac_key(log)
            say(["The HMAC key was replaced. Save it again with: sordino keys hmac -o FILE"], sys.stderr)
            return
        retired = rotation.rotate_signing_key(
            log, _chosen_key(plain, passphrase, module, token) or log.signer.file.successor()
        )
        if revoke:
            rotation.revoke(log, retired)
        say([str(log.signer.public)])
    say([_TELL_AUDITORS if revoke else "Auditors who pinned an earlier key need nothing new."], sys.stderr)


def revoke(key: str) -> None:
    keys = read_keys(key)[0]
    if len(keys) != 1:
        raise SordinoError("give exactly one key to revoke.")
    with existing_log(signing=True, administering=True) as log:
        rotation.revoke(log, keys[0])
    say([_TELL_AUDITORS], sys.stderr)


def protect() -> None:
    with existing_log(administering=True) as log:
        rotation.protect(log)
    say(["The signing key is under the new passphrase. Backups made before now are not."], sys.stderr)
