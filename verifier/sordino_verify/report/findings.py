"""What the checks established, and what they could not, in plain words."""

from ..core.chain import Chain
from ..core.notes import Checkpoint
from ..core.seals import range_in_words
from ..records import Record
from ..result import Result
from ..runs import Runs
from ..text import plural
from ..trust import Trust
from .describe import signers


def of_receipt(record: Record, checkpoint: Checkpoint, result: Result) -> None:
    result.facts |= {"kind": "receipt", "origin": checkpoint.origin, "landed": record}
    what = (
        f"agent {record['agent']} with {record['model'] or 'no model'} changed {plural(len(record['files']), 'file')}"
    )
    where = f"task {record['task']} of run {record['run']}, commit {record['commit']}{signers(record)}"
    result.note("receipts", True, f"record {record['seq']} of the log says that {what}: {where}")
    result.note("rules", False, "", "a receipt holds one record. A pack of its run shows the gates and the rest")
    of_limits(result)


def of_bytes(chain: Chain, trust: Trust, is_pack: bool, result: Result) -> None:
    size, signed = chain.tree.size, chain.checkpoint.size
    result.facts |= {"kind": "pack" if is_pack else "folder", "origin": chain.keys.origin}
    result.facts |= {"records": size, "hidden": chain.hidden}
    hidden = f"; stubs stand for {chain.hidden:,} more, of other runs" if chain.hidden else ""
    result.note("chain", True, f"well formed and in order: {plural(size - chain.hidden, 'record')}{hidden}")
    result.note("tree", True, f"the log gives the checkpoint's root, at {plural(signed, 'record')}")
    keyless = (
        "the HMAC key was rotated, and the file lacks the newer one" if trust.hmac_keys else "no HMAC key was given"
    )
    result.note("mac", chain.mac, "every shown MAC is right", f"{keyless}. It matters only after the checkpoint")
    if chain.torn:
        result.note("coverage", False, "", "the log ends in half a line, as it does after a crash")
    elif size > signed:
        tail = f"{plural(size - signed, 'record')} after the checkpoint"
        result.note("coverage", chain.mac, f"the HMAC key covers the {tail}", f"no key covers the {tail}")
    else:
        result.note("coverage", True, "the checkpoint covers every record")


def of_seal(seal: Record, hidden: int, result: Result) -> None:
    shown = (
        "the whole log"
        if seal["scope"] == "all"
        else f"every control record and {plural(len(seal['runs']), 'whole run')}"
    )
    result.note("seal", True, f"the pack shows {shown}, as of {seal['time']}")
    span = range_in_words(seal)
    claim = f"these are all the runs {span}" if seal["scope"] == "range" else "the stubs hide only other runs"
    doubt = f"the appliance says that {claim}. Only a pack of the whole log proves it"
    result.note("scope", not hidden, "nothing is hidden, and every seal in the log is true", doubt)


def _gates_passed(runs: Runs) -> str:
    if not runs.landed:
        return ", and nothing landed"
    words = ", and the policy allowed each change that landed"
    if runs.ungated:
        words += f". NO GATE checked {runs.ungated:,} of {plural(runs.landed, 'landing')}"
    if runs.gated:
        words += f". {plural(runs.gated, 'landing')} passed every gate"
    if runs.changed_tests:
        words += f", {runs.changed_tests:,} of them only with tests that the change itself had altered"
    return words


def of_meaning(runs: Runs, trust: Trust, result: Result) -> None:
    result.facts |= {"runs": len(runs.steps), "landed": runs.landed}
    newer, landings = f"{runs.unknown}. Use a newer verifier", plural(runs.landed, "landing")
    result.note("vocabulary", not runs.unknown, "every record is of a type that this verifier knows", newer)
    result.note("steps", True, "no run has a gap in its steps")
    count = plural(len(runs.steps), "run") + (f", {runs.unfinished} of them unfinished" if runs.unfinished else "")
    result.note("rules", not runs.unknown, f"no rule was broken in {count}{_gates_passed(runs)}", newer)
    absent = f"{runs.withheld:,} texts are withheld and {runs.erased:,} were erased on the record; the rest match"
    if runs.lost_texts:
        absent = f"{plural(runs.lost_texts, 'text')} recorded as LOST; {absent}"
    result.note(
        "content",
        not runs.withheld + runs.erased + runs.lost_texts,
        "every prompt, reply, diff and output matches",
        absent,
    )
    lineage = f"the files listed are those that the commits changed: {plural(runs.files, 'file')} in {landings}"
    lost = f"{plural(runs.lost_commits, 'commit')} recorded as LOST. The files listed for the other landings are right"
    result.note("lineage", not (runs.unknown or runs.lost_commits), lineage, newer if runs.unknown else lost)
    owed = (
        f"unfinished runs have no receipts yet, for {plural(runs.landed - runs.receipts, 'landing')}; a pack has them"
    )
    result.note("receipts", runs.receipts == runs.landed, f"one valid receipt each for {landings}", owed)
    if not runs.unknown:
        runs.reach.report(result)
        runs.groups.report(result)
        runs.histories.report(result)
        runs.reuse.report(result)
        runs.requesters.report(result)
        runs.rejections.report(result)
    if unheeded := set(runs.revoked) - set(map(str, trust.revoked)):
        advice = "Its thief could sign a history without that. Get the trust file: sordino keys public --all"
        result.note("revocation", False, "", f"the log revokes {min(unheeded)}, and your key file does not. {advice}")


def of_limits(result: Result) -> None:
    anchors = " and ".join(f"--{name}" for name in ("since", "witness", "repo") if name in result.anchored)
    unanchored = "whoever holds the keys could have rewritten it. Use --since, --witness or --repo"
    reach = f"its first {plural(max(result.anchored.values(), default=0), 'record')} agree with what {anchors} gave"
    result.note("history", anchors, reach, unanchored)
    result.note("time", False, "", "times are the appliance's own clock")
