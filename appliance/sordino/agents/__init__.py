"""Agents: how each one is started, and the prompts that it is given."""
