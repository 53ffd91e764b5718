"""Errors that the operator can fix. Each message names the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class SordinoError(Exception):
    """Bad input or set-up. Raised before a run starts, it means that nothing ran."""


class Forbidden(SordinoError):
    """None of the person's roles allows the action."""


class NotFound(SordinoError):
    """There is no such run, task or file."""


@contextmanager
def needing_extra(name: str, what: str = "this command") -> Iterator[None]:
    """Turn a failed import in the block into an error that names the optional extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f'Install with pip install ".[{name}]", or build the wheelhouse with --extra {name}.'
        raise SordinoError(f"{what} needs the `{name}` extra, and {error.name} is missing. {remedy}") from None
