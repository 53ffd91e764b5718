"""Witnesses: another machine cosigns checkpoints that are carried to it as files, and refuses a fork."""
