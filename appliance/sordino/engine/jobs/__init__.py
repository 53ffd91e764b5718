"""The work that the scheduler asks for. Each job takes what it needs, and returns a record."""
