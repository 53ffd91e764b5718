"""The `setup` of sordino.yaml: the steps that build the environment in which agents and gates run."""

from typing import Annotated

from pydantic import Field

from sordino._verify import records

from .fields import Command, Folder, OutputFolder, Pattern, Seconds
from .yamlfile import Model


class SetupStep(Model):
    run: Command
    cwd: Folder | None = None
    inputs: Annotated[list[Pattern], Field(max_length=1000)] = []
    outputs: Annotated[list[OutputFolder], Field(min_length=1, max_length=1000)]
    timeout: Seconds = 1800

    def as_json(self) -> records.SetupStep:
        """Return the step as the log records it."""
        return {"run": self.run, "cwd": self.cwd, "inputs": list(self.inputs), "outputs": list(self.outputs)}
