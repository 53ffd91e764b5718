"""The value types that config and plan files share, with their validators."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, SerializationInfo, ValidationInfo

from sordino._verify.shapes import NAME_PATTERN

from .spelling import read_pattern, write_pattern
from .yamlfile import Written

MAX_PATTERN = 1024
_BREAKS_A_LINE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")  # Or reverses the text's direction.


def _name(value: str) -> str:
    if not re.fullmatch(NAME_PATTERN, value):
        raise ValueError("use up to 100 ASCII letters, digits, dots, dashes and underscores, a letter or digit first")
    return value


def _argument(value: str) -> str:
    if "\0" in value:
        raise ValueError("no program can be given a NUL character. Remove it")
    return value


def _text(value: str) -> str:
    if not value.strip():
        raise ValueError("it is blank. Fill it in")
    return _argument(value)


def _command(value: str) -> str:
    if len(value.encode()) > 1 << 16:
        raise ValueError("it is longer than 64 KiB. Put it in a script")
    return _text(value)


def _line(value: str) -> str:
    if _BREAKS_A_LINE.search(_text(value).strip()) or len(value) > 200:
        raise ValueError("use one line of up to 200 characters, with no control character")
    return value.strip()


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        raise ValueError("give the name of an environment variable: letters, digits and underscores, with no $")
    return value


def checked_pattern(value: str, context: object) -> str:
    """Return a pattern that a person has written, or refuse it as mistyped. One from a record is left as it is."""
    if not isinstance(context, Written) or len(value) > 2 * MAX_PATTERN:
        return value
    if value in context.joined:
        cause = f"the next line is indented further, so both are read as the one pattern `{value[:80]}`"
        raise ValueError(f"{cause}. Give each its own item, with all the dashes of the list in one column")
    if re.search(r"\{.*(?<!\\),.*\}", value):
        raise ValueError("braces are not expanded. List each alternative on its own")
    return read_pattern(value)


def _as_written(value: str, info: SerializationInfo) -> str:
    return write_pattern(value) if isinstance(info.context, Written) else value


def _ignore_rule(value: str, info: ValidationInfo) -> str:
    if len(_text(value)) > MAX_PATTERN:
        raise ValueError(f"it is longer than {MAX_PATTERN} characters. Shorten it")
    checked_pattern(value, info.context)
    return value  # Git reads the backslashes itself.


def _pattern(value: str, info: ValidationInfo) -> str:
    value = checked_pattern(_text(value), info.context)
    names = [name for name in value.split("/") if name not in ("", ".")]
    if value.startswith(("/", "!", "~/")) or ".." in names or "\\" in value or len(value) > MAX_PATTERN:
        raise ValueError("write a path from the repository's root, such as src/**, with no leading / or !, .. or \\")
    if any("**" in name and name != "**" for name in names):
        raise ValueError("** matches whole folders only. Write it as in src/**/*.py")
    return "/".join(names) or "**"


def _folder(value: str, info: ValidationInfo) -> str:
    if value.strip("./") == "" and ".." not in value and not value.startswith("/"):
        return "."
    folder = _pattern(value, info)
    if "*" in folder or "?" in folder:
        raise ValueError("name one folder, with no wildcard")
    return folder


def _output_folder(value: str, info: ValidationInfo) -> str:
    if value.startswith("~/"):
        folder = _folder(value.removeprefix("~/") or ".", info)
        if folder == ".":
            raise ValueError("name a folder inside the home folder, such as ~/.m2/repository")
        return f"~/{folder}"
    folder = _pattern(value, info).removesuffix("/**")
    if not folder.strip("*/") or ".git" in folder.lower().split("/") or folder == "~":
        raise ValueError("name a folder that git does not track, such as node_modules or ~/.m2/repository")
    return folder


def _cache_folder(value: str, info: ValidationInfo) -> str:
    folder = _output_folder(value, info)
    if "*" in folder or "?" in folder:
        raise ValueError("name one folder, with no wildcard")
    return folder


def _duration(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"([0-9]{1,9}) ?([smhd]?)", value.strip().lower())
    if not found:
        raise ValueError("write a time as 3d, 12h, 30m or a number of seconds")
    return int(found[1]) * {"m": 60, "h": 3600, "d": 24 * 3600}.get(found[2], 1)


def _sha256(value: str) -> str:
    digest = value.lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError("give the whole digest, 64 hex digits")
    return digest


Name = Annotated[str, AfterValidator(_name)]
Argument = Annotated[str, AfterValidator(_argument)]
Text = Annotated[str, AfterValidator(_text)]
Command = Annotated[str, AfterValidator(_command)]
Line = Annotated[str, AfterValidator(_line)]
Variable = Annotated[str, AfterValidator(_variable)]
Pattern = Annotated[str, AfterValidator(_pattern), PlainSerializer(_as_written)]
Folder = Annotated[str, AfterValidator(_folder), PlainSerializer(_as_written)]  # In the repository. Its root is ".".
# Folders that tools write: in the repository, or in the sandbox's home if they start with ~/.
OutputFolder = Annotated[str, AfterValidator(_output_folder), PlainSerializer(_as_written)]
CacheFolder = Annotated[str, AfterValidator(_cache_folder), PlainSerializer(_as_written)]
IgnoreRule = Annotated[str, AfterValidator(_ignore_rule)]
Seconds = Annotated[int, Field(ge=1, le=7 * 24 * 3600)]
Duration = Annotated[int, BeforeValidator(_duration), Field(ge=1, le=366 * 24 * 3600)]
Sha256 = Annotated[str, AfterValidator(_sha256)]
