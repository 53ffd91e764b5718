"""Changes that wait for people, and how their decisions reach a run."""
