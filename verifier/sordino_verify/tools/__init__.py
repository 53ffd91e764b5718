"""Compares the evidence with a git repository or a file, and checks wheelhouses."""
