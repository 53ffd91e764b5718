"""Passphrases and PINs: from a file that a variable names, or from the terminal. Never from an argument."""

import getpass
import os
import sys
import unicodedata

from sordino._verify.errors import UsageError
from sordino._verify.io.trust_files import read_text
from sordino.errors import SordinoError


def ask_secret(what: str, *variables: str, twice: bool = False) -> str:
    """Return a secret from the file that the first set variable names, or else ask for it at the terminal."""
    if path := next(filter(None, map(os.environ.get, variables)), None):
        try:
            secret = read_text(path).removesuffix("\n")
        except UsageError as error:
            raise SordinoError(f"{error}. It should hold {what}.") from None
    elif sys.stdin and sys.stdin.isatty():
        secret = getpass.getpass(f"Enter {what}: ")
        if twice and getpass.getpass("Once more: ") != secret:
            raise SordinoError("the two differ, and nothing was changed. Try again.")
    else:
        raise SordinoError(
            f"Sordino needs {what}. Put it in a file and name that in {variables[0]}, or use a terminal."
        )
    if not secret:
        raise SordinoError(f"{what} is empty. Give one.")
    return unicodedata.normalize("NFC", secret)  # Keyboards differ in how they spell an accent.
