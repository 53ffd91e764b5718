"""Puts the translator between an agent and the gateway. Its library is located here, but loaded only in the sandbox."""

from dataclasses import replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from sordino.config.plan import Task
from sordino.sandbox.launcher import GATEWAY_PORT
from sordino.sandbox.mounts import INSIDE
from sordino.sandbox.programs import PYTHON

from .catalog import Agent
from .invocation import Invocation, invocation

PORT = GATEWAY_PORT + 1
REMEDY = 'Install with pip install ".[translate]", or build the wheelhouse with --extra translate.'
_SOURCE = Path(__file__).with_name("translator")
_START = "import sys; sys.path += sys.argv[1:3]; from translator.supervise import main; main(*sys.argv[3:])"


def library() -> str | None:
    """Return the translation library's name and version, or None if it is not installed."""
    return f"llm-rosetta {metadata.version('llm-rosetta')}" if find_spec("llm_rosetta") else None


def library_folder() -> Path:
    """Return the library's folder. A sandbox needs nothing else, since the library has no dependencies."""
    spec = find_spec("llm_rosetta")
    assert spec and spec.origin
    return Path(spec.origin).parent


def translated(agent: Agent, task: Task, brief: str, model: str | None, token: str) -> Invocation:
    """Return an invocation that starts the agent behind the translator."""
    call = invocation(agent, task, brief, model, token, port=PORT)
    files = {f"{INSIDE}/translator/{path.name}": path.read_bytes() for path in _SOURCE.glob("*.py")}
    arguments = [INSIDE, str(library_folder().parent), str(PORT), str(GATEWAY_PORT)]
    env = call.env
    if agent.recipe.protocol == "gemini":
        env = {"GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{PORT}", "GEMINI_API_KEY": token} | env
    return replace(
        call, argv=[PYTHON, "-I", "-S", "-c", _START, *arguments, *call.argv], env=env, files=call.files | files
    )
