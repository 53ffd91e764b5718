"""Puts the translator between an agent and the door. Its library is found here, and loaded only in the sandbox."""

from dataclasses import replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from sordino.config.plan import Task
from sordino.sandbox.launcher import DOOR_PORT
from sordino.sandbox.mounts import INSIDE
from sordino.sandbox.programs import PYTHON

from .catalog import Agent
from .invocation import Invocation, invocation

PORT = DOOR_PORT + 1
REMEDY = 'Install with pip install ".[translate]", or build the wheelhouse with --extra translate.'
_SOURCE = Path(__file__).with_name("translator")
_START = "import sys; sys.path += sys.argv[1:3]; from translator.supervise import main; main(*sys.argv[3:])"


def library() -> str | None:
    """Its name and version, if it is installed."""
    return f"llm-rosetta {metadata.version('llm-rosetta')}" if find_spec("llm_rosetta") else None


def library_folder() -> Path:
    """All of the runner's environment that a sandbox needs to see, since the library depends on nothing."""
    spec = find_spec("llm_rosetta")
    assert spec and spec.origin
    return Path(spec.origin).parent


def translated(agent: Agent, task: Task, told: str, model: str | None, token: str) -> Invocation:
    call = invocation(agent, task, told, model, token, port=PORT)
    files = {f"{INSIDE}/translator/{path.name}": path.read_bytes() for path in _SOURCE.glob("*.py")}
    places = [INSIDE, str(library_folder().parent), str(PORT), str(DOOR_PORT)]
    gemini = {"GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{PORT}", "GEMINI_API_KEY": token}
    env = gemini | call.env if agent.recipe.protocol == "gemini" else call.env
    return replace(
        call, argv=[PYTHON, "-I", "-S", "-c", _START, *places, *call.argv], env=env, files=call.files | files
    )
