"""What the last sweep found for each shipped adapter. An adapter's tier comes from here and from nowhere else."""

import json
from pathlib import Path

from sordino._verify.records import Record
from sordino.agents.adapter import Adapter

RESULTS = Path(__file__).with_name("results.json")


def read_results() -> dict[str, Record]:
    results: dict[str, Record] = json.loads(RESULTS.read_bytes())
    return results


def standing(adapter: Adapter, result: Record | None) -> tuple[str, str | None]:
    """The tier, and why it is no higher. A result counts only for the very settings that it was found with."""
    current = result if result and result["adapter"] == adapter.digest else None
    if current and current["passed"]:
        return "tested", None
    if adapter.needs_cloud:
        return "described", f"needs {adapter.needs_cloud}"
    if current:
        stage = "installs, but failed" if current["installed"] else "could not be installed"
        return "described", f"{stage}: {current['problem']}"
    return "described", f"could not be installed: {adapter.no_package}" if adapter.no_package else "not in the sweep"
