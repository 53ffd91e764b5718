"""The last conformance result of each shipped adapter. An adapter's tier is decided only here."""

import json
from pathlib import Path
from typing import Literal

from sordino._verify.core.lines import JsonObject
from sordino.agents.adapter import Adapter

RESULTS = Path(__file__).with_name("results.json")
Tier = Literal["tested", "described"]


def read_results() -> dict[str, JsonObject]:
    results: dict[str, JsonObject] = json.loads(RESULTS.read_bytes())
    return results


def tier_of(adapter: Adapter, result: JsonObject | None) -> tuple[Tier, str | None]:
    """Return the adapter's tier, and why it is not higher. A result counts only for the tested settings."""
    current = result if result and result["adapter"] == adapter.digest else None
    if current and current["passed"]:
        return "tested", None
    if adapter.needs_cloud:
        return "described", f"needs {adapter.needs_cloud}"
    if current:
        stage = "installs, but failed" if current["installed"] else "could not be installed"
        return "described", f"{stage}: {current['problem']}"
    if adapter.no_package:
        return "described", f"could not be installed: {adapter.no_package}"
    return "described", "not in the sweep"
