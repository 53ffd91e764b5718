"""The built-in agent: a model reads and changes files until it says that it is done.

This package is copied into the agent's sandbox and runs there, so it uses the standard library alone.
The runner never imports it, and it is trusted no more than any other agent.
"""
