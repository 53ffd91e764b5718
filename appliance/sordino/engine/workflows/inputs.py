"""The values of a workflow's inputs, and the two ways in which they reach a step."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from sordino.config.workflow import INPUT_NAME, Input, Workflow
from sordino.config.yamlfile import Document, Place, suggest
from sordino.errors import SordinoError
from sordino.repo.checkout import Checkout
from sordino.sandbox.programs import programs_in

MAX_EXPORTED = 100_000  # Bytes. With a variable past 128 KiB in the environment, Linux starts no program.
PLACEHOLDER = re.compile(r"(\\?)(\{\{ *(" + INPUT_NAME + r") *\}\})")


def variable(name: str) -> str:
    """Return the name of the shell variable that holds an input."""
    return f"INPUT_{name.upper()}"


def quoted(text: str) -> str:
    """Return text as one shell word. It is always quoted, so that it is never taken for a keyword."""
    return "'" + text.replace("'", "'\\''") + "'"


def _how_to_give(name: str, declared: Input) -> str:
    option = "-g GOAL" if name == "goal" else f"--input {name}=VALUE"
    if declared.gate:
        return f"Give {option}, or add a gate named {declared.gate}."
    return f"Give {option}."


def _commit(name: str, revision: str, repository: Checkout | None) -> str:
    """Resolve a revision to a commit id, so that it means the same in every sandbox."""
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    found = repository.git(*arguments, ok=(0, 1, 128)) if repository else ""
    if not found.isalnum():
        raise SordinoError(
            f"the input `{name}` is {revision[:80]}, which is not a commit in this repository. Give --input {name}=REF."
        )
    return found


def bind(
    workflow: Workflow,
    document: Document,
    given: Mapping[str, str],
    gates: Mapping[str, str],
    repository: Checkout | None,
    draft: bool = False,
) -> dict[str, str]:
    """Return the value of each input. In a `draft`, which is only displayed, a missing value is the input's name."""
    declared = workflow.declared
    if unknown := given.keys() - declared.keys():
        name = min(unknown)
        remedy = suggest(name, list(declared)) if declared else "It takes none."
        raise document.error(("inputs",), f"the workflow has no input `{name[:80]}`. {remedy}")
    values = {}
    for name, each in declared.items():
        value = given.get(name, gates.get(each.gate or "", each.default))
        if value is None or (not value.strip() and each.default != ""):
            if not draft:
                raise document.error(("inputs", name), f"the input `{name}` has no value. {_how_to_give(name, each)}")
            value = name.upper()
        elif each.kind == "commit" and value and (name in given or not draft):
            value = _commit(name, value, repository)
        values[name] = value
    return values


@dataclass(frozen=True)
class Inputs:
    """A workflow's inputs with their values."""

    declared: Mapping[str, Input]
    values: Mapping[str, str]
    document: Document

    def _unknown(self, place: Place, written: str, known: list[str], otherwise: str) -> SordinoError:
        remedy = suggest(written, known) if known else "Add it under `inputs`."
        return self.document.error(place, f"`{written}` is not an input. {remedy} {otherwise}")

    def named_in(self, text: str) -> list[str]:
        """Return the names in the text's `{{placeholders}}`."""
        return [found[3] for found in PLACEHOLDER.finditer(text) if not found[1]]

    def fill(self, text: str, place: Place) -> str:
        """Replace each placeholder by its value. This takes one pass, so braces in a value are left alone."""
        for name in self.named_in(text):
            if name not in self.values:
                raise self._unknown(place, name, list(self.values), f"For the text itself, write \\{{{{{name}}}}}.")
        return PLACEHOLDER.sub(lambda found: found[2] if found[1] else self.values[found[3]], text)

    def assignments(self, command: str, place: Place) -> str:
        """Return shell lines that set the variable of each input that a command names."""
        for name in self.named_in(command):
            if name in self.values:
                raise self.document.error(
                    place, f'inputs are not substituted into commands. Write "${variable(name)}".'
                )
        variables = {variable(name): name for name in self.values}
        for used in re.findall(r"\$\{?(INPUT_\w+)\b(?![:=?+-]+[^\s\"']*\})", command):
            if used not in variables and not re.search(rf"(?<![${{])\b{used}\b", command):
                raise self._unknown(place, used, list(variables), f"For another variable, write ${{{used}-}}.")
        lines = []
        for used, name in variables.items():
            if re.search(rf"\b{used}\b", command):
                value = self.values[name]
                export = "export " if len(value.encode()) <= MAX_EXPORTED else ""
                lines.append(f"{export}{used}={quoted(value)}\n")
                if self.declared[name].kind == "command":
                    # The runner mounts the programs that it sees in a script, and it does not look into a variable.
                    lines += [f"true || {quoted(word)}\n" for word in dict.fromkeys(programs_in(value))]
        return "".join(lines)
