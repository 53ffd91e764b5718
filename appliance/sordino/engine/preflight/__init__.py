"""The checks before a run starts, resumes or is retried. A run that fails one of them writes no record."""
