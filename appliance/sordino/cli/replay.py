"""`sordino replay` and `sordino diff`."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from sordino._verify.errors import Failure
from sordino._verify.io.sources import ZIP_ERRORS, Source, Zip
from sordino._verify.records import Record
from sordino._verify.text import plural
from sordino.engine.replay import decisions
from sordino.errors import SordinoError
from sordino.log.content import text_reader
from sordino.log.screen import screen_of

from .output import answer, confirm, say
from .state import existing_home, existing_log, find_run


def _decisions(wanted: str | None, pack: Path | None, kept: list[Record] | None) -> decisions.Replayed:
    try:
        with closing(Zip(pack) if pack and not pack.is_dir() else Source(pack or existing_home())) as source:
            return decisions.replay(source, decisions.find(source, wanted), kept)
    except (Failure, *ZIP_ERRORS) as error:
        raise SordinoError(f"cannot read {pack or 'the log'}: {error}. Run sordino-verify on it.") from None


def _mismatch(found: Record) -> Iterator[str]:
    yield f"hash mismatch at step {found['step']} (record {found['seq']}): {found['reason']}"
    for side in ("recorded", "replayed"):
        yield f"  {side} {str(found[side + '_hash'])[:16]}  {json.dumps(found[side]) if found[side] else 'no decision'}"


def _finding(found: Record) -> Iterator[str]:
    what = f"{found['task']}, " + (f"gate {found['gate']}" if "gate" in found else f"attempt {found['attempt']}")
    if found["result"] == "skipped":
        yield f"{what}: not run, since {found['reason']}"
    elif found["result"] == "same":
        yield f"{what}: {'passes' if 'gate' in found else 'the same tree'}"
    else:
        yield f"{what}: DIFFERS at step {found['step']}: recorded {found['recorded']}, replayed {found['replayed']}"
        yield from [f"  the first file that differs: {found['file']}"] if "file" in found else []
        yield from (f"    | {line}" for line in found["output"].strip().split("\n")[-20:] if line)
    if request := found.get("request"):
        yield f"  the first request that differs: call {request['call'] or 'beyond the record'}"
        yield from (f"    {side}: {request[side] or 'none'}" for side in ("recorded", "replayed"))
    if found.get("same_agent") is False:
        yield f"  the agent {found['agent']} is not as it was: its program or settings have changed"


def replay(wanted: str | None, pack: Path | None, execute: bool, gates: bool, strict: bool, as_json: bool) -> int:
    if pack is None and wanted and (wanted.lower().endswith(".zip") or "/" in wanted):
        pack, wanted = Path(wanted), None
    if pack and (execute or gates):
        raise SordinoError("--execute and --gates need the run's own repository and state folder. Leave the pack out.")
    stream, findings = sys.stderr if as_json else None, []
    records: list[Record] | None = [] if execute or gates else None
    found = _decisions(wanted, pack, records)
    same = f"{plural(found.decisions, 'decision')} in {found.steps:,} steps are as recorded; task graph {found.graph}"
    say(_mismatch(found.mismatch) if found.mismatch else [f"run {found.run}: {same}"], stream)
    if records and not found.mismatch:
        from sordino.engine.replay.execution import rerun

        with existing_log() as log:
            for finding in rerun(log, records, execute, gates, confirm):
                findings.append(finding)
                say(_finding(finding), stream)
    parted = found.mismatch or any(f["result"] == "differs" or (strict and f.get("request")) for f in findings)
    facts = {name: getattr(found, name) for name in ("run", "steps", "decisions", "graph", "mismatch")}
    answer(as_json, {"status": "diverged" if parted else "same", **facts, "findings": findings}, [])
    return 1 if parted else 0


def diff(first: str, second: str, as_json: bool) -> int:
    from sordino.engine.replay.comparison import Side, differences

    with existing_log() as log, ExitStack() as stack:
        runs = [find_run(log, wanted) for wanted in (first, second)]
        sides = []
        for run in runs:
            read = stack.enter_context(text_reader(log.home, run))
            sides.append(Side(list(log.view().records_of(run)), read, screen_of(log.home, run).mask))
        found = list(differences(*sides))
    lines = []
    for each in found:
        lines.append(f"task {each['task']} parts:" if each["task"] else "the set-up differs:")
        for run, side in zip(runs, (each["a"], each["b"]), strict=True):
            step = f", step {side['step']}" if side.get("step") else ""
            lines.append(f"  {run}{step}: {side['what']}: {json.dumps(side['value'], ensure_ascii=False)}")
    facts = {"runs": runs, "graphs": [side.graph for side in sides], "same": not found, "differences": found}
    answer(as_json, facts, lines or ["the two runs had the same set-up and plan, and each task went the same way"])
    return 1 if found else 0
