"""Finds Ctrl-Z, and the terminal's answers to IDENTIFY, in what the terminal sends."""

import re

_CONTROL = 4
_LOCKS = 64 | 128  # Caps Lock and Num Lock count as modifiers.
_RELEASE = b"3"
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?]{0,64})?\Z")
_NOTABLE = re.compile(
    rb"\x1a|\x1b\[27;5;122~"  # Ctrl-Z as it is, and with modifyOtherKeys.
    # With kitty's protocol. On another layout, `z` comes third.
    rb"|\x1b\[(?:122(?::[0-9]*){0,2}|[0-9]+:[0-9]*:122);(?P<held>[0-9]{1,3})(?::(?P<event>[1-3]))?(?:;[0-9:]*)?u"
    rb"|\x1b\[20(?P<paste>[01])~"
    rb"|(?P<identity>\x1b\[\?[0-9;]*c)"
)


class Keys:
    """An agent never gets Ctrl-Z. Several would close their interface, and wait for a shell to wake them."""

    def __init__(self) -> None:
        self.identities = 0  # How often the terminal has answered IDENTIFY.
        self.asks_to_suspend = False
        self.unfinished = b""  # What may be the start of a sequence.
        self._is_pasting = False

    def take(self, data: bytes) -> bytes:
        """Return what goes on to the agent. With no data, that is whatever was held as unfinished."""
        text, self.unfinished = self.unfinished + data, b""
        if data and (found := _UNFINISHED.search(text)):
            text, self.unfinished = text[: found.start()], found[0]
        return _NOTABLE.sub(self._note, text)

    def _note(self, found: re.Match[bytes]) -> bytes:
        if found["identity"]:
            self.identities += 1
        elif found["paste"]:
            self._is_pasting = found["paste"] == b"0"
        elif not found["held"] or (int(found["held"]) - 1) & ~_LOCKS == _CONTROL:
            if not self._is_pasting and found["event"] != _RELEASE:
                self.asks_to_suspend = True
            return b""
        return found[0]
