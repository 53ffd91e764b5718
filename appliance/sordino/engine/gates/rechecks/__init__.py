"""Rechecks: a gate that passes is run again with the tests as they were before the change.

Otherwise a change could pass a gate by weakening it. `commands` works out what a gate runs, `judging_files` finds the
changed files that affect its result, `planner` decides which rechecks a candidate needs, and `runner` runs them.
"""
