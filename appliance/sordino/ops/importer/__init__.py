"""Converts Bernstein's plans, workflows and config to Sordino's, and says what it could not carry over."""
