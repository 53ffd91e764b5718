"""Every adapter that a user can choose, with its tier and where its program is."""

from pathlib import Path

from sordino._verify.records import Record
from sordino.sandbox.programs import locate

from .catalog import SHIPPED, offered, program_of
from .conformance.results import read_results, standing


def listing() -> list[Record]:
    results, found = read_results(), []
    for name, (adapter, file) in offered().items():
        tier, reason = standing(adapter, results.get(name))
        path = locate(program_of(adapter), Path("/"))
        found.append(
            {
                "name": name,
                "tier": tier,
                "reason": reason,
                "installed": path is not None,
                "path": path and str(path),
                "usable": not adapter.needs_cloud,
                "protocol": None if adapter.needs_cloud else adapter.protocol,
                **adapter.model_dump(include={"title", "program", "source", "package", "version"}),
                "site_file": None if file.parent == SHIPPED else str(file),
            }
        )
    return found
