"""Who may see the files of a repository, through the API or through MCP."""

from pathlib import Path

from sordino.engine.project import Project
from sordino.errors import Forbidden
from sordino.evidence.views.visibility import may_view, site_decides
from sordino.log.writer import Log


def require_repository(log: Log, account: str, folder: Path) -> None:
    """Raise unless the account may see this repository's files, by its policy as it is now."""
    if not site_decides(log) and not may_view(Project(folder).policy().rules, account):
        raise Forbidden(f"under the policy of this repository, the account {account} has no role that may view.")
