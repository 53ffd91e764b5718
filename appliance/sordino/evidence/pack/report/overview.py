"""What comes before the runs: the summary, how to check it, and the exceptions."""

from collections import Counter
from collections.abc import Iterator

from sordino._verify.records import Seal
from sordino._verify.report.exceptions import Noted
from sordino.evidence.pack.facts import Facts

from . import words
from .markup import Cells, Content, code, el, note, table, terms

MAX_EXCEPTIONS = 200
_RANKS = {"override": 0, "no_gate": 2, "attempt.failed": 3, "task.skipped": 3, "other_model": 3, "revise": 2}


def _scope(facts: Facts) -> str:
    seal = facts.seal
    bounds = [f"{name} {time}" for name, time in (("from", seal.get("from")), ("until", seal.get("until"))) if time]
    if bounds:
        scope = " ".join(["Runs active" if seal.get("selects") == "active" else "Runs", *bounds])
    else:
        scope = "The whole log" if seal["scope"] == "all" else "Selected runs"
    return f"{scope}. Records of other runs, not shown: {facts.hidden:,}." if facts.hidden else scope


def _content(seal: Seal) -> str:
    if seal.get("flagged"):
        return (
            "Included, unless erased, except texts that hold a credential or a value of env, or tripped the secret gate"
        )
    return "Withheld from this pack" if seal.get("withheld") else "Included, unless erased"


def overrides(facts: Facts) -> Content:
    entries = [entry for entry in facts.exceptions if entry.type == "override"]
    listed = table("exceptions", ("Time", "Record", "Run", "What happened"), entries, _exception, MAX_EXCEPTIONS)
    heading = el("h2", "Emergency overrides: the usual approvals were skipped")
    return el("aside", heading, listed, class_="override") if entries else None


def summary(facts: Facts) -> Iterator[Content]:
    runs = facts.summary["runs"]
    tasks = [task for run in runs for task in run["tasks"]]
    states = Counter[str](task["status"] for task in tasks)
    usages = [run["usage"] for run in runs]
    checks = sum("check" in run for run in runs)
    figures = {
        "Run{s}": len(runs) - checks,
        "Change{s} landed": states["landed"],
        "Failed task{s}": states["failed"],
        "Refused connection{s}": sum(run["refused_in_all"] for run in runs),
        "Exception{s}": len(facts.exceptions),
    }
    if facts.seal["scope"] == "range":  # Runs are shown whole, so some of their changes may be another period's.
        figures["Change{s} landed"] = len(facts.changes())
    elsewhere = states["landed"] - figures["Change{s} landed"]
    ends = ("landed", "unchanged", "failed", "asking", "kept", "discarded", "skipped")
    outcomes = {name: states.pop(name, 0) for name in ends} | {"unfinished": states.total()}
    times = [time for run in runs for time in (run["started"], run["ended"])]
    models = sorted({endpoint["model"] for run in runs for endpoint in run["endpoints"].values()})
    currency = ", in the operator's currency" if any(usage["cost"] for usage in usages) else ""
    yield el("h2", "Summary")
    tiles = (el("li", el("b", f"{n:,}"), " ", name.format(s="" if n == 1 else "s")) for name, n in figures.items())
    yield el("ul", tiles, class_="figures")
    yield terms(
        ("Scope", _scope(facts)),
        ("Period", f"{words.moment(min(times))} to {words.moment(max(times))}" if runs else "No runs"),
        ("Tasks", words.listed([f"{count:,} {name}" for name, count in outcomes.items() if count])),
        ("Checks", f"{checks:,}, which tried the gates and changed nothing" if checks else None),
        ("Models configured", words.listed(models)),
        ("Tokens", words.tokens(*usages)),
        ("Cost", words.cost(*usages) + currency),
        ("Prompts and code", _content(facts.seal)),
    )
    if elsewhere:
        yield note(
            f"These runs landed {elsewhere:,} more outside this pack's dates. Runs are shown whole, with all their "
            "tasks, tokens and cost. The count of changes above and changes.csv hold only what landed within the dates."
        )
    yield note(
        "A run gives tasks to coding agents, each in a sandbox. A gate is an automatic check, such as a test suite. "
        "A change lands, as one commit, only when it has passed the gates. Tokens measure the text sent to a model "
        "and received from it, and are estimated where its server gave no count."
    )


def proof(facts: Facts) -> Content:
    return el(
        "aside",
        el("h2", "This page is not itself proof"),
        el(
            "p", "Anyone can edit a page. This command checks the pack's signed log, and prints the same facts from it:"
        ),
        el("pre", "sordino-verify PACK.zip --key KEY --summary"),
        el(
            "p",
            "Get KEY, the appliance's public key, from its operator separately: never from this page or this "
            "pack. All times are in UTC by the appliance's own clock, which nobody else has checked.",
        ),
        terms(
            ("Log", code(facts.origin)),
            ("Signing key", code(facts.key)),
            ("Checkpoint root", code(facts.root)),
            ("Sealed", f"{words.moment(facts.seal['time'])} (record {facts.seal['seq']})"),
        ),
    )


def _exception(entry: Noted) -> Cells:
    return words.moment(entry.time), str(entry.seq), entry.run or "The whole log", words.exception(entry)


def exceptions(facts: Facts) -> Iterator[Content]:
    # Routine retries go last, so that they cannot push an erasure or a revoked key past the cap.
    entries = sorted(facts.exceptions, key=lambda entry: _RANKS.get(entry.type, 1))
    yield el("h2", "Exceptions")
    yield note("Events that a reviewer may want to ask about. Failed attempts and skipped tasks come last.")
    yield table("exceptions", ("Time", "Record", "Run", "What happened"), entries, _exception, MAX_EXCEPTIONS)
