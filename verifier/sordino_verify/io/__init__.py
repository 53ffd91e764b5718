"""Reads packs, state folders and the auditor's own files."""
