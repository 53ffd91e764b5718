"""Puts a change to the policy, and the policy's answer on the record."""

from sordino._verify import globs
from sordino._verify.content.git_objects import SUBMODULE
from sordino._verify.policy.decisions import change_digest
from sordino._verify.records import Record
from sordino._verify.text import decode_path, encode_path, some
from sordino.config.plan import Task
from sordino.engine.context import Built, Run
from sordino.engine.gates.blob_scan import added_secrets
from sordino.engine.unerasable import names_a_credential
from sordino.repo import links
from sordino.repo.store import Store

MAX_SCANNED = 64 << 20
_OTHER_RULES = {
    "default": "no rule objects",
    "own_config": "Sordino's own config and policy need an approval",
    "task": "the plan asks for an approval here",
    "changed_tests": "a person has to look at the changes to the tests",
    "rejected": "the same change was rejected before. It takes the approval of whoever rejected it, or an override",
}


class Refused(Exception):
    def __init__(self, cause: str, details: list[str]) -> None:
        self.cause, self.detail = cause, some(details)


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
            if store.size(new := file["new"]["id"]) > MAX_SCANNED:
                found.append(f"{path} is larger than the {MAX_SCANNED >> 20} MiB that can be scanned")
                continue
            old = file["old"]["id"] if file["old"] and file["old"]["mode"] != SUBMODULE else None
            found += [f"{path}:{line} ({kind})" for line, kind in added_secrets(run.scanner, store, path, old, new)]
    return found


def add_digests(store: Store, files: list[Record]) -> None:
    for file in files:
        new = file["new"]
        file["sha256"] = store.sha256(new["id"]) if new and new["mode"] != SUBMODULE else None


def _rejections(run: Run, task: Task | None, files: list[Record], waits: bool) -> list[Record]:
    """The log was read for them when the run last started or resumed. It is read again before a person is asked."""
    if task is None or not run.conduct.version.keeps_rejections:
        return []
    if waits:
        run.rejections.refresh()
    return run.rejections.bearing_on(task.id, files)


def judge(run: Run, built: Built, candidate: int, tree: str, files: list[Record]) -> bool:
    """Whether the change has to wait for approval. Raises if it may never land."""
    task, onto = built.task, built.onto
    conduct, policy, store = run.conduct, run.conduct.policy, run.store_of(task)
    if task and conduct.started["rules"] > 1 and names_a_credential(run.project, files):
        raise Refused("secret", ["the name of a new file"])
    add_digests(store, files)
    facts = measure(store, policy, onto, tree, files)
    facts["lines"] = facts["lines"] and facts["lines"] * bool(task)  # A delivery adds no line that a task did not.
    verdict, rules = conduct.decide(candidate, files, **facts)
    if rejections := _rejections(run, task, files, verdict == "approval" or bool(built.judges)):
        verdict, rules = conduct.decide(candidate, files, **facts, rejections=rejections)
    secrets = _secrets(run, store, files) if policy.get("secrets", {}).get("changes") else None
    record = {"type": "policy.decided", "candidate": candidate, "policy_digest": conduct.started["policy_digest"]}
    record |= {"decision": verdict, "rules": rules, **facts, "secrets": secrets if secrets is None else len(secrets)}
    if verdict != "allow" or built.judges or rejections:  # Otherwise its files are listed once, when it lands.
        record |= {"change": change_digest(files), "files": files}
    if rejections:
        record["rejections"] = rejections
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
