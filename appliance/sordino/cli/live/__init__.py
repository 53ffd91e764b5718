"""A run in the terminal, as it happens. It needs the `live` extra."""
