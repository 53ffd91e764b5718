"""Finds secrets and personal data, and tells where they are without repeating them."""

from .scanner import KINDS, Finding, Scanner

__all__ = ["KINDS", "Finding", "Scanner"]
