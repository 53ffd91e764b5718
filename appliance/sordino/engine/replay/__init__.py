"""Replays a recorded run, or compares two runs. Nothing here writes to the log or moves a branch."""
