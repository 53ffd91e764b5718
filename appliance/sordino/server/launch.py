"""Starts a run in a process of its own, which outlives whoever asked for it."""

import json
import subprocess
import sys
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from sordino._verify.records import Record
from sordino.errors import Forbidden, SordinoError
from sordino.home import actor

MAX_RUNS = 32
_places = threading.BoundedSemaphore(MAX_RUNS)


class Busy(SordinoError):
    def __init__(self) -> None:
        super().__init__(f"{MAX_RUNS} runs that were started from here are under way. Wait for one to end.")


@dataclass(frozen=True)
class Order:
    """`plan` only has a model plan the goal. `resume` and `retry` take a run, and the others a plan or a goal."""

    action: Literal["run", "plan", "resume", "retry"]
    plan: str | None = None
    goal: str | None = None
    run: str | None = None
    task: str | None = None
    jobs: int = 4
    keep: bool = False
    forge: Record | None = None  # The event that asks for it, which hears how it ends.
    prompt_author: str | None = None  # Another account that wrote the goal, and so cannot approve its changes.


def _release_after(process: "subprocess.Popen[bytes]") -> None:
    process.wait()
    _places.release()


def launch(order: Order, folder: Path) -> str:
    """Returns the run's name once its first records are on the log. It is the run of whoever is acting."""
    if not _places.acquire(blocking=False):
        raise Busy
    command = [sys.executable, "-P", "-m", "sordino.server.run_process"]
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, start_new_session=True
        )
    except OSError as error:
        _places.release()
        raise SordinoError(f"cannot start a run in {folder}: {error.strerror}. Check the folder.") from None
    threading.Thread(target=_release_after, args=(process,), daemon=True).start()
    assert process.stdin and process.stdout
    with process.stdout:
        with process.stdin:
            process.stdin.write(json.dumps([asdict(order), actor()]).encode())
        answer = json.loads(process.stdout.readline() or "{}")
    if "run" not in answer:
        fault = Forbidden if answer.get("forbidden") else SordinoError
        raise fault(answer.get("error", "the run's process ended before the run began. See the server's own output."))
    return str(answer["run"])
