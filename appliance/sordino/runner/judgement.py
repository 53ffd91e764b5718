"""Puts a change to the policy, and the policy's answer on the record."""

from .._verify import globs
from .._verify.gitobjects import SUBMODULE
from .._verify.policy import change_digest
from .._verify.records import Record
from .._verify.text import decode_path, encode_path
from ..plan.tasks import Task
from ..repo import links
from ..repo.store import Store
from .context import Run

MAX_SCANNED = 64 << 20
_OTHER_RULES = {
    "default": "no rule objects",
    "own_config": "Sordino's own config and policy need an approval",
    "task": "the plan asks for an approval here",
}


class Refused(Exception):
    def __init__(self, cause: str, details: list[str]) -> None:
        more = f", and {len(details) - 10} more" if len(details) > 10 else ""
        self.cause, self.detail = cause, ", ".join(details[:10]) + more


def measure(store: Store, policy: Record, onto: str, tree: str, files: list[Record]) -> Record:
    """What the policy needs to know beyond the list of files."""
    others: list[bytes] | None = []
    if policy.keys() & {"deny_paths", "approvals"}:
        others = links.aliases(store.links(tree), (decode_path(file["path"]) for file in files))
    if others is None:
        raise Refused("too_large", [f"symbolic links give it more than {links.MAX_ALIASES} other names"])
    counted = "lines" in policy.get("max_change", {})
    return {"aliases": list(map(encode_path, others)), "lines": store.changed_lines(onto, tree) if counted else None}


def _secrets(run: Run, store: Store, files: list[Record]) -> list[str]:
    """Each place, never the value."""
    assert run.scanner
    found, allowed = [], run.conduct.policy["secrets"].get("allow_paths", ())
    for file in files:
        if file["sha256"] and not globs.covers(allowed, path := file["path"]):
            old = file["old"] and file["old"]["mode"] != SUBMODULE
            new = store.read_within(file["new"]["id"], MAX_SCANNED)
            if new is None:
                found.append(f"{path} is larger than the {MAX_SCANNED >> 20} MiB that can be scanned")
                continue
            before = store.read_within(file["old"]["id"], MAX_SCANNED) if old else None
            found += [f"{path}:{each.line} ({each.kind})" for each in run.scanner.added(path, before or b"", new)]
    return found


def add_digests(store: Store, files: list[Record]) -> None:
    for file in files:
        new = file["new"]
        file["sha256"] = store.sha256(new["id"]) if new and new["mode"] != SUBMODULE else None


def judge(run: Run, task: Task | None, candidate: int, onto: str, tree: str, files: list[Record]) -> bool:
    """Whether the change has to wait for approval. Raises if it may never land."""
    conduct, policy, store = run.conduct, run.conduct.policy, run.store_of(task)
    add_digests(store, files)
    facts = measure(store, policy, onto, tree, files)
    facts["lines"] = facts["lines"] and facts["lines"] * bool(task)  # A delivery adds no line that a task did not.
    verdict, rules = conduct.decide(candidate, files, **facts)
    secrets = _secrets(run, store, files) if policy.get("secrets", {}).get("changes") else None
    record = {"type": "policy.decided", "candidate": candidate, "policy_digest": conduct.started["policy_digest"]}
    record |= {"decision": verdict, "rules": rules, **facts, "secrets": secrets if secrets is None else len(secrets)}
    # An allowed change's files are listed once, when it lands.
    record |= {} if verdict == "allow" else {"change": change_digest(files), "files": files}
    if candidate not in conduct.decided:  # It is there where a crash came just after it.
        run.recorder.submit(record)
    if secrets:
        raise Refused("secret", secrets)
    if verdict == "deny":
        raise Refused("denied", [explain(policy, rule) for rule in rules])
    return conduct.grounds(candidate) is None


def explain(policy: Record, rule: str) -> str:
    section, _, which = rule.partition(".")
    if section == "deny_paths":
        return f"{rule} denies {policy[section][int(which) - 1]}"
    if section == "max_change":
        return f"{rule} allows {policy[section][which]:,} {which}"
    if section == "approvals":
        need = policy[section][int(which) - 1]
        return f"{rule} asks {need['count']} of the role {need['role']} to approve {', '.join(need['paths'])}"
    if section == "anomalies":
        need = policy[section]["approval"]
        whom = f"of the role {need['role']}" if need["role"] else "who may"
        return f"{rule} asks {need['count']} {whom} to approve an attempt that stands out"
    return f"{rule}: {_OTHER_RULES[rule]}"
