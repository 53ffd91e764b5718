"""Replaces one passage of a file. Models often get its indentation wrong, so that is forgiven where it is safe."""

from .workspace import Refused


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def split_lines(text: str) -> list[str]:
    """Return the lines without their ends. Unlike `splitlines`, it does not split at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []


def join_lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def margin(lines: list[str]) -> str:
    """Return the indentation of the least indented line."""
    return min((indentation(line) for line in lines if line.strip()), key=len, default="")


def moved(lines: list[str], old_margin: str, new_margin: str) -> list[str]:
    """Return the lines with another margin."""
    return [new_margin + line.removeprefix(old_margin) if line.strip() else line for line in lines]


def uses_crlf(text: str) -> bool:
    return text.count("\r\n") == text.count("\n") > 0


def shape(lines: list[str]) -> list[str]:
    """Return the lines without their margin, or space at their ends."""
    return [line.rstrip() for line in moved(lines, margin(lines), "")]


def replace_once(path: str, text: str, old: str, new: str) -> str:
    """Return the file's text with `old` replaced. Raises unless `old` is there exactly once."""
    if uses_crlf(text):
        unix = (part.replace("\r\n", "\n") for part in (text, old, new))
        return replace_once(path, *unix).replace("\n", "\r\n")
    if not old.strip():
        raise Refused(f"The text to replace in {path} is empty. Give some lines of the file.")
    # Whole lines are matched as lines. Otherwise `x = 1` would be found in `max = 1`.
    if not old.endswith("\n") and old in text:
        if text.index(old) != text.rindex(old):
            raise _ambiguous(path)
        return text.replace(old, new)
    return _replace_lines(path, text, old, new)


def _replace_lines(path: str, text: str, old: str, new: str) -> str:
    lines, wanted = split_lines(text), split_lines(old)
    size, first = len(wanted), wanted[0].strip()
    starts = [at for at, line in enumerate(lines) if line.strip() == first]
    found = [at for at in starts if lines[at : at + size] == wanted]
    found = found or [at for at in starts if shape(lines[at : at + size]) == shape(wanted)]
    if len(found) > 1:
        raise _ambiguous(path)
    if not found:
        hint = f" Its first line is at line {starts[0] + 1}, but the rest differs." if starts else ""
        raise Refused(f"The text to replace is not in {path}.{hint} Copy it exactly from the file as it is now.")
    [at] = found
    lines[at : at + size] = moved(split_lines(new), margin(wanted), margin(lines[at : at + size]))
    return join_lines(lines) if text.endswith("\n") else "\n".join(lines)


def _ambiguous(path: str) -> Refused:
    return Refused(f"The text to replace is in {path} more than once. Include more of the lines around it.")
