"""Finds known vulnerabilities offline, from a snapshot of OSV advisories."""

MAX_AGE_DAYS = 30
NEEDS_EXTRA = "It needs pip-audit 2.10 or later: install sordino[audit], or a wheelhouse built with that extra."
