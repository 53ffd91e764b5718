"""A pack's `report.html`: one page to read and print, with no script and nothing remote."""

from .page import render

__all__ = ["render"]
