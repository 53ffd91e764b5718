"""Checks of features that only some runs use."""
