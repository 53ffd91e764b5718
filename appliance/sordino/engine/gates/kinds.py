"""Gates by name. Each turns its arguments into the command that goes on the record, and runs in a sandbox."""

import shlex
from collections.abc import Callable

from sordino.config.hooks import called, hookimpl, offered
from sordino.config.project import Config
from sordino.config.yamlfile import Document, suggest
from sordino.errors import SordinoError


def _advisories(snapshot: str) -> str:
    return shlex.join(["sordino", "wheelhouse", "audit", "--project", ".", "--osv", snapshot])


@hookimpl
def sordino_gates() -> dict[str, Callable[..., str]]:
    return {"advisories": _advisories}


def with_commands(config: Config, document: Document) -> Config:
    gates = list(config.gates)
    for at, gate in enumerate(gates):
        if gate.uses:
            (name, *arguments), kinds = gate.uses, offered("gates", __name__)
            try:
                if name not in kinds:
                    raise SordinoError(f"no gate `{name}` is offered. {suggest(name, sorted(kinds))}")
                if not (isinstance(command := called(name, kinds[name], *arguments), str) and command.strip()):
                    raise SordinoError(f"the gate `{name}` gives no command. Mend its plugin.")
            except SordinoError as error:
                raise document.error(("gates", at, "uses"), str(error)) from None
            gates[at] = gate.model_copy(update={"run": command})
    return config.model_copy(update={"gates": gates})
