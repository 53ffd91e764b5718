"""Fuzzes the verifier with atheris. Any exception but a clean refusal is a finding.

    python tests/fuzz.py TARGET CORPUS_FOLDER -max_total_time=60
    python tests/fuzz.py --smoke COUNT        # the same targets on seeded mutations, without atheris

`records` and `content` sign their input again, so that the fuzzer gets past the cryptography to the rules.
"""

import contextlib
import json
import random
import re
import sys
import tempfile
from pathlib import Path

import forger

SMOKE = sys.argv[1:2] == ["--smoke"]
if not SMOKE:
    import atheris

with contextlib.nullcontext() if SMOKE else atheris.instrument_imports(include=["sordino_verify"]):
    from sordino_verify.content.git_objects import object_id
    from sordino_verify.report.describe import describe
    from sordino_verify.trust import Trust
    from sordino_verify.verify import Questions, verify

FROZEN = Path(__file__).with_name("frozen") / "format-1.zip"
MEMBERS = forger.members_of(FROZEN)
SEED = b"f" * 32
SCRATCH = tempfile.TemporaryDirectory()
FILE_ASKED = FROZEN.with_suffix(".key")
FILE, STATE = Path(SCRATCH.name, "file"), Path(SCRATCH.name, "state")
RECORDS = [json.loads(line) for line in MEMBERS["log.jsonl"].splitlines()]
RUN = [record for record in RECORDS if "run" in record]
GENESIS = RECORDS[0] | {"key": forger.public_key(RECORDS[0]["origin"], SEED)}
VALUES = [None, True, 0, 1, 2, 2**62, -1, "", "a", "tests", "0" * 40, "0" * 64, "\0", "passed", [], [None], ["a"], {}]
VALUES += [value for record in RECORDS for name, value in record.items() if name not in ("mac", "prev", "time")]


def judge(path):
    result = verify(
        path, Trust(), Questions(summary=path.is_dir() or not path.read_bytes().startswith(b"\xd2"), file=FILE_ASKED)
    )
    json.dumps([result.as_json(), *describe(result)])
    return result.failure and result.failure.check != "file" and result.failure.check


def whole_file(data):
    FILE.write_bytes(data)
    return judge(FILE)


def member(data):
    names = ["log.jsonl", "checkpoint", "manifest.dsse.json", "content/frames"]
    return judge(forger.write_zip(FILE, MEMBERS | {names[sum(data[:1]) % 4]: data[1:]}))


def signed(records, frames):
    lines = forger.chained([GENESIS, *records], SEED)
    (STATE / "content").mkdir(parents=True, exist_ok=True)
    (STATE / "log.jsonl").write_bytes(b"\n".join(lines) + b"\n")
    (STATE / "checkpoint").write_bytes(forger.checkpoint(lines, SEED))
    (STATE / "content" / RUN[0]["run"]).write_bytes(frames)
    return judge(STATE)


FRAMES = MEMBERS["content/frames"].split(b"\n", 2)[2]


def records(data):
    """Each four bytes are an edit: which record, which field, and the value or the place that it gets."""
    edited = json.loads(
        json.dumps(
            RUN[: len(RUN) - sum(data[:1]) % len(RUN)]
            + [r for r in RECORDS[1:] if r["type"] == "seal"][: len(data) % 2]
        )
    )
    for which, field, high, low in zip(*(data[at::4] for at in range(1, 5)), strict=False):
        record = edited[which % len(edited)]
        names = [name for name in record if name not in ("seq", "step", "prev", "mac", "run", "type")]
        if field > 200:
            edited.insert(low % len(edited), dict(record))
        else:
            record[names[field % len(names)]] = VALUES[(high << 8 | low) % len(VALUES) if high & 1 else low % 18]
    return signed(edited, FRAMES)


def content(data):
    """The input stands as the commit, and as the tree, of the first landing."""
    cut = next(at for at, record in enumerate(RUN) if record["type"] == "landed")
    tree, _, message = data.partition(b"\n\n")
    name = object_id("tree", tree, 40)
    commit = b"tree %s\nparent %s\n\n%s" % (name.encode(), RUN[cut]["parent"].encode(), message)
    edited = json.loads(json.dumps(RUN[: cut + 1]).replace(RUN[cut]["tree"], name))
    edited[-1]["commit"] = object_id("commit", commit, 40)
    lines = forger.chained(
        [GENESIS, *edited[: max(at for at, r in enumerate(edited) if r["type"] == "landing") + 1]], SEED
    )
    trailer = re.sub(r"\s+(— \S+ )?", " ", forger.checkpoint(lines, SEED).decode()).strip()
    commit = commit.replace(b"CHECKPOINT", trailer.encode())
    edited[-1]["commit"] = object_id("commit", commit, 40)
    objects = (("tree", name, tree), ("commit", edited[-1]["commit"], commit))
    return signed(
        edited, FRAMES + b"".join(b"%s %s %d\n%s\n" % (k.encode(), n.encode(), len(b), b) for k, n, b in objects)
    )


LANDED = next(record for record in RUN if record["type"] == "landed")
TRAILERS = f"Sordino-Run: {LANDED['run']}\nSordino-Task: {LANDED['task']}\nSordino-Checkpoint: CHECKPOINT\n"
TRAILERS += f"Sordino-Time: {next(record for record in RUN if record['type'] == 'landing')['time']}\n"
TARGETS = {
    "zip": (whole_file, [FROZEN.read_bytes()]),
    "receipt": (whole_file, [data for name, data in MEMBERS.items() if name.endswith(".cose")]),
    "member": (
        member,
        [
            bytes([at]) + MEMBERS[n]
            for at, n in enumerate(["log.jsonl", "checkpoint", "manifest.dsse.json", "content/frames"])
        ],
    ),
    "records": (records, [bytes(range(at, at + 5 + at % 6)) for at in range(0, 240, 7)]),
    "content": (content, [b"100644 a\0" + bytes(20) + b"\n\nsubject\n\n" + TRAILERS.encode()]),
}


def smoke(count):
    chance = random.Random(9942)
    for name, (target, seeds) in TARGETS.items():
        checks = []
        for _ in range(count // len(TARGETS)):
            data = bytearray(chance.choice(seeds))
            for _ in range(chance.randint(1, 3)):
                data[chance.randrange(len(data))] = chance.randrange(256)
            checks.append(target(bytes(data)))
        print(f"{name}: {sum(map(bool, checks))} refused, by {sorted(set(filter(None, checks)))}")


if SMOKE:
    smoke(int(sys.argv[2]))
else:
    target, seeds = TARGETS[sys.argv.pop(1)]
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, target)
    atheris.Fuzz()
