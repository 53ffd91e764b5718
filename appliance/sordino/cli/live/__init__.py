"""A run in the terminal, as it goes on. It needs the `live` extra."""
