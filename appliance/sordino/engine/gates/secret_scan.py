"""The gate for the policy's `secrets.changes`. The scanner loads only when it is needed, since it is slow to import."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

from sordino._verify.content.git_objects import SUBMODULE
from sordino._verify.globs import covers
from sordino._verify.records import Policy
from sordino.config.plan import Task
from sordino.errors import SordinoError, needing_extra

from .interface import Change, Gate, GateTools, Phase, Verdict

if TYPE_CHECKING:
    from .secrets import Scanner

MAX_SCANNED = 64 << 20


def scanner_for(policy: Policy) -> "Scanner | None":
    """Return a scanner with the policy's allow-list, or None if the policy asks for no scan."""
    rules = policy.get("secrets", {})
    if not (rules.get("changes") or rules.get("requests")):
        return None
    with needing_extra("secrets", "the policy's secret gate"):
        for name in ("detect_secrets", "stdnum"):  # The scanner imports them only when it needs them.
            if not find_spec(name):
                raise ModuleNotFoundError(name=name)
        from .secrets import Scanner

    try:
        return Scanner(rules.get("allow", []))
    except ValueError as error:
        raise SordinoError(f"the policy's `secrets.allow` is wrong: {error}") from None


class SecretsGate(Gate):
    """Passes if the change adds no secret and no personal data. A finding gives the place, and never the value."""

    phase = Phase.WITH_POLICY
    cause = "secret"

    @classmethod
    def select(cls, tools: GateTools, task: Task | None) -> list[Self]:
        return [cls("secrets", tools)] if tools.records.policy.get("secrets", {}).get("changes") else []

    def check(self, change: Change) -> Verdict:
        from .secrets.blob_scan import added_secrets

        scanner = self.tools.scanner
        assert scanner
        allowed = self.tools.records.policy["secrets"].get("allow_paths", ())
        findings = []
        for file in change.files:
            path, old, new = file["path"], file["old"], file["new"]
            if new is None or new["mode"] == SUBMODULE or covers(allowed, path):
                continue
            if change.store.size(new["id"]) > MAX_SCANNED:
                findings.append(f"{path} is larger than the {MAX_SCANNED >> 20} MiB that can be scanned")
                continue
            old_blob = old["id"] if old and old["mode"] != SUBMODULE else None
            for line, kind in added_secrets(scanner, change.store, path, old_blob, new["id"]):
                findings.append(f"{path}:{line} ({kind})")
        return Verdict.from_findings(findings)
