"""Rust keeps unit tests in the file that they test. This puts the base's tests back without its code."""

import re

# `#[cfg(test)] mod NAME`, as rustfmt lays it out: either a declaration, or a block that closes in the first column.
_MODULE = re.compile(
    rb"(?m)^#\[cfg\(test\)\]\s*+(?:#\[.*\n){0,8}(?:pub\S* )?mod \w+ *(?:;|\{.*\}[ \t\r]*$|\{(?s:.*?)(?:\n\}|\Z))"
)


def with_old_tests(old: bytes, new: bytes) -> bytes | None:
    """Return the new file with the old one's test modules, or None if it had none or they are unchanged."""
    modules = _MODULE.findall(old)
    if not new or not modules or modules == _MODULE.findall(new):
        return None
    return b"\n".join([_MODULE.sub(b"", new), *modules, b""])
