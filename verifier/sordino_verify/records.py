"""The fields of every record type. A record may have more; it may not lack one."""

import re
from functools import cache
from typing import Any

from .errors import Failure
from .policy.decisions import GATE
from .shapes import (
    COUNT,
    FLAG,
    GIT_ID,
    NAME,
    OBJECT,
    SHA256,
    TEXT,
    TIME,
    Shape,
    fields,
    list_of,
    map_of,
    matching,
    members,
    optional,
)

Record = dict[str, Any]

# The salted digest of something in the run's content, which the content check then looks for.
CONTENT = matching(r"[0-9a-f]{64}")
MAYBE_CONTENT = optional(CONTENT)

_ATTEMPT = {"task": NAME, "attempt": COUNT}
_USAGE = {"tokens_in": COUNT, "tokens_out": COUNT, "estimated": FLAG, "cost": optional(COUNT)}
_PROCESS = {"exit": optional(COUNT), "ms": COUNT, "output": CONTENT, "output_bytes": COUNT, "cut": FLAG}
_GATE_RESULT = {"result": matching("passed|failed|timeout|unable|cancelled"), **_PROCESS}
_ENTRY = optional(fields(mode=matching("[0-7]{6}"), id=GIT_ID))
_PRICE = optional(fields(input=COUNT, output=COUNT))
_PLACE = {"url": TEXT, "addresses": list_of(TEXT), "proxy": optional(TEXT)}
_KNOWN_ENDPOINT = fields(**_PLACE, model=TEXT, price=_PRICE)
# It has `allow` only if it takes more than the gateway's own lists do.
_ENDPOINT = Shape(
    lambda value: _KNOWN_ENDPOINT.fits(value) and list_of(TEXT).fits(value.get("allow", [])), OBJECT.spelling
)
# Whose door it is: an attempt's or a gate's.
_HOLDER = {"task": optional(NAME), "attempt": optional(COUNT), "candidate": optional(COUNT), "gate": optional(NAME)}
_POLICY = {"policy": OBJECT, "policy_digest": SHA256}
FILES = list_of(fields(path=TEXT, old=_ENTRY, new=_ENTRY, sha256=optional(SHA256)))
_SKILLS = list_of(fields(name=NAME, digest=SHA256))
_REVIEW = {"task": NAME, "candidate": COUNT, "gate": NAME, "agent": NAME}
_REQUEST = {
    "call": COUNT,
    "route": NAME,
    "betas": optional(TEXT),
    "request": CONTENT,
    "shares": optional(list_of(COUNT)),
    "usage_asked": FLAG,
}
_REPLY = {
    "call": COUNT,
    "status": optional(COUNT),
    "outcome": matching("complete|incomplete|error|abandoned"),
    **_USAGE,
    "ms": COUNT,
    "waits": COUNT,
    "reply": CONTENT,
}
# The model that a reply names, and what is wrong with the way that it ended.
_NAMED_MODEL = matching(r"[^\ud800-\udfff]{1,200}", r'[^"\\\x00-\x1f]{1,200}+')
_AS_READ = {"named_model": _NAMED_MODEL, "ending": NAME}
_SIGNER = {"person": optional(NAME), "key": TEXT, "decision": matching("approve|reject|override")}
_PASSED = {"gates": list_of(NAME), "approvals": list_of(fields(**_SIGNER))}
# How the machine stood when a run began, or was resumed.
_SETUP = {
    "version": TEXT,
    "user": TEXT,
    "jobs": COUNT,
    "install": optional(SHA256),
    "profile": TEXT,
    "site_profile": optional(SHA256),
    "networks": list_of(TEXT),
    "firewall": FLAG,
    "canary": optional(matching("blocked")),
    "sandbox": fields(backend=TEXT, limits=TEXT),
    "agents": map_of(fields(adapter=TEXT, endpoint=optional(NAME), translation=optional(TEXT), card=OBJECT)),
    "endpoints": map_of(_ENDPOINT),
    "mirrors": map_of(fields(**_PLACE)),
}

CONTROL: dict[str, dict[str, Shape]] = {
    "genesis": {"format": COUNT, "origin": TEXT, "key": TEXT},
    "trust.granted": {"repo": TEXT, "digest": SHA256, "user": TEXT},
    "log.recovered": {"bytes": COUNT, "sha256": SHA256, "file": TEXT},
    "key.rotated": {"key": TEXT, "root": SHA256, "old_signature": TEXT, "new_signature": TEXT, "user": TEXT},
    "key.revoked": {"key": TEXT, "user": TEXT},
    "hmac.rotated": {"user": TEXT},
    "content.erased": {"of": NAME, "digests": optional(list_of(SHA256)), "reference": optional(NAME), "user": TEXT},
    "content.lost": {"of": NAME, "digests": list_of(SHA256), "commits": list_of(GIT_ID), "user": TEXT},
    "policy.adopted": {**_POLICY, "user": TEXT},
    "token.issued": {
        "token": NAME,
        "sha256": SHA256,
        "account": TEXT,
        "scope": matching("metrics|read|write"),
        "expires": TIME,
        "user": TEXT,
    },
    "group.delivered": {"of": NAME, "commit": GIT_ID, "user": TEXT},
    "forge.published": {"of": NAME, "forge": NAME, "commit": GIT_ID, "pull": COUNT, "user": TEXT},
    "token.revoked": {"token": NAME, "user": TEXT},
    "wheelhouse.audited": {
        "manifest": optional(SHA256),
        "snapshot": SHA256,
        "snapshot_time": TIME,
        "result": matching("clean|vulnerable|stale|incomplete"),
        "packages": COUNT,
        "findings": COUNT,
        "user": TEXT,
    },
    "seal": {
        "scope": matching("all|runs|range"),
        "from": optional(TIME),
        "until": optional(TIME),
        "withheld": FLAG,
        "flagged": COUNT,
        "controls": COUNT,
        "runs": map_of(COUNT),
        "user": TEXT,
    },
}

OF_A_RUN: dict[str, dict[str, Shape]] = {
    "run.started": {
        "rules": COUNT,
        **_SETUP,
        "repo": TEXT,
        "plain": FLAG,
        "branch": optional(TEXT),
        "base": GIT_ID,
        "tree": GIT_ID,
        "tasks": COUNT,
        "gates": list_of(GATE),
        "reviews": list_of(fields(name=NAME, agents=list_of(NAME))),
        "retries": optional(fields(run=NAME, base=GIT_ID)),
        "deliver": matching("always|done|never"),
        **_POLICY,
        "own_files": list_of(TEXT),
        "config": CONTENT,
    },
    "task.planned": {
        "task": NAME,
        "title": optional(TEXT),
        "kind": matching("code|artifact|plan"),
        "by": optional(NAME),
        "from_model": FLAG,
        "role": optional(NAME),
        "agent": NAME,
        "routed": FLAG,
        "escalation": list_of(NAME),
        "skills": _SKILLS,
        "needs": list_of(NAME),
        "when": list_of(fields(task=NAME, path=TEXT, present=FLAG)),
        "approval": optional(fields(role=optional(NAME), count=COUNT)),
        "owns": optional(list_of(TEXT)),
        "attempts": COUNT,
        "timeout": COUNT,
        "exists": list_of(TEXT),
        "checks": list_of(fields(name=NAME, run=TEXT)),
        "prompt": CONTENT,
    },
    "attempt.started": {**_ATTEMPT, "agent": NAME, "base": GIT_ID, "tree": GIT_ID, "card": SHA256, "brief": CONTENT},
    "model.request": {**_ATTEMPT, **_REQUEST},
    "model.reply": {**_ATTEMPT, **_REPLY},
    "door.refused": {**_HOLDER, "reason": NAME, "target": CONTENT},
    "door.warned": {**_ATTEMPT, "call": COUNT, "reason": NAME},
    "door.tripped": {**_ATTEMPT, "rule": NAME},
    "agent.restarted": {**_ATTEMPT, "brief": CONTENT},
    "mirror.reached": {**_HOLDER, "mirror": NAME, "target": CONTENT},
    "agent.finished": {
        **_ATTEMPT,
        **_PROCESS,
        "refused": COUNT,
        "tree": optional(GIT_ID),
        "cause": optional(NAME),
        "detail": MAYBE_CONTENT,
    },
    "candidate.proposed": {"candidate": COUNT, "task": optional(NAME), "attempt": COUNT, "onto": GIT_ID},
    "policy.decided": {
        "candidate": COUNT,
        "policy_digest": SHA256,
        "decision": matching("allow|deny|approval"),
        "rules": list_of(NAME),
        "aliases": list_of(TEXT),
        "lines": optional(COUNT),
        "secrets": optional(COUNT),
        "change": optional(SHA256),
        "files": optional(FILES),
    },
    "candidate.built": {
        "candidate": COUNT,
        "tree": optional(GIT_ID),
        "waits": FLAG,
        "cause": optional(NAME),
        "detail": MAYBE_CONTENT,
    },
    "candidate.dropped": {"candidate": COUNT},
    "gate.started": {"candidate": COUNT, "gate": NAME, "tree": GIT_ID},
    "gate.finished": {"candidate": COUNT, "gate": NAME, **_GATE_RESULT},
    "gate.rechecked": {"candidate": COUNT, "gate": NAME, "tree": GIT_ID, "files": list_of(TEXT), **_GATE_RESULT},
    "review.request": {**_REVIEW, **_REQUEST},
    "review.reply": {**_REVIEW, **_REPLY},
    "review.opinion": {**_REVIEW, "model": TEXT, "verdict": matching("approve|reject|unreadable"), "reasons": CONTENT},
    "approval.requested": {**_ATTEMPT, "candidate": COUNT},
    "approval.signed": {
        **_ATTEMPT,
        **_SIGNER,
        "change": SHA256,
        "signed": TIME,
        "reason": optional(TEXT),
        "signature": TEXT,
        "enough": FLAG,
    },
    "confirmation.given": {
        **_ATTEMPT,
        "user": TEXT,
        "decision": matching("confirm|decline"),
        "change": SHA256,
        "enough": FLAG,
    },
    "approval.settled": {**_ATTEMPT, "outcome": matching("approved|confirmed|rejected")},
    "attempt.failed": {**_ATTEMPT, "cause": NAME, "candidate": optional(COUNT), "gate": optional(NAME)},
    "task.failed": {"task": NAME},
    "task.skipped": {"task": NAME, "because": NAME},
    "task.omitted": {"task": NAME},
    "landing": {**_ATTEMPT, "candidate": COUNT, "parent": optional(GIT_ID), "tree": GIT_ID, **_PASSED},
    "landed": {
        **_ATTEMPT,
        "commit": GIT_ID,
        "parent": optional(GIT_ID),
        "tree": GIT_ID,
        **_PASSED,
        "agent": NAME,
        "model": optional(TEXT),
        "prompt": CONTENT,
        "skills": _SKILLS,
        **_USAGE,
        "diff": CONTENT,
        "files": FILES,
    },
    "delivery.started": {"candidate": optional(COUNT), "tree": GIT_ID},
    "delivery.finished": {
        "outcome": matching("forwarded|moved|blocked|switched|rewritten"),
        "commit": optional(GIT_ID),
        "tree": optional(GIT_ID),
        "detail": MAYBE_CONTENT,
    },
    "run.stopping": {},
    "run.paused": {"delivery": NAME},
    "run.resumed": _SETUP,
    "run.stopped": {"cause": NAME, "detail": MAYBE_CONTENT},
    "run.finished": {"status": matching("done|failed"), "delivery": NAME},
}

_SIGNALS = ("tokens", "time", "files", "refused")
_SAMPLE = fields(**dict.fromkeys(_SIGNALS, COUNT))
_PAIR = Shape(lambda value: list_of(COUNT).fits(value) and len(value) == 2, OBJECT.spelling)
_USUAL = fields(attempts=COUNT, **dict.fromkeys(_SIGNALS, _PAIR))
_SIMILAR = fields(model=SHA256, found=list_of(fields(run=NAME, task=NAME, score=COUNT)))
_MEASURED = fields(of=SHA256, learned=FLAG, sample=_SAMPLE, usual=_USUAL, z=optional(_SAMPLE), found=list_of(NAME))

_HEADER = {"seq": COUNT, "time": TIME}
_RUN_HEADER = {**_HEADER, "run": NAME, "step": COUNT}
SHAPES = {kind: {**_HEADER, **shapes} for kind, shapes in CONTROL.items()}
SHAPES |= {kind: {**_RUN_HEADER, **shapes} for kind, shapes in OF_A_RUN.items()}

FIELD_ORDER = {kind: dict.fromkeys(shapes) for kind, shapes in OF_A_RUN.items()}
# Fields that only some records of a type have.
_EXTENDED = {"cluster": TEXT, "plugins": map_of(fields(package=TEXT, version=TEXT, digest=SHA256))}
_RECHECK = fields(files=list_of(TEXT), passed=FLAG, decisive=list_of(TEXT))
_REJECTION = fields(run=NAME, task=NAME, change=SHA256, person=optional(NAME), key=TEXT)
# What a reader has to know beside a landing's gates and approvals. They are in its receipt too.
CAVEATS = {"changed_tests": list_of(NAME), "confirmed_by": TEXT, "independent": FLAG}
OCCASIONAL: dict[str, dict[str, Shape]] = {
    "run.resumed": _EXTENDED,
    "run.started": _EXTENDED
    | {"cache": fields(replies=FLAG), "requesters": list_of(TEXT), "require_independence": FLAG},
    "attempt.started": {"similar": _SIMILAR},
    "landing": CAVEATS,
    "landed": {"cached": list_of(fields(run=NAME, task=NAME, calls=COUNT)), "similar": _SIMILAR, **CAVEATS},
    "task.planned": {"routing": OBJECT, "changes_tests": list_of(TEXT)},
    "policy.decided": {"rejections": list_of(_REJECTION)},
    "model.reply": {"cached": fields(run=NAME, task=NAME, step=COUNT), **_AS_READ},
    "review.reply": _AS_READ,
    "agent.finished": {"worker": NAME, "measured": _MEASURED, "ignored": CONTENT, "ignored_count": COUNT},
    "seal": {"selects": matching("active")},
    "gate.finished": {"worker": NAME, "lost": list_of(NAME), "recheck": _RECHECK, "waits": FLAG},
}
# Every pack shows every control record. So a new one lacks these fields, which tell of other work, and has `details`:
# the salted digest of a file that holds them.
IN_DETAILS = {
    "trust.granted": ("repo", "digest"),
    "token.issued": ("sha256", "account", "scope", "expires"),
    "content.erased": ("reference",),
    "group.delivered": ("commit",),
    "forge.published": ("forge", "commit", "pull"),
    "seal": ("flagged",),
}
_SHAPES_WITH_DETAILS = {
    kind: {name: shape for name, shape in SHAPES[kind].items() if name not in moved} | {"details": SHA256}
    for kind, moved in IN_DETAILS.items()
}
# The fields that refer to content. A record may lack those that are occasional.
CONTENT_FIELDS = {
    kind: [name for name, shape in (shapes | OCCASIONAL.get(kind, {})).items() if shape in (CONTENT, MAYBE_CONTENT)]
    for kind, shapes in SHAPES.items()
}

_RUN = members({"run": NAME, "step": COUNT})
# Nearly every reply names a model, so the quick check has to know that field.
_LAST = dict.fromkeys(("model.reply", "review.reply"), f"(?:,{members({'named_model': _NAMED_MODEL})}|)")
_KINDS = "|".join(
    f'{re.escape(kind)}",{_RUN},{members(shapes)}{_LAST.get(kind, "")}' for kind, shapes in OF_A_RUN.items() if shapes
)
# With a third range, `re` looks a digit up in a table, which is much quicker. The byte FF is never UTF-8.
_FIELDS = rf'\{{{members(_HEADER)},"type":"(?:{_KINDS})'.replace("[0-9a-f]", r"[0-9a-f\xff]")


@cache  # It takes long to compile, and the runner seldom needs it.
def _line_pattern() -> re.Pattern[bytes]:
    return re.compile(rf'((({_FIELDS}),"prev":"(.{{16}}+)"),"mac":"(.{{64}}+)"\}}|.*)\n'.encode())


def split_lines(block: bytes, *span: int) -> list[tuple[bytes, ...]]:
    """Every line, as (line, what its MAC covers, its fields up to `prev`, prev, mac). Prev and mac may be any bytes.

    The last four are empty unless it is a run's record as the appliance writes it, in this file's order. See shapes.py.
    """
    return _line_pattern().findall(block, *span)


def check_shape(record: Record, seq: int | None) -> None:
    """After this, the rules may use the record's fields without looking first."""
    shapes = SHAPES.get(record["type"]) or (_RUN_HEADER if "run" in record else _HEADER)
    if "details" in record:
        shapes = _SHAPES_WITH_DETAILS.get(record["type"], shapes)
    for name, shape in shapes.items():
        if name not in record or not shape.fits(record[name]):
            raise Failure("chain", f"the field `{name}` is missing or malformed", seq)
    for name, shape in OCCASIONAL.get(record["type"], {}).items():
        if name in record and not shape.fits(record[name]):
            raise Failure("chain", f"the field `{name}` is malformed", seq)
    if "run" in record and record["type"] in CONTROL:
        raise Failure("chain", "a control record names a run", seq)
