"""Every adapter that a user can choose, with its tier and where its program is."""

from pathlib import Path
from typing import TypedDict

from sordino.sandbox.programs import locate

from .catalog import SHIPPED, program_of, selectable_adapters
from .conformance.results import Tier, read_results, tier_of


class ListedAdapter(TypedDict):
    """One entry of `sordino agents --json`."""

    name: str
    tier: Tier
    reason: str | None
    installed: bool
    path: str | None
    usable: bool
    protocol: str | None
    chat: bool  # It has an interactive form.
    program: str
    title: str | None
    source: str | None
    package: str | None
    version: str | None
    site_file: str | None


def listing() -> list[ListedAdapter]:
    results = read_results()
    listed: list[ListedAdapter] = []
    for name, (adapter, file) in selectable_adapters().items():
        tier, reason = tier_of(adapter, results.get(name))
        path = locate(program_of(adapter), Path("/"))
        listed.append(
            {
                "name": name,
                "tier": tier,
                "reason": reason,
                "installed": path is not None,
                "path": str(path) if path else None,
                "usable": not adapter.needs_cloud,
                "protocol": None if adapter.needs_cloud else adapter.protocol,
                "chat": adapter.chat is not None,
                "program": adapter.program,
                "title": adapter.title,
                "source": adapter.source,
                "package": adapter.package,
                "version": adapter.version,
                "site_file": None if file.parent == SHIPPED else str(file),
            }
        )
    return listed
