"""Seeded edits of a log's records, of the kinds that someone who holds the keys might try."""

import copy
from collections import defaultdict
from datetime import datetime, timedelta

_KEPT = ("seq", "step", "type", "run", "prev", "mac")  # The signer sets these.
_ODD = [None, True, 0, 1, 2, 2**53, -1, "", "x", "constructor", "1" * 40, "1" * 64, [], ["x"], {}]
_PATTERNS = ["**", "*", "DEPLOY", "**/a", "auth/*", "tests/**", "calc.p?", "PRÜFUNG", "src", "got.", "nothing"]
_WORDS = [
    ["approve", "reject", "override", "revise"],
    ["confirm", "decline", "revise"],
    ["allow", "deny", "approval"],
    ["approved", "rejected", "confirmed", "changes_requested"],
    ["land", "continue", "keep", "discard"],
    ["chat", "hand"],
    ["gate_failed", "denied", "changes_requested", "reopened", "set_aside", "discarded"],
    ["complete", "incomplete", "error", "abandoned"],
    ["passed", "failed", "cancelled"],
    ["code", "artifact", "plan"],
    ["always", "done", "never", "each", "together"],
    ["forwarded", "moved", "blocked"],
    ["all", "runs", "range"],
    ["stopped", "conflict", "worker_lost", "gate"],
    ["view", "run", "approve", "override", "export", "administer"],
]


def _places(value, name=None):
    """Yield each value within this one, as its container, its key there, and the name of its field."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            inner_name = key if isinstance(value, dict) else f"{name}[]"
            yield value, key, inner_name
            yield from _places(inner, inner_name)


class Mutator:
    def __init__(self, evidence, chance):
        self.evidence, self.chance = evidence, chance
        self.values = defaultdict(list)  # Those that each name has anywhere in the log.
        for record in evidence.records:
            for container, key, name in _places(record):
                if container[key] not in self.values[name]:
                    self.values[name].append(container[key])

    def case(self):
        """Return what was done, the edited records, and the options for `Evidence.pack`."""
        chance, records, done = self.chance, copy.deepcopy(self.evidence.records), []
        edits = [self.change] * 6 + [self.change_everywhere, self.alter_policy] * 3
        edits += [self.drop, self.repeat, self.move, self.delay, self.borrow_field, self.other_version]
        last = 0
        for _ in range(chance.choice([1, 1, 1, 2])):
            kind = chance.choice(sorted({record["type"] for record in records[1:]}))  # So that rare types get a turn.
            at = chance.choice([at for at, record in enumerate(records) if record["type"] == kind])
            edit, last = chance.choice(edits), max(last, at)
            done.append(f"{edit.__name__} at {at}, {kind}: {edit(records, at)}"[:300])
        if chance.random() < 0.5:  # Then no later record makes up for a check that is missing.
            del records[last + chance.choice([1, 3, 10, 40]) :]
        options = self.selection(records) if chance.random() < 0.2 else {}
        return f"{'; '.join(done)}; {len(records)} records; {options}", records, options

    def selection(self, records):
        runs = list(dict.fromkeys(record["run"] for record in records if "run" in record))
        return {"hidden": [run for run in runs if self.chance.random() < 0.4]}

    def another(self, name, value):
        chance = self.chance
        options = [chance.choice(self.values[name] or _ODD) for _ in range(3)] + [chance.choice(_ODD)]
        if isinstance(value, bool):
            options += [not value] * 6
        elif isinstance(value, int):
            options += [value + 1, max(0, value - 1), 0, value * 1000]
        elif isinstance(value, list):
            options += [value[1:], value[::-1], value + value[:1], [*value, chance.choice(_PATTERNS)]]
        elif isinstance(value, str):
            options += [chance.choice(words) for words in _WORDS * 4 if value in words] + [value.swapcase()]
        if value is not None and chance.random() < 0.9:  # Most should get past the check of shapes.
            options = [each for each in options if type(each) is type(value)]
        return copy.deepcopy(chance.choice([each for each in options if each != value] or _ODD))

    def place(self, record):
        """Choose a field, and then perhaps something within it."""
        name = self.chance.choice([name for name in record if name not in _KEPT] or ["time"])
        record.setdefault(name, None)
        inner = list(_places(record[name], name))
        return self.chance.choice(inner) if inner and self.chance.random() < 0.7 else (record, name, name)

    def change(self, records, at):
        container, key, name = self.place(records[at])
        if self.chance.random() < 0.08:
            del container[key]
            return f"no {name}"
        container[key] = self.another(name, container[key])
        return f"{name} = {container[key]!r}"

    def change_everywhere(self, records, at):
        """A lie that the rest of the run agrees with."""
        container, key, name = self.place(records[at])
        old, new = container[key], self.another(name, container[key])
        for record in self.run_of(records, at):
            for other, other_key, other_name in list(_places(record)):
                if other_name == name and other[other_key] == old and (other is not record or name not in _KEPT):
                    other[other_key] = copy.deepcopy(new)
        return f"{name} = {new!r}"

    def borrow_field(self, records, at):
        other = self.chance.choice([each for each in self.evidence.records if each["type"] == records[at]["type"]])
        records[at] = copy.deepcopy(other) | records[at]
        return sorted(other)

    def run_of(self, records, at):
        return [record for record in records if record.get("run") == records[at].get("run")]

    def other_version(self, records, at):
        first = self.run_of(records, at)[0]
        if first.get("rules") in (1, 2):
            first["rules"] = 3 - first["rules"]

    def alter_policy(self, records, at):
        chance, policy = self.chance, self.run_of(records, at)[0].get("policy")
        if not isinstance(policy, dict):
            return None
        pattern, few, some = chance.choice(_PATTERNS), chance.randrange(4), chance.choice([0, 1, 10, 101, 400, 10**6])
        hold = {"signals": [chance.choice(["new", "burn", "files", "time"])], "role": None, "count": 1, "expires": some}
        rules = {
            "deny_paths": [pattern],
            "approvals": [{"paths": [pattern], "role": "reviewer", "count": few, "expires": some}],
            "max_change": {chance.choice(["files", "lines"]): few},
            "budgets": {
                chance.choice(["attempt", "task", "run", "person", "month"]): {chance.choice(["tokens", "cost"]): some}
            },
            "breaker": {
                chance.choice(["requests_per_minute", "identical_calls", "refusals", "endpoint_failures"]): few
            },
            "seats": {chance.choice(["people", "agents"]): chance.randrange(6)},
            "growth": {"restart": some},
            "secrets": {"changes": True},
            "required_gates": [chance.choice(["tests", "lint"])],
            "gates": [{"name": "tests", "run": chance.choice(self.values["run"]), "judged_by": [pattern][:few]}],
            "people": {"someone": {"account": chance.choice(self.values["user"]), "roles": ["boss"][:few]}},
            "roles": {"boss": {"may": [chance.choice(_WORDS[-1])], "agents": ["shell", "python"][:few]}},
            "cards": [],
            "anomalies": {"z": some, "history": few, "burn": [{"cost": some, "within": few}], "approval": hold},
            "sign_commits": True,
            "protect_config": False,
        }
        key = chance.choice(sorted(rules))
        if policy and chance.random() < 0.2:
            return f"no {(key := chance.choice(sorted(policy)))}: {policy.pop(key)}"
        old, new = policy.get(key), rules[key]
        if type(old) is type(new) and isinstance(new, dict | list):
            new = old | new if isinstance(new, dict) else old + new
        policy[key] = new
        return f"{key} = {rules[key]}"

    def drop(self, records, at):
        del records[at : at + self.chance.choice([1, 1, 2])]

    def repeat(self, records, at):
        records.insert(at + self.chance.choice([1, 1, 2, 5]), copy.deepcopy(records[at]))

    def move(self, records, at):
        records.insert(to := max(1, at + self.chance.choice([-5, -2, -1, 1, 2, 5])), records.pop(at))
        return to

    def delay(self, records, at):
        """Time passes, or goes back, before this record."""
        seconds = self.chance.choice([-601, -599, 59, 61, 3 * 86400, 7 * 86400, 40 * 86400])
        for record in records[at:]:
            try:
                moment = datetime.fromisoformat(record["time"]) + timedelta(seconds=seconds)
            except (KeyError, TypeError, ValueError):
                continue  # An earlier edit broke it.
            record["time"] = moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return seconds
