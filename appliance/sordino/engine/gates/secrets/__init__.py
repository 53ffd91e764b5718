"""The scanner: finds secrets and personal data, and reports where they are without repeating them."""

from .scanner import KINDS, Finding, Scanner

__all__ = ["KINDS", "Finding", "Scanner"]
