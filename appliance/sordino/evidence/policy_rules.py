"""A policy's rules in words, and how far a waiting change has met them."""

from sordino._verify.model import decider
from sordino._verify.policy.decisions import REJECTED
from sordino._verify.policy.monitor import PolicyMonitor
from sordino._verify.records import Policy
from sordino._verify.text import some
from sordino.log.writer import now

_BUILT_IN_RULES = {
    "default": "no rule objects",
    "own_config": "Sordino's own config and policy need an approval",
    "task": "the plan asks for an approval here",
    "changed_tests": "a person has to look at the changes to the tests",
    "stale_environment": "a person has to look at the changes to the dependencies, which no gate has tried",
    "review": "the run was started with --review",
    "revised": "someone requested changes, so a person has to look at the result",
    "rejected": "the same change was rejected before. It takes the approval of whoever rejected it, or an override",
}


def explain_rule(policy: Policy, rule: str) -> str:
    """Say what a rule of the policy asks. `rule` is its name in a `policy.decided`, such as `approvals.2`."""
    section, _, which = rule.partition(".")
    if section == "deny_paths":
        return f"{rule} denies {policy['deny_paths'][int(which) - 1]}"
    if section == "max_change":
        limit = policy["max_change"]["files"] if which == "files" else policy["max_change"]["lines"]
        return f"{rule} allows {limit:,} {which}"
    if section == "approvals":
        need = policy["approvals"][int(which) - 1]
        return f"{rule} asks {need['count']} of the role {need['role']} to approve {', '.join(need['paths'])}"
    if section == "anomalies" and (approval := policy["anomalies"]["approval"]):
        whom = f"of the role {approval['role']}" if approval["role"] else "who may"
        return f"{rule} asks {approval['count']} {whom} to approve an attempt that stands out"
    return f"{rule}: {_BUILT_IN_RULES[rule]}"


def rule_progress(monitor: PolicyMonitor, task: str, rule: str) -> tuple[str, list[str]]:
    """Return what a rule asks of a waiting change, in words, and whose approvals count towards it so far."""
    asked, approvals = monitor.pending[task], monitor.approvals(task)
    words = explain_rule(monitor.policy, rule)
    if rule != REJECTED:
        return words, [decider(each) for each in approvals.counted(rule, asked["change"], now())]
    needed = list(dict.fromkeys(decider(each) for each in approvals.standing_rejections(asked, now())))
    if needed:
        return f"{words}; still needs {some(needed)}", []
    return f"{words}; that approval was given", []
