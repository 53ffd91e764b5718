"""The objects that a run's jobs and gates share. Each job is given only those that it uses."""
