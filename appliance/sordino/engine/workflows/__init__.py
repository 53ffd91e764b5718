"""Workflows: steps with inputs, conditions and bounded loops, which compile to a plan."""
