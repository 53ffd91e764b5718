"""Compares an installed release with its signed manifest.

This code runs inside what it checks, so it finds accidents and simple edits, but not an edit that also changes this
module. It does not check the system's Python, or the content of added files (models are too large). Nor does it notice
a release that was signed again with its `signers` file replaced, but that has another manifest digest, which each run
records.
"""

import json
import marshal
import os
import re
import sys
import warnings
from pathlib import Path

from sordino._verify.errors import Failure, UsageError
from sordino._verify.tools.wheelhouse import (
    MANIFEST,
    SIGNATURE,
    entries,
    parse_manifest,
    read_signers,
    sha256_of,
    signed_manifest,
)

INVENTORY = "inventory.json"
ENVIRONMENTS = ("runner", "verifier")
_BYTECODE = re.compile(rf"(.+)/__pycache__/([^/]+)\.{sys.implementation.cache_tag}(?:\.opt-([12]))?\.pyc")


def _signed(release: Path) -> dict[str, str]:
    """Return the digest of every signed file of the release, by name."""
    data, key = signed_manifest(release)
    if key not in read_signers(str(release / "signers")):
        raise Failure("signature", f"{MANIFEST} is not signed by a key that was pinned at the install")
    listed = {name: digest for name, digest in parse_manifest(data).items() if not name.startswith("wheels/")}
    if sha256_of(release / INVENTORY) != listed[INVENTORY]:
        raise Failure("manifest", f"{INVENTORY} is changed or missing")
    return listed | dict(json.loads((release / INVENTORY).read_bytes()))


def _is_compiled_from(cached: Path, source: Path, level: int) -> bool:
    """Return whether bytecode matches its source. Python itself checks only a date and a size before running it."""
    with warnings.catch_warnings(action="ignore"):
        try:
            code = compile(source.read_bytes(), source, "exec", dont_inherit=True, optimize=level)
            return cached.is_file() and bool(marshal.loads(cached.read_bytes()[16:]) == code)
        except (EOFError, ValueError, TypeError, SyntaxError):
            return False


def _made_by_installer(release: Path) -> dict[str, bool]:
    """Return whether each host-specific file, which cannot be signed, is as the installer wrote it."""
    python = os.path.realpath(sys.executable)
    settings = os.fsencode(f"home = {os.path.dirname(python)}\ninclude-system-site-packages = false\n")
    intact = {}
    for name in ENVIRONMENTS:
        config = release / name / "pyvenv.cfg"
        intact[f"{name}/pyvenv.cfg"] = config.is_file() and config.read_bytes() == settings
        for link, target in ((f"{name}/bin/python", python), (f"{name}/lib64", "lib")):
            intact[link] = (release / link).is_symlink() and os.readlink(release / link) == target
    return intact


def compare(release: Path) -> list[str]:
    """Return a line for each file of the release that is missing, changed or added."""
    try:
        signed = _signed(release)
    except (Failure, UsageError) as error:
        return [f"unverifiable: {error}"]
    intact = _made_by_installer(release)
    present = set(entries(release)) - {MANIFEST, SIGNATURE, "signers"}
    if (release / "previous").is_symlink():
        present.remove("previous")
    for name in present & signed.keys():
        intact[name] = name.startswith("added/") or sha256_of(release / name) == signed[name]
    for name in present - intact.keys():
        bytecode = _BYTECODE.fullmatch(name)
        if not bytecode:
            continue
        source = f"{bytecode[1]}/{bytecode[2]}.py"
        if source in signed:
            # If the source differs, that is reported instead.
            level = int(bytecode[3] or 0)
            intact[name] = not intact.get(source) or _is_compiled_from(release / name, release / source, level)
    lines = []
    for name in sorted(present | signed.keys() | intact.keys()):
        if intact.get(name):
            continue
        if name not in present:
            lines.append(f"missing: {name}")
        elif name in intact:
            lines.append(f"changed: {name}")
        else:
            lines.append(f"added: {name}")
    return lines
