"""Runs agents and gates in isolation, and controls what they can see and use."""
