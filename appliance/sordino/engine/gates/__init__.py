"""Gates: commands that a tree must pass before it lands."""
