"""Does a recorded run again, or compares two. Nothing here writes to the log or moves a branch."""
