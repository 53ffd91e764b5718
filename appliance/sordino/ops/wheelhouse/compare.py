"""Holds an installed release against its signed manifest.

It runs inside what it checks, so it finds accidents and plain edits, but not one that also edits this module. Nor does
it see the system's Python, the content of added files (models are too large), or a release that was signed anew with
its `signers` file replaced. The last has another manifest digest, which each run records.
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

INVENTORY, ENVIRONMENTS = "inventory.json", ("runner", "verifier")
_BYTECODE = re.compile(rf"(.+)/__pycache__/([^/]+)\.{sys.implementation.cache_tag}(?:\.opt-([12]))?\.pyc")


def _signed(release: Path) -> dict[str, str]:
    data, key = signed_manifest(release)
    if key not in read_signers(str(release / "signers")):
        raise Failure("signature", f"{MANIFEST} is not signed by a key that was pinned at the install")
    listed = {name: digest for name, digest in parse_manifest(data).items() if not name.startswith("wheels/")}
    if sha256_of(release / INVENTORY) != listed[INVENTORY]:
        raise Failure("manifest", f"{INVENTORY} is changed or missing")
    return listed | dict(json.loads((release / INVENTORY).read_bytes()))


def _is_compiled_from(cached: Path, source: Path, level: int) -> bool:
    """Python runs the cache in place of the source, on no better evidence than a date and a size."""
    with warnings.catch_warnings(action="ignore"):
        try:
            code = compile(source.read_bytes(), source, "exec", dont_inherit=True, optimize=level)
            return cached.is_file() and bool(marshal.loads(cached.read_bytes()[16:]) == code)
        except (EOFError, ValueError, TypeError, SyntaxError):
            return False


def _made_by_installer(release: Path) -> dict[str, bool]:
    """What depends on the host, and so cannot be signed, with whether each is as the installer leaves it."""
    python = os.path.realpath(sys.executable)
    settings = os.fsencode(f"home = {os.path.dirname(python)}\ninclude-system-site-packages = false\n")
    sound = {}
    for name in ENVIRONMENTS:
        config = release / name / "pyvenv.cfg"
        sound[f"{name}/pyvenv.cfg"] = config.is_file() and config.read_bytes() == settings
        for link, target in ((f"{name}/bin/python", python), (f"{name}/lib64", "lib")):
            sound[link] = (release / link).is_symlink() and os.readlink(release / link) == target
    return sound


def compare(release: Path) -> list[str]:
    try:
        signed = _signed(release)
    except (Failure, UsageError) as error:
        return [f"unverifiable: {error}"]
    sound, present = _made_by_installer(release), set(entries(release)) - {MANIFEST, SIGNATURE, "signers"}
    if (release / "previous").is_symlink():
        present.remove("previous")
    for name in present & signed.keys():
        sound[name] = name.startswith("added/") or sha256_of(release / name) == signed[name]
    for name in present - sound.keys():
        if (cache := _BYTECODE.fullmatch(name)) and (source := f"{cache[1]}/{cache[2]}.py") in signed:
            # A source that differs is reported itself.
            level = int(cache[3] or 0)
            sound[name] = not sound.get(source) or _is_compiled_from(release / name, release / source, level)
    return [
        f"{'missing' if name not in present else 'changed' if name in sound else 'added'}: {name}"
        for name in sorted(present | signed.keys() | sound.keys())
        if not sound.get(name)
    ]
