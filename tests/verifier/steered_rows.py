"""Edits of the history `steered`, each with the rule that it breaks and the record at which that shows."""

from office import first

OTHER_TREE = "1" * 40


def on(kind, where, **fields):
    return lambda records: first(records, kind, **where).update(fields)


def lacking(kind, where, *names):
    def edit(records):
        record = first(records, kind, **where)
        for name in names:
            del record[name]

    return edit


def in_the_retry(kind, name):
    return lambda records: [each for each in records if each["type"] == kind][-1].pop(name)


def hand_edit(records):
    return first(records, "task.planned", steered="hand")


def rename_the_earlier_model(records):
    first(records, "attempt.started", task="count", attempt=2)["earlier"][0]["model"] = "another"


def go_on_after_a_denial(records):
    first(records, "attempt.failed", task="count")["cause"] = "denied"


def retry_denied_work(records):
    """The first run's `notes` broke the policy, and its work is taken over with no person."""
    first(records, "attempt.failed", task="notes")["cause"] = "denied"
    plan = hand_edit(records)
    del plan["steered"], plan["edit"]


def give_a_line_twice(records):
    ranges = first(records, "landed", task="count")["earlier_lines"]
    ranges.append(ranges[0])


def give_the_hand_edit_a_model(records):
    started = first(records, "run.started", run=hand_edit(records)["run"])
    model = first(records, "run.started")
    started["agents"] |= {"small": model["agents"]["small"]}
    started["endpoints"] = model["endpoints"]
    hand_edit(records)["agent"] = "small"


def use_an_approval_again(records):
    """The request for changes to `signed` is handed in again, for its next attempt."""
    signed = first(records, "approval.signed", decision="revise")
    run = signed["run"]
    first_version = [
        each
        for each in records
        if each.get("run") == run
        and (each.get("task") == "signed" or each.get("candidate") == first_candidate(records, run))
        and each["type"] in (*_UNTIL_IT_WAITS, "approval.signed")
        and each.get("attempt", 1) == 1
    ]
    again = [
        each | {name: new for name, new in (("attempt", 2), ("candidate", 99)) if name in each}
        for each in first_version
    ]
    first(again, "policy.decided")["rules"] = [*first(again, "policy.decided")["rules"], "revised"]
    records[records.index(first(records, "attempt.failed", task="signed")) + 1 :] = again


def first_candidate(records, run):
    return first(records, "candidate.proposed", run=run, task="signed")["candidate"]


_UNTIL_IT_WAITS = (
    *("attempt.started", "agent.finished", "candidate.proposed", "policy.decided", "candidate.built"),
    *("gate.started", "gate.finished", "approval.requested"),
)


def decide_without(rule):
    def edit(records):
        # Tasks are decided in any order, and a failure names a decision's first rule.
        decisions = [each for each in records if each["type"] == "policy.decided" and rule in each["rules"]]
        decided = min(decisions, key=lambda each: each["rules"].index(rule))
        decided["rules"] = [each for each in decided["rules"] if each != rule]
        if not decided["rules"]:
            decided |= {"decision": "allow", "rules": ["default"]}

    return edit


STEERED_ROWS = [
    ("An earlier attempt's model misnamed", rename_the_earlier_model, "follow_ups", "attempt.started"),
    ("An attempt that goes on from a denied change", go_on_after_a_denial, "follow_ups", "attempt.started"),
    (
        "A denied change recorded as a failed gate",
        on("attempt.failed", {"task": "denied"}, cause="gate_failed"),
        "follow_ups",
        "attempt.failed",
    ),
    (
        "An earlier attempt left out of the receipt",
        lacking("landed", {"task": "count"}, "earlier", "earlier_lines"),
        "lineage",
        "landed",
    ),
    ("One line given to two attempts", give_a_line_twice, "lineage", "landed"),
    (
        "A chat's work recorded as the agent's alone",
        lacking("landed", {"task": "chat"}, "steered", "steered_by"),
        "lineage",
        "landed",
    ),
    ("A model's work recorded as a hand edit", give_the_hand_edit_a_model, "follow_ups", "task.planned"),
    (
        "A chat that landed when the person chose to keep it",
        on("choice.made", {"choice": "land"}, choice="keep"),
        "follow_ups",
        "landing",
    ),
    (
        "A chat that went on when the person chose to discard it",
        on("choice.made", {"choice": "continue"}, choice="discard"),
        "follow_ups",
        "attempt.started",
    ),
    (
        "Kept work recorded as discarded",
        on("attempt.failed", {"cause": "set_aside"}, cause="discarded"),
        "follow_ups",
        "attempt.failed",
    ),
    ("A change that did not wait for `--review`", decide_without("review"), "review", "policy.decided"),
    (
        "A review confirmed by another account than the run's",
        on("confirmation.given", {"decision": "confirm"}, user="stranger"),
        "approvals",
        "confirmation.given",
    ),
    (
        "A request for changes recorded as an approval",
        on("approval.settled", {"outcome": "changes_requested"}, outcome="approved"),
        "follow_ups",
        "approval.settled",
    ),
    (
        "A free attempt, for changes that nobody requested",
        on("attempt.failed", {"task": "count"}, cause="changes_requested"),
        "follow_ups",
        "attempt.failed",
    ),
    ("A revised change that did not wait again", decide_without("revised"), "approvals", "policy.decided"),
    ("A signature used again after a request for changes", use_an_approval_again, "approvals", "approval.signed"),
    (
        "A retry that takes over work that was never left",
        lambda records: hand_edit(records)["earlier"][0].update(tree=OTHER_TREE),
        "takeovers",
        "task.planned",
    ),
    ("A retry that takes over a denied change, with no person", retry_denied_work, "takeovers", "task.planned"),
    ("A retry that drops `--review`", in_the_retry("run.started", "review"), "takeovers", "run.started"),
    ("A retry that drops a request for changes", in_the_retry("task.planned", "revised"), "takeovers", "task.planned"),
]
