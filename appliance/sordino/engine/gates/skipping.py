"""Finds the gates with `paths` that a change does not concern.

The verifier's rule covers a gate's `paths` and `judged_by`, and the set-up steps' `inputs`. On top of that, a gate runs
if the change touches a script or a settings file that its command uses, or reaches its paths through a link.
"""

import os

from sordino._verify.text import decode_path, encode_path
from sordino.repo import links

from .interface import Change, GateTools, is_command
from .rechecks.commands import analyze_command
from .rechecks.judging_files import is_used_by_command
from .rechecks.planner import TreeFiles


def skipped_gates(tools: GateTools, change: Change) -> list[str]:
    """Return the run's gates that need not check a change to the code, in the run's order."""
    rule, is_merge = tools.records.monitor.gate_paths, change.task is None
    if not rule.skippable(change.files, [], is_merge):
        return []
    changed = [decode_path(file["path"]) for file in change.files]
    aliases = links.aliases(change.store.links(change.tree), changed)
    if aliases is None:
        return []
    paths = [os.fsdecode(path) for path in (*changed, *aliases)]
    base = TreeFiles(change.store, change.onto)
    skipped = []
    for name in rule.skippable(change.files, list(map(encode_path, aliases)), is_merge):
        gate = tools.plan.gates[name]
        if is_command(gate.run):
            use = analyze_command(gate.run, base.text, gate.cwd)
            if any(is_used_by_command(path, use) for path in paths):
                continue
        skipped.append(name)
    return skipped
