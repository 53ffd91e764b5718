"""`sordino --help`, on one screen."""

from typing import Any

from typer.core import TyperGroup

from .numbers import check_numbers

JOBS = {
    "Set up": "init doctor agents plugins import schema",
    "Run": "run plan workflow backlog stop resume retry",
    "Watch": "status live log show inspect cost",
    "Approve": "review approve confirm reject policy governance cards",
    "Trace": "blame lineage impact similar replay diff",
    "Prove": "export audit verify artifact witness erase",
    "Connect": "serve tokens mcp forge feed cluster",
    "Operate": "keys profile wheelhouse backup repair ship restore gc",
}


class Overview(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        check_numbers(self)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        placed = " ".join(JOBS.values()).split()
        groups = {job: [name for name in names.split() if name in self.commands] for job, names in JOBS.items()}
        groups["Other"] = [name for name in self.commands if name not in placed]
        with formatter.section("Commands. For more, run `sordino COMMAND --help`"):
            formatter.write_dl([(job, ", ".join(names)) for job, names in groups.items() if names])
