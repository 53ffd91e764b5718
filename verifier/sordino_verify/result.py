"""What was proven, what failed, and what this evidence cannot show."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .errors import Failure

PROVEN, FAILED, NOT_CHECKABLE = "proven", "failed", "not checkable"
EXIT_CODES = {"verified": 0, "failed": 1, "unproven": 3}
# Without these, nothing ties all of the evidence to the auditor's key.
_ESSENTIAL = ("signature", "coverage", "vocabulary")
CHECKS = (
    *("chain", "tree", "mac", "coverage", "signature", "since", "witness", "seal", "scope", "vocabulary", "steps"),
    *(
        "rules",
        "content",
        "lineage",
        "receipts",
        "isolation",
        "endpoints",
        "policy",
        "approvers",
        "independence",
        "rejections",
        "budgets",
        "groups",
        "anomalies",
        "cache",
        "manifest",
        "repo",
        "commits",
        "file",
        "history",
    ),
)


@dataclass
class Result:
    checks: dict[str, tuple[str, str]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    failure: Failure | None = None
    anchored: dict[str, int] = field(default_factory=dict)  # How many records each outside source has confirmed.

    def note(self, check: str, proven: object, if_so: str, if_not: str = "") -> None:
        self.checks[check] = (PROVEN, if_so) if proven else (NOT_CHECKABLE, if_not)

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            state, why = self.checks.get(name, (NOT_CHECKABLE, "nothing that was given bears on it"))
            if state != PROVEN:
                raise Failure(name, f"this check was required, and is not checkable: {why}")

    def fail(self, failure: Failure) -> None:
        self.failure = failure
        self.checks[failure.check] = (FAILED, str(failure))

    @property
    def verdict(self) -> str:
        if self.failure:
            return "failed"
        essential = (self.checks[name][0] for name in _ESSENTIAL if name in self.checks)
        return "unproven" if NOT_CHECKABLE in essential else "verified"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def as_json(self) -> dict[str, Any]:
        failure = self.failure
        return {
            "verdict": self.verdict,
            "failure": failure and {"check": failure.check, "seq": failure.seq, "reason": failure.reason},
            "checks": {name: {"result": state, "detail": why} for name, (state, why) in self.checks.items()},
            **self.facts,
        }
