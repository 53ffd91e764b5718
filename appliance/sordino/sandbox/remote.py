"""Runs a job at the other end of a multiplexer, where a guest shim or a cluster's worker executes it."""

import json
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import IO, get_args

from .guest.multiplexer import ConnectionLost, Message, Multiplexer
from .guest.output import HEAD_BYTES, LIVE_BYTES, TAIL_BYTES, Output, OutputTail
from .launcher import POLL_SECONDS, START_SECONDS, Ending, Job, Outcome

_CANCEL_SECONDS = 10  # How long the other end has to confirm a cancellation.
_ENDINGS: tuple[Ending, ...] = get_args(Ending)


def encode_files(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: b64encode(data).decode() for name, data in files.items()}


def run_remotely(
    multiplexer: Multiplexer,
    job: Job,
    spec: Mapping[str, object],
    outcome: Outcome,
    on_other_message: Callable[[Message, IO[bytes]], None] | None = None,
) -> None:
    """Send `spec`, wait for the job to end, and fill in `outcome`. Raises `Lost` if the other end fails."""
    live_output = Output()
    cancelled = False
    deadline = time.monotonic() + job.timeout + 2 * START_SECONDS
    multiplexer.on_connection = job.door
    try:
        multiplexer.send({"is": "run"}, json.dumps(spec).encode())
        with closing(OutputTail(live_output, job.window)) as tail:
            while time.monotonic() < deadline:
                if not cancelled and (job.cancel.is_set() or job.halt.is_set()):
                    cancelled = True
                    deadline = time.monotonic() + _CANCEL_SECONDS
                    multiplexer.send({"is": "cancel"})
                tail.refresh()
                received = multiplexer.receive(POLL_SECONDS)
                if received is None:
                    continue
                message, file = received
                if message.get("is") == "ended":
                    _read_report(message, file, outcome, cancelled)
                    return
                if message.get("is") == "shown":
                    live_output.replace(file.read(LIVE_BYTES))
                elif on_other_message:
                    on_other_message(message, file)
        raise ConnectionLost("it did not answer in time")
    finally:
        multiplexer.close_streams()


def _is_count(value: object, maximum: int) -> bool:
    return type(value) is int and 0 <= value <= maximum


def _read_report(report: Message, output: IO[bytes], outcome: Outcome, cancelled: bool) -> None:
    """Check the other end's report of how the job ended, and copy it into `outcome`."""
    ending = next((known for known in _ENDINGS if known == report.get("ending")), None)
    if ending is None or (ending == "cancelled" and not cancelled):
        raise ConnectionLost("its report is malformed")
    status = report.get("exit")
    is_valid_status = _is_count(status, 255) if ending == "exited" else status is None
    if not (is_valid_status and _is_count(report.get("total"), 1 << 50)):
        raise ConnectionLost("its report is malformed")
    outcome.ending = ending
    outcome.exit = status
    outcome.output.add_kept(output.read(HEAD_BYTES + TAIL_BYTES), report["total"])
