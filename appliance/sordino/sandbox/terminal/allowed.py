"""The escape sequences that an agent may send to the user's terminal, and how to undo them. All others are dropped.

A sequence is allowed if it only draws, if it sets something that can be set back, or if it asks a question whose answer
holds no text of the agent's. The names are those of xterm's "Control Sequences" and of kitty's keyboard protocol.
"""

import re

from .sequences import ESC

IDENTIFY = "\x1b[c"  # Every terminal answers this, and answers questions in the order in which they were asked.
ENTER_ALTERNATE = "\x1b[?1049h"
LEAVE_ALTERNATE = "\x1b[?1049l"

_DRAWS = re.compile(
    r"\x1b\[[0-9;:]*m"  # Colours and styles.
    r"|\x1b\[[0-9]{0,5}[ABCDEFG`ade]|\x1b\[[0-9]{0,5}(?:;[0-9]{0,5})?[Hf]"  # Move the cursor.
    r"|\x1b\[[0-9]{0,4}[@ILMPSTXZb]|\x1b\[[0-3]?[JK]"  # Insert, delete, scroll, repeat and erase.
    r"|\x1b\[[su]|\x1b[78DEM]"  # Save and restore the cursor, and move it by a line.
)
_ASKS = re.compile(
    r"\x1b\[(?:>0?[cq]|[56]n|\?996n|\?u)"  # Its version, status, cursor position, colour scheme and keyboard flags.
    r"|\x1b\](?:1[012]|4;[0-9]{1,3});\?(?:\x07|\x1b\\)"  # Its colours, which an agent cannot set.
)
# Each setting: the sequences that change it, and the one that sets it back.
_SETTINGS = [
    (re.compile(pattern), reset)
    for pattern, reset in (
        (r"\x1b\[[0-9]{0,5}(?:;[0-9]{0,5})?r", "\x1b7\x1b[r\x1b8"),  # The scroll region. A reset moves the cursor.
        (r"\x1b\[[0-6]? q", "\x1b[0 q"),  # The cursor's shape.
        (r"\x1b\[4[hl]", "\x1b[4l"),  # Insert mode.
        (r"\x1b\[>4(?:;[0-2]?)?m", "\x1b[>4m"),  # modifyOtherKeys.
        (r"\x1b[=>]", "\x1b>"),  # The keypad.
        (r"\x1b\([0B]", "\x1b(B"),  # The two character sets, and which one is in use.
        (r"\x1b\)[0B]", "\x1b)B"),
        (r"[\x0e\x0f]", "\x0f"),
    )
]
_MODES_ON = (7, 25)  # Wrapping, and a visible cursor.
_MODES_OFF = (1, 2004, 2026, 2027)  # Cursor keys, bracketed paste, synchronised output and grapheme clusters.
_MODES_THAT_REPORT = (1000, 1002, 1003, 1004, 1006, 1007, 1015, 1016, 2031)  # The mouse, focus and colour scheme.
_MODES = (*_MODES_ON, *_MODES_OFF, *_MODES_THAT_REPORT)
_ALTERNATE_MODES = (47, 1047, 1049)
_SETS_MODES = re.compile(r"\x1b\[\?([0-9]{1,4}(?:;[0-9]{1,4})*)([hl])")
_ASKS_MODE = re.compile(r"\x1b\[\?([0-9]{1,4})\$p")
_SETS_KEYBOARD = re.compile(r"\x1b\[([<=>])([0-9]{0,3})(?:;([1-3]))?u")
_MAX_KEYBOARD_DEPTH = 8


class Allowed:
    """What one agent has done to the terminal."""

    def __init__(self) -> None:
        self.identifications = 0  # How often it has sent IDENTIFY.
        self.provokes_input = False  # Whether the terminal may send something that nobody typed.
        self._has_drawn = False
        self._settings: dict[str, str] = {}  # The latest sequence for each setting, by the one that sets it back.
        self._is_alternate = False
        self._keyboards: dict[bool, list[int]] = {False: [], True: []}  # The main and the alternate screen's flags.

    def filter(self, piece: str) -> list[str]:
        """Return what the terminal is sent in place of one piece of output."""
        if piece[0] not in "\x1b\x0e\x0f":
            return [piece]
        self._has_drawn = True
        if _DRAWS.fullmatch(piece):
            return [piece]
        if found := _SETS_MODES.fullmatch(piece):
            return [each for mode in found[1].split(";") for each in self._set_mode(int(mode), found[2])]
        if found := _SETS_KEYBOARD.fullmatch(piece):
            return self._set_keyboard(found[1], int(found[2] or 0), found[3])
        if piece in (IDENTIFY, "\x1b[0c"):
            self.identifications += 1
            self.provokes_input = True
            return [IDENTIFY]
        if _ASKS.fullmatch(piece) or ((found := _ASKS_MODE.fullmatch(piece)) and int(found[1]) in _MODES):
            self.provokes_input = True
            return [piece]
        if piece == f"{ESC}c":  # Programs use a full reset to clear the screen.
            return ["\x1b[H", "\x1b[2J"]
        for pattern, reset in _SETTINGS:
            if pattern.fullmatch(piece):
                self._settings[reset] = piece
                return [piece]
        return []

    def _set_mode(self, mode: int, letter: str) -> list[str]:
        if mode in _ALTERNATE_MODES and self._is_alternate != (letter == "h"):
            self._is_alternate = letter == "h"
            return [ENTER_ALTERNATE if self._is_alternate else LEAVE_ALTERNATE]
        if mode not in _MODES:
            return []
        if mode in _MODES_THAT_REPORT and letter == "h":
            self.provokes_input = True
        sequence = f"{ESC}[?{mode}{letter}"
        self._settings[f"{ESC}[?{mode}{'h' if mode in _MODES_ON else 'l'}"] = sequence
        return [sequence]

    def _set_keyboard(self, action: str, number: int, how: str | None) -> list[str]:
        """Push, pop or change the keyboard's flags. The entries that were there before the agent stay as they are."""
        stack = self._keyboards[self._is_alternate]
        self.provokes_input = True  # The release of a key may be reported.
        if action == "<":
            count = min(number or 1, len(stack))
            del stack[len(stack) - count :]
            return [f"{ESC}[<{count}u"] if count else []
        if stack and (action == "=" or len(stack) == _MAX_KEYBOARD_DEPTH):
            stack[-1] = {"2": stack[-1] | number, "3": stack[-1] & ~number}.get(how or "1", number)
            return [f"{ESC}[={stack[-1]};1u"]
        stack.append(0 if how == "3" else number)
        return [f"{ESC}[>{stack[-1]}u"]

    def undo(self) -> str:
        """Return what sets the terminal back, and erases whatever the agent has left below the cursor."""
        if not self._has_drawn:
            return ""
        main, alternate = (f"{ESC}[<{len(stack)}u" if stack else "" for stack in self._keyboards.values())
        if self._is_alternate:
            alternate += LEAVE_ALTERNATE
        elif alternate:
            alternate = ENTER_ALTERNATE + alternate + LEAVE_ALTERNATE
        resets = [reset for reset, latest in self._settings.items() if latest != reset]
        # Restoring the cursor also restores the style and the character sets that were saved with it.
        return f"{alternate}{main}{''.join(resets)}{ESC}(B{ESC})B\x0f{ESC}[0m{ESC}[J"

    def redo(self) -> str:
        """Return what gives the agent its settings again after `undo`."""
        main, alternate = ("".join(f"{ESC}[>{flags}u" for flags in stack) for stack in self._keyboards.values())
        if self._is_alternate:
            alternate = ENTER_ALTERNATE + alternate
        elif alternate:
            alternate = ENTER_ALTERNATE + alternate + LEAVE_ALTERNATE
        changes = [latest for reset, latest in self._settings.items() if latest != reset]
        return main + alternate + "".join(f"{ESC}7{each}{ESC}8" if each[-1] == "r" else each for each in changes)
