"""Writes an evidence pack, with its report, its table of changes and its OSCAL document."""
