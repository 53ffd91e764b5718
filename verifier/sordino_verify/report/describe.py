"""A result as lines for a person."""

from collections.abc import Callable, Iterator

from ..records import Record
from ..result import NOT_CHECKABLE, Result
from ..text import money, plural

_VERDICTS = {
    "verified": "VERIFIED against the pinned key.",
    "unproven": "INTACT BUT UNPROVEN: see what is not checkable above.",
}
RECHECKS = {True: "also passed with the base's tests", False: "DID NOT PASS with the base's tests"}


def spend(usage: Record) -> str:
    tokens = f"{'about ' if usage['estimated'] else ''}{usage['tokens_in']:,} tokens in, {usage['tokens_out']:,} out"
    return f"{tokens}, cost {money(usage['cost'])}"


def signers(landed: Record) -> str:
    words = {"approve": "approved by", "override": "EMERGENCY OVERRIDE by"}
    parts = [f"{words.get(signed['decision'])} {signed['person'] or signed['key']}" for signed in landed["approvals"]]
    return "".join(f"; {part}" for part in (*parts, *caveats(landed)))


def caveats(landed: Record, quote: Callable[[str], str] = str) -> list[str]:
    """Return what a reader has to know beside a landing's gates and approvals. `quote` is applied to each name."""
    found = []
    if landed.get("independent") is False:
        found.append("independence is unproven: the approver may be the person who asked for the change")
    if gates := landed.get("changed_tests"):
        found.append(f"passed {', '.join(map(quote, gates))} only with changes to the tests")
    if account := landed.get("confirmed_by"):
        found.append(f"confirmed by {quote(account)} with no key, which is not an approval")
    return found


def made(landed: Record) -> str:
    return f"commit {landed['commit']}" if landed["parent"] else "an artifact"


def standing(task: Record) -> str:
    """Return a summary's task's state. A paused run acts on a decision only when it is resumed."""
    return f"{task['decision']}, and waits to be resumed" if task["decision"] else str(task["status"])


def _task(task: Record) -> Iterator[str]:
    needs = f", after {', '.join(task['needs'])}" if task["needs"] else ""
    yield f"  task {task['task']}{needs}: {standing(task)}; agent {task['agent']}; {spend(task['usage'])}"
    for attempt in task["attempts"]:
        rechecked = [gate for gate in attempt["gates"] if "recheck" in gate]
        gates = "".join(f"; {gate['gate']} {gate['result']}" for gate in attempt["gates"])
        gates += "".join(f"; {gate['gate']} {RECHECKS[gate['recheck']['passed']]}" for gate in rechecked)
        gates += "".join(f"; the opinion of the model {o['model']}: {o['verdict']}" for o in attempt["opinions"])
        outcome = attempt["cause"] or ("landed" if attempt["ended"] else "unfinished")
        yield f"    attempt {attempt['attempt']}, {attempt['started']} to {attempt['ended'] or '?'}: {outcome}{gates}"
    if landed := task["landed"]:
        yield f"    {made(landed)}, model {landed['model'] or 'none'}, prompt {landed['prompt']}"
        yield from (f"    skill {skill['name']}, {skill['digest']}" for skill in landed["skills"])
        yield from [f"    {signers(landed)[2:]}"] if signers(landed) else []
        yield from (f"      {file['sha256'] or 'removed':<64}  {file['path']}" for file in landed["files"])


def _summary(summary: Record) -> Iterator[str]:
    for run in summary["runs"]:
        yield f"run {run['run']}: {run['status']}; by {run['user']} in {run['repo']}; {spend(run['usage'])}"
        yield f"  sandbox {run['sandbox']['backend']}, profile {run['profile']}, delivery {run['delivery'] or 'none'}"
        yield f"  policy {run['policy_digest']}"
        yield from (f"  gate {gate['name']}: {gate['run']}" for gate in run["gates"])
        yield from (f"  plugin {name}: {each['digest']}" for name, each in run["plugins"].items())
        yield from (f"  worker {name}: {plural(count, 'attempt')}" for name, count in run["workers"].items())
        yield from (f"  endpoint {name}: {to['model']} at {to['url']}" for name, to in run["endpoints"].items())
        for name, to in run["mirrors"].items():
            yield f"  mirror {name}: {plural(run['requests'].get(name, 0), 'request')} to {to['url']}"
        firewall = "in force" if run["firewall"] else "not in force"
        yield f"  canary {run['canary'] or 'not tried'}, firewall {firewall}, install {run['install'] or 'unsigned'}"
        for task in run["tasks"]:
            yield from _task(task)
        yield f"  {plural(run['refused_in_all'], 'connection')} refused"
        yield from (f"    {r['time']} {r['task']}: {r['target'] or r['reason']}" for r in run["refused"])
    yield from (f"exception at record {e['seq']}, {e['time']}: {e['text']}" for e in summary["exceptions"])
    yield ""


def describe(result: Result) -> Iterator[str]:
    if "summary" in result.facts:
        yield from _summary(result.facts["summary"])
    for name, (state, why) in sorted(result.checks.items(), key=lambda check: check[1][0] == NOT_CHECKABLE):
        if not result.failure or name != result.failure.check:
            yield f"{state:<13}  {name:<12}  {why}"
    for override in result.facts.get("overrides", ()):
        yield "EMERGENCY OVERRIDE by {person} of task {task} in run {run}, record {seq}: {reason}".format_map(override)
    failure = result.failure
    yield from ([""] if len(result.checks) > 1 else [])
    yield f"FAILED ({failure.check}): {failure}" if failure else _VERDICTS[result.verdict]


def borrowings(landed: Record) -> list[str]:
    cached, found = landed.get("cached", ()), landed.get("similar", {}).get("found", ())
    return [
        *(f"{plural(hit['calls'], 'call')} answered from task {hit['task']} of run {hit['run']}" for hit in cached),
        *(f"told of the similar task {hit['task']} of run {hit['run']}" for hit in found),
    ]
