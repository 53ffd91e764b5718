"""Removes a terminal's colour codes from a program's output. Other control characters stay, to be spelt out."""

import re
from typing import AnyStr

# Set a colour or a style. GCC and grep follow that with "clear to the end of the line", and `tput sgr0` with "(B".
_CODE = r"\x1b\[[0-9;:]{0,64}m|\x1b\[0?K|\x1b\(B"


def without_colours(output: AnyStr) -> AnyStr:
    """Return the output without colour codes. Call it before masking, since a code may sit inside a credential."""
    if isinstance(output, bytes):
        return re.sub(_CODE.encode(), b"", output) if b"\x1b" in output else output
    return re.sub(_CODE, "", output) if "\x1b" in output else output
