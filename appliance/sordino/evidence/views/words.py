"""The views as lines, for `sordino show` and the terminal view. Each line comes with a tone, and is safe to print."""

import re
from collections.abc import Iterator
from datetime import datetime

from sordino._verify.records import Record
from sordino._verify.report.describe import borrowings, signers
from sordino._verify.report.summary import WARNINGS
from sordino._verify.text import money, printable, some
from sordino.evidence.ignored import describe_ignored

Lines = Iterator[tuple[str, str]]  # The tone is "head", "good", "bad", "note", or "" for somebody's own text.
SAID, THOUGHT = BARS = ("  | ", "  ~ ")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def price(usage: Record) -> str:
    known = usage.get("known_cost")
    return f"unknown ({money(known)} known)" if usage["cost"] is None and known else money(usage["cost"])


def spend(usage: Record) -> str:
    if usage.get("calls") == 0:
        return "no model calls"
    about = "about " if usage["estimated"] else ""
    return f"{about}{usage['tokens_in']:,} tokens in, {usage['tokens_out']:,} out, cost {price(usage)}"


def budget(bound: Record) -> str:
    spent, limit = (money(n) if bound["unit"] == "cost" else f"{n:,}" for n in (bound["spent"], bound["limit"]))
    whose = f" ({bound['task']})" if bound["task"] else ""
    return f"{bound['scope']} budget: {spent} of {limit}{' tokens' * (bound['unit'] == 'tokens')}{whose}"


def elapsed(start: str, end: str) -> str:
    seconds = max(0, int((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()))
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}".removeprefix("0:")


def quoted(text: str, bar: str = SAID) -> Lines:
    """The bar keeps it from passing for our own words. Colours are dropped, and every other control is spelled out."""
    for line in _COLOUR.sub("", text).rstrip().split("\n") if text.strip() else ():
        yield "", bar + printable(line.removesuffix("\r").expandtabs(4))


def _own(tone: str, line: str) -> tuple[str, str]:
    return tone, printable(line)


def standing(run: str, task: Record) -> Lines:
    """What a person has to know of a task, or do about it."""
    yield from (_own("bad", f"anomaly in {words}") for words in task["anomalies"])
    yield from (_own("bad", words) for words in task["cautions"])
    if task["ignored"]:
        yield _own("bad", f"warning: {describe_ignored(task['ignored'])}")
    yield from (_own("note", f"in {words}") for words in task["other_models"])
    if landed := task["landed"]:
        made = f"commit {landed['commit'][:10]}" if landed["commit"] else "an artifact"
        yield _own("good", f"landed as {made}{signers(landed)}")
        yield from (_own("note", f"  {file['change']} {file['path']}") for file in landed["files"])
    elif (approval := task["approval"]) and approval["decision"]:
        yield _own("bad" if approval["decision"] == "rejected" else "good", task["doing"])
        yield _own("note", f"to go on, run: sordino resume {run}")
    elif approval:
        for rule in approval["rules"]:
            yield _own("head", rule["text"] + (f"; so far: {', '.join(rule['signed_by'])}" * bool(rule["signed_by"])))
        yield _own("note", f"to see what waits, run: sordino review {run} {task['task']}")
    elif task["skipped_for"]:
        yield _own("note", f"skipped, because {task['skipped_for']} did not land")
    elif task["failure"]:
        yield _own("bad", f"last failure: {task['failure']['reason']}")


def _on(shown: Record) -> str:
    return f" on {shown['worker']}" if shown.get("worker") else ""


def gates(attempt: Record) -> Lines:
    for gate in attempt["gates"]:
        tone = {"passed": "good", "cancelled": "note"}.get(gate["result"], "bad")
        yield _own(tone, f"gate {gate['gate']}{_on(gate)}: {gate['result']}, in {gate['ms'] / 1000:.1f} s")
        yield from quoted(gate["output"])
    for gate in attempt["rechecks"]:
        passed, restored = gate["result"] == "passed", f"with {some(gate['files'])} as the base had it"
        yield _own("good" if passed else "bad", f"gate {gate['gate']}, {restored}: {gate['result']}")
        yield from () if passed else quoted(gate["output"])


def attempt(shown: Record) -> Lines:
    outcome = f"{shown['outcome']}; " if shown["outcome"] else ""
    yield _own("head", f"attempt {shown['attempt']} by {shown['agent']}{_on(shown)}: {outcome}{spend(shown['usage'])}")
    yield from quoted(shown["output"] or "")
    yield from (_own("bad", f"refused: {refusal['target']}") for refusal in shown["refusals"])
    yield from (_own("bad", f"warning: {WARNINGS.get(reason, reason)}") for reason in shown["warnings"])
    if shown["tripped"]:
        yield _own("bad", f"stopped by {shown['tripped']}")
    if shown["detail"]:
        yield "bad", "what went wrong:"
        yield from quoted(shown["detail"])
    yield from gates(shown)
    for signed in shown["approvals"]:
        reason = f": {signed['reason']}" if signed["reason"] else ""
        yield _own("note", f"{signed['person'] or signed['key']} signed to {signed['decision']}{reason}")


def conversation(turns: list[Record]) -> Lines:
    for turn in turns:
        if turn["outcome"]:
            ending = "" if turn["outcome"] == "complete" else f"; {turn['outcome']}"
            yield _own("bad" if ending else "head", f"{turn['role']}: {spend(turn)}; {turn['ms']:,} ms{ending}")
        elif turn["text"] or not turn["tool_results"]:
            yield _own("head", f"{turn['role']}:")
        yield from quoted(turn["thinking"], THOUGHT)
        yield from quoted(turn["text"])
        for call in turn["tool_calls"]:
            yield _own("note", f"  calls {call['name']}")
            yield from quoted(call["arguments"])
        for result in turn["tool_results"]:
            yield _own("head", f"result of {result['id']}:")
            yield from quoted(result["text"])


def origin(found: Record) -> list[str]:
    by = found["agent"] + (f" with {found['model']}" if found["model"] else "")
    passed = f"passed {', '.join(found['gates'])}" if found["gates"] else "no gates"
    return [
        f"task {found['task']} of run {found['run']}, begun by {found['user']}",
        f"by {by}; prompt {found['prompt'][:12]}; {spend(found) if found['model'] else 'no model calls'}",
        f"commit {found['commit'][:10]}; {passed}{signers(found)}",
        *borrowings(found),
    ]
