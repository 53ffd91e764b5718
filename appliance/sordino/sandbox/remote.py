"""Has a job run at the other end of a channel, by a ferry or by a cluster's worker."""

import json
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import IO, Any

from sordino._verify.records import Record

from .guest.multiplexer import Lost, Multiplexer
from .guest.output import HEAD, SHOWN, TAIL, Output, OutputTail
from .launcher import POLL_SECONDS, START_SECONDS, Job, Outcome

_PARTING_SECONDS = 10


def coded(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: b64encode(data).decode() for name, data in files.items()}


def run_afar(
    channel: Multiplexer,
    job: Job,
    order: Record,
    outcome: Outcome,
    other: Callable[[Record, IO[bytes]], None] | None = None,
) -> None:
    """Fills in the outcome, or raises Lost. `other` is given each message that is not about the job's progress."""
    glimpse, cancelled = Output(), False
    deadline = time.monotonic() + job.timeout + 2 * START_SECONDS
    channel.door = job.door
    try:
        channel.send({"is": "run"}, json.dumps(order | {"timeout": job.timeout}).encode())
        with closing(OutputTail(glimpse, job.window)) as window:
            while time.monotonic() < deadline:
                if not cancelled and (job.cancel.is_set() or job.halt.is_set()):
                    cancelled, deadline = True, time.monotonic() + _PARTING_SECONDS
                    channel.send({"is": "cancel"})
                window.refresh()
                if (received := channel.receive(POLL_SECONDS)) is None:
                    continue
                message, file = received
                if message.get("is") == "ended":
                    return _take(message, file, outcome, cancelled)
                if message.get("is") == "shown":
                    glimpse.replace(file.read(SHOWN))
                elif other:
                    other(message, file)
        raise Lost("it did not answer in time")
    finally:
        channel.shut_door()


def _is_count(value: Any, most: int) -> bool:
    return type(value) is int and 0 <= value <= most


def _take(ended: Record, file: IO[bytes], outcome: Outcome, cancelled: bool) -> None:
    ending, status = ended.get("ending"), ended.get("exit")
    fits = _is_count(status, 255) if ending == "exited" else status is None
    endings = ("exited", "timeout", "not_started", "disk", *["cancelled"] * cancelled)
    if not (fits and ending in endings and _is_count(ended.get("total"), 1 << 50)):
        raise Lost("its report is malformed")
    outcome.ending, outcome.exit = str(ending), status
    outcome.output.add_kept(file.read(HEAD + TAIL), ended["total"])
