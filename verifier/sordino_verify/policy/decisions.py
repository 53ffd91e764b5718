"""A policy, as a run records it, and what it says of a change, a person or a sum. The runner asks this same code."""

import json
import re
import unicodedata
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple

from .. import globs
from ..content.git_objects import SUBMODULE, SYMLINK
from ..core.lines import JsonObject as Record
from ..text import decode_path

CONFIG = "sordino.yaml"
# The rules that make a change wait under any policy.
OWN_CONFIG, OWN_TASK, CHANGED_TESTS, REJECTED = "own_config", "task", "changed_tests", "rejected"
RIGHTS = ("view", "run", "approve", "override", "export", "administer")
SCOPES = ("attempt", "task", "run", "person", "month")
# Each of these can only forbid more, so a repository may add to what its site has.
ADDITIVE = ("deny_paths", "required_gates", "gates", "approvals")
BOUNDS = ("max_change", "budgets", "seats", "breaker", "growth")
# What macOS leaves out of a name, and Windows off its end.
_IGNORED = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]|(?<=[^./ ])[. ]+(?=/|$)")


def digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def change_digest(files: list[Record]) -> str:
    sides = ([side and [side["mode"], side["id"]] for side in (file["old"], file["new"])] for file in files)
    return digest([[file["path"], *both, file["sha256"]] for file, both in zip(files, sides, strict=True)])


def _least(site: Any, own: Any) -> Any:
    if type(site) is not dict or type(own) is not dict:
        return min(value for value in (site, own) if value is not None)
    return {key: _least(site.get(key), own.get(key)) for key in site | own}


def tighten(site: Record, own: Record) -> Record:
    """The site's policy, with all that another forbids and nothing that it allows."""
    merged = site | {key: _least(site.get(key), own[key]) for key in BOUNDS if key in own}
    for key in own.keys() & ADDITIVE:
        merged[key] = site.get(key, []) + [item for item in own[key] if item not in site.get(key, [])]
    if switched_on := {key: True for key in ("changes", "requests") if own.get("secrets", {}).get(key)}:
        merged["secrets"] = site.get("secrets", {}) | switched_on
    if "anomalies" in own:
        merged.setdefault("anomalies", own["anomalies"])
    return merged | {key: True for key in ("sign_commits", "require_sinks") if own.get(key)}


def _folded(text: str) -> str:
    """Names that some file system takes for one and the same come out equal."""
    text = text if text.isascii() else unicodedata.normalize("NFKC", text)
    return _IGNORED.sub("", text.casefold().replace("\\", "/"))


def _touches(patterns: Iterable[str], paths: list[str], links: list[str]) -> bool:
    for pattern in map(_folded, patterns):
        for path in paths:
            if globs.matches(pattern, path) or globs.matches(pattern + "/**", path):
                return True
        if links:  # A link in the place of a folder decides all that lies below it.
            folders = [pattern[:at] for at, char in enumerate(pattern) if char == "/"]
            exact = [folder for folder in folders if not folder.endswith("**")]
            if any(globs.matches(folder, link, below=False) for link in links for folder in exact):
                return True
    return False


class Decision(NamedTuple):
    verdict: str  # "allow", "deny", or "approval".
    rules: list[str]


def decide(policy: Record, own_files: list[str], files: list[Record], aliases: list[str], lines: int) -> Decision:
    """`aliases` are other paths that the change affects, through symbolic links."""

    def folded(recorded: Iterable[str]) -> list[str]:
        return [_folded(decode_path(path).decode(errors="replace")) for path in recorded]

    def is_link(side: Record | None) -> bool:
        return side is not None and side["mode"] in (SYMLINK, SUBMODULE)

    paths = folded([*(file["path"] for file in files), *aliases])
    links = folded(file["path"] for file in files if is_link(file["old"]) or is_link(file["new"]))
    denied = enumerate(policy.get("deny_paths", ()), 1)
    rules = [f"deny_paths.{number}" for number, pattern in denied if _touches([pattern], paths, links)]
    size = {"files": len(files), "lines": lines}
    rules += [f"max_change.{name}" for name, most in sorted(policy.get("max_change", {}).items()) if size[name] > most]
    if rules:
        return Decision("deny", rules)
    guarded = enumerate(policy.get("approvals", ()), 1)
    rules = [f"approvals.{number}" for number, rule in guarded if _touches(rule["paths"], paths, links)]
    if policy.get("protect_config", True) and _touches([CONFIG, *own_files], paths, links):
        rules.append(OWN_CONFIG)
    return Decision("approval", rules) if rules else Decision("allow", ["default"])


def person_of(policy: Record, account: str) -> str | None:
    return next(
        (name for name, person in policy.get("people", {}).items() if person.get("account", name) == account), None
    )


def asks_for_approvals(policy: Record) -> bool:
    return bool(policy.get("approvals") or policy.get("anomalies", {}).get("approval"))


def roles_with(policy: Record, right: str) -> dict[str, Record]:
    return {name: role for name, role in policy.get("roles", {}).items() if right in role.get("may", ())}


def _own_roles(policy: Record, person: str | None, right: str) -> list[Record]:
    held = policy.get("people", {}).get(person, {}).get("roles", ())
    return [role for name, role in roles_with(policy, right).items() if name in held]


def may(policy: Record, person: str | None, right: str) -> bool:
    """A right that no role names is everyone's, except that of overriding."""
    return bool(_own_roles(policy, person, right)) or not (roles_with(policy, right) or right == "override")


def may_use(policy: Record, user: str, name: str, agent: Record, endpoint: Record | None) -> bool:
    used = {"agents": {name, agent["adapter"]}}
    used |= {"models": {endpoint["model"]}, "endpoints": {agent["endpoint"], endpoint["url"]}} if endpoint else {}
    roles = _own_roles(policy, person_of(policy, user), "run") or [{}]
    return any(all(kind not in role or names & set(role[kind]) for kind, names in used.items()) for role in roles)


def _is_kept(wanted: Record, gate: Record | None) -> bool:
    """Whether a run's gate has the command of the policy's, and is judged by at least the same files."""
    if gate is None or gate["run"] != wanted["run"]:
        return False
    return set(wanted.get("judged_by", ())) <= set(gate.get("judged_by", ()))


def objection(policy: Record, started: Record, user: str) -> tuple[str, str] | None:
    """The rule that keeps this user from starting or resuming this run, and why."""
    person = person_of(policy, user)
    if not may(policy, person, "run"):
        return "roles", f"the account {user} has no role that may run"
    for name, agent in started["agents"].items():
        endpoint = started["endpoints"].get(agent["endpoint"])
        if not may_use(policy, user, name, agent, endpoint):
            with_model = f" with {endpoint['model']} at {agent['endpoint']}" if endpoint else ""
            return "roles", f"no role of {person} may use the agent {name}{with_model}"
        if endpoint and not endpoint["price"] and any("cost" in bound for bound in policy.get("budgets", {}).values()):
            return "budgets", f"the endpoint {agent['endpoint']} has no price, so a budget in money could not bind"
        if endpoint and not endpoint["price"] and policy.get("anomalies", {}).get("burn"):
            return "anomalies", f"the endpoint {agent['endpoint']} has no price, so `burn` could never warn"
    gates = {gate["name"]: gate for gate in started["gates"]}
    present = [gate["name"] for gate in (*started["gates"], *started["reviews"])]
    missing = [name for name in policy.get("required_gates", ()) if name not in present]
    missing += [gate["name"] for gate in policy.get("gates", ()) if not _is_kept(gate, gates.get(gate["name"]))]
    return ("required_gates", f"the gate {missing[0]} is missing, or is not the policy's own") if missing else None
