"""Runs a plan: the scheduler decides, and jobs run the agents, the gates and the landing."""
