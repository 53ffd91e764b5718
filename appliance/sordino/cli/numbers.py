"""Refuses a mistyped number on the command line. Typer would read `--tokens 2.000` as 2."""

from collections.abc import Callable
from functools import partial
from typing import Any

import typer


def check_numbers(command: Any) -> None:
    """Add the check to every option of a command and of its subcommands, so that no new option can lack it."""
    for option in command.params:
        option.process_value = partial(_checked, option, option.process_value)
    for subcommand in getattr(command, "commands", {}).values():
        check_numbers(subcommand)


def _checked(option: Any, read: Callable[[Any, Any], Any], context: Any, given: Any) -> Any:
    value = read(context, given)
    is_repeated = isinstance(value, list | tuple)
    for number, written in zip(value, given or (), strict=False) if is_repeated else [(value, given)]:
        if type(number) is int and isinstance(written, str) and not written.isdecimal():
            from sordino.config.spelling import number_slip

            if slip := number_slip(written, whole=True):
                raise typer.BadParameter(f"{slip}.", context, option)
    return value
