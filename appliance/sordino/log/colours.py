"""Removes a terminal's colour codes from a program's output. Other control characters stay, to be spelt out."""

import re
from typing import AnyStr

# Set a colour or a style. GCC and grep follow that with "clear to the end of the line", and `tput sgr0` with "(B".
_CODE = r"\x1b\[[0-9;:]{0,64}m|\x1b\[0?K|\x1b\(B"
# pnpm pads a coloured label with thin spaces. Any other odd space stays, since it may be why a test fails.
_PADDED_LABEL = "\u2009([A-Z][A-Z0-9_]{2,80})\u2009"


def without_colours(output: AnyStr) -> AnyStr:
    """Return the output without colour codes. Call it before masking, since a code may sit inside a credential."""
    if isinstance(output, bytes):
        return re.sub(_PADDED_LABEL.encode(), rb" \1 ", re.sub(_CODE.encode(), b"", output))
    return re.sub(_PADDED_LABEL, r" \1 ", re.sub(_CODE, "", output))
